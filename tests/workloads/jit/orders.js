// SPDX-License-Identifier: Apache-2.0
// Usage: orders.js SECONDS. It works that long cold, and again warm, and prints each one's shares.
const crypto = require("crypto");
const fs = require("fs");

const DATA = Buffer.alloc(65536);
const WORDS = "tea; rice; \u8336; salt; ".repeat(50);
const CLOCK = fs.openSync("/proc/self/schedstat");
const READING = Buffer.alloc(64);
let sink = 0;

function cpu() {
  fs.readSync(CLOCK, READING, 0, READING.length, 0);
  return parseInt(READING.latin1Slice()) / 1e6;
}

function discount(total) {
  for (let i = 0; i < 200; i++) total = (Math.imul(total, 31) + (total >> 7)) & 0xfffffff;
  return total;
}

function cost(depth, total) {
  if (depth === 0) return discount(total);
  return (cost(depth - 1, total + 1) + cost(depth - 1, total + 2)) & 0xfffffff; // recurs
}

function price(until) {
  while (performance.now() < until) sink = cost(7, sink);
  return cpu();
}

function digest(until) {
  const hasher = crypto.createHash("sha256");
  while (performance.now() < until) hasher.update(DATA);
  return cpu();
}

function compress(until) {
  while (performance.now() < until) {
    const 缩 = (word) => word.slice(0, 2).toUpperCase();
    sink += WORDS.split(/; +/).map(缩).join("").length;
  }
  return cpu();
}

function handle(spent) {
  const began = cpu();
  const priced = price(performance.now() + 60); // prices
  const digested = digest(performance.now() + 30); // digests
  const compressed = compress(performance.now() + 10);
  spent[0] += priced - began;
  spent[1] += digested - priced;
  spent[2] += compressed - digested;
}

function serve(seconds) {
  const spent = [0, 0, 0];
  while (spent[0] + spent[1] + spent[2] < seconds * 1000) handle(spent);
  fs.writeSync(1, spent.join(" ") + "\n");
}

function cold(seconds) {
  serve(seconds);
}

function warm(seconds) {
  serve(seconds);
}

crypto.createHash("sha256").update(String(performance.now() + cpu()));
fs.writeSync(1, "ready\n");
fs.readSync(0, Buffer.alloc(1));
cold(Number(process.argv[2]));
warm(Number(process.argv[2]));
setTimeout(() => {}, 300);
