// SPDX-License-Identifier: Apache-2.0
// Usage: node --expose-gc sudden.js SECONDS. It runs one function for that long. Then for 2 s it
// makes, runs and collects others, with nothing that perf would report. A function's number modulo
// 4 is that of its caller.
function run(number, milliseconds) {
  const work = new Function(`return function Made${number}() {
    let total = 0;
    for (let i = 0; i < 10000; i++) total = (Math.imul(total, 31) + i) & 0xfffffff;
    return total;
  }`)();
  for (const end = performance.now() + milliseconds; performance.now() < end; ) work();
}

const callers = [
  function via0(number, milliseconds) { run(number, milliseconds); },
  function via1(number, milliseconds) { run(number, milliseconds); },
  function via2(number, milliseconds) { run(number, milliseconds); },
  function via3(number, milliseconds) { run(number, milliseconds); },
];

gc();
callers[0](10000, Number(process.argv[2]) * 1000);
for (let number = 10001, end = performance.now() + 2000; performance.now() < end; number++) {
  gc();
  callers[number % 4](number, 30);
}
