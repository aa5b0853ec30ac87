// SPDX-License-Identifier: Apache-2.0
// Usage: node --expose-gc churn.js SECONDS. It makes, runs and collects functions that differ only
// in their number, which is in the thread's name meanwhile. It prints how many there were.
const fs = require("fs");

function run(work, milliseconds) {
  for (const end = performance.now() + milliseconds; performance.now() < end; ) work();
}

fs.writeSync(1, "ready\n");
fs.readSync(0, Buffer.alloc(1));
const end = performance.now() + Number(process.argv[2]) * 1000;
let number = 10000;
for (; performance.now() < end; number++) {
  const source = `return function Made${number}() {
    let kept = [];
    for (let i = 0; i < 50; i++)
      kept = [1, 2, 3, 4].map(function Made${number}_item(item) { return { item, i, kept: kept[0]?.i }; });
    return kept;
  }`;
  process.title = `Made${number}`;
  run(new Function(source)(), 5 + (number % 8) * 15);
  gc();
}
fs.writeSync(1, `${number - 10000}\n`);
