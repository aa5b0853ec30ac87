// SPDX-License-Identifier: Apache-2.0
// The same as probed.py, for exceptions.
const fs = require("fs");
const [rounds, pause] = process.argv.slice(3).map(Number);
const sleep = (seconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, seconds * 1000);

function act(size) {
  throw new RangeError(size);
}

function often() {
  act(100);
}

function seldom() {
  act(1000);
}

while (!fs.existsSync("go")) sleep(0.02);
for (let round = 0; round < rounds; round++) {
  for (const site of [often, often, often, seldom]) {
    try {
      site();
    } catch {
      // It is thrown only to be counted.
    }
  }
  if (pause) sleep(pause);
}
sleep(2);
