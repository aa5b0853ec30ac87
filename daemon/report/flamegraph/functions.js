// SPDX-License-Identifier: Apache-2.0
// Adds rows up by function, and one function's rows by caller, callee and line. It knows nothing of
// the page. A row counts once in each total, however often it recurses.

class Tally {
  constructor() {
    this.entries = new Map();
  }

  add(key, row, isSelf) {
    let entry = this.entries.get(key);
    if (!entry) {
      this.entries.set(key, entry = { key, total: 0, other: 0, self: 0, otherSelf: 0, rows: 0, last: null });
    }
    if (entry.last !== row) {
      entry.last = row;
      entry.rows++;
      entry.total += row.value;
      entry.other += row.other;
    }
    if (isSelf) {
      entry.self += row.value;
      entry.otherSelf += row.other;
    }
  }

  list() {
    return [...this.entries.values()].sort((a, b) => b.total - a.total || b.other - a.other);
  }
}

const selfSite = (row, byLeaf) => (byLeaf ? row.stack.length - 1 : row.named);

// Many processes share a stack, so this saves most of the work.
function byStack(rows) {
  const sums = new Map();
  for (const { stack, named, value, other } of rows) {
    const sum = entryOf(sums, stack, () => ({ stack, named, value: 0, other: 0 }));
    sum.value += value;
    sum.other += other;
  }
  return [...sums.values()];
}

// A function that every stack has, and that has no time of its own, is marked `isShared`.
function functionsOf(rows, byLeaf) {
  const tally = new Tally();
  const stacks = byStack(rows);
  for (const row of stacks) {
    const self = selfSite(row, byLeaf);
    for (let i = 0; i < row.stack.length; i++) tally.add(row.stack[i].frame, row, i === self);
  }
  for (const entry of tally.entries.values()) {
    entry.isShared = entry.rows === stacks.length && !entry.self && !entry.otherSelf;
  }
  return tally.list();
}

function neighboursOf(rows, frame, byLeaf) {
  const [callers, callees, lines] = [new Tally(), new Tally(), new Tally()];
  for (const row of byStack(rows)) {
    row.stack.forEach((site, i) => {
      if (site.frame !== frame) return;
      if (i) callers.add(row.stack[i - 1].frame, row);
      if (i + 1 < row.stack.length) callees.add(row.stack[i + 1].frame, row);
      if (site.line) lines.add(site.line, row, i === selfSite(row, byLeaf));
    });
  }
  return { callers: callers.list(), callees: callees.list(), lines: lines.list() };
}
