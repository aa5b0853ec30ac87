// SPDX-License-Identifier: Apache-2.0
// The profile as trees of boxes. It knows nothing of the page.
//
// flamegraph.c writes the call tree as columns, with node 0 as the root and each parent before its
// children. A call is a frame's index times two, plus one if it was inlined.

const ROOT_FRAME = { name: "all", kind: "root", file: "", source: "" };

class Profile {
  constructor(data) {
    this.frames = data.frames.map(([name, kind, file, source]) => (
      { name, kind, file: data.paths[file], source: data.paths[source] }));
    this.call = Int32Array.from(data.nodes.call);
    this.parent = Int32Array.from(data.nodes.up, (distance, node) => node - distance);
    this.size = this.parent.length;
    // The root is nobody's child, so 0 ends a list.
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      this.nextSibling[node] = this.firstChild[this.parent[node]];
      this.firstChild[this.parent[node]] = node;
    }
  }

  frameOf(node) {
    return this.frames[this.call[node] >> 1];
  }

  // Returns the weight of the stacks that hold any of the frames, each stack counted once.
  weightUnder(frames, self) {
    const under = new Uint8Array(this.size);
    let weight = 0;
    for (let node = 1; node < this.size; node++) {
      under[node] = under[this.parent[node]] || frames.has(this.frameOf(node));
      if (under[node]) weight += self[node];
    }
    return weight;
  }
}

// A box's children are made when first asked for, since most boxes are too narrow ever to be drawn.
// A box's start is the weight to its left. In a difference, `other` is the weight on the side that
// does not set the widths.
class Tree {
  constructor(profile, { self, other }) {
    this.profile = profile;
    this.self = self;
    this.other = other || new Uint8Array(profile.size);
    this.work = 0; // grows with the time spent making boxes
  }

  makeRoot(fields) {
    this.root = { frame: ROOT_FRAME, parent: null, depth: 0, start: 0, self: 0, ...fields };
  }

  children(box) {
    if (!box.children) {
      box.children = this.expand(box).sort(
        (a, b) => b.total - a.total || (a.frame.name < b.frame.name ? -1 : 1));
      let start = box.start;
      for (const child of box.children) {
        child.parent = box;
        child.depth = box.depth + 1;
        child.start = start;
        start += child.total;
      }
      this.work += 20 * box.children.length;
    }
    return box.children;
  }
}

class TopDownTree extends Tree {
  constructor(profile, type) {
    super(profile, type);
    [this.totals, this.others] = [this.self, this.other].map((self) => {
      const totals = Float64Array.from(self);
      for (let node = profile.size - 1; node > 0; node--) totals[profile.parent[node]] += totals[node];
      return totals;
    });
    this.makeRoot({ node: 0, total: this.totals[0], other: this.others[0] });
  }

  expand(box) {
    const { profile, totals } = this;
    const boxes = [];
    for (let node = profile.firstChild[box.node]; node; node = profile.nextSibling[node]) {
      if (!totals[node]) continue;
      boxes.push({
        frame: profile.frameOf(node),
        inlined: Boolean(profile.call[node] & 1),
        total: totals[node],
        other: this.others[node],
        self: this.self[node],
        node,
      });
    }
    return boxes;
  }
}

// Each box holds the stacks that pass through it: for each, its leaf and the next node up.
class InvertedTree extends Tree {
  constructor(profile, type) {
    super(profile, type);
    const nodes = [];
    this.self.forEach((weight, node) => (weight || this.other[node]) && nodes.push(node));
    const sum = (weights) => nodes.reduce((total, node) => total + weights[node], 0);
    this.makeRoot({ nodes, leaves: nodes, total: sum(this.self), other: sum(this.other) });
  }

  expand(box) {
    const { profile } = this;
    const byFrame = new Map();
    box.nodes.forEach((node, i) => {
      if (!node) return;
      const frame = profile.frameOf(node);
      let caller = byFrame.get(frame);
      if (!caller) {
        caller = { frame, inlined: true, total: 0, other: 0, self: 0, nodes: [], leaves: [] };
        byFrame.set(frame, caller);
      }
      // A function is one box however it was called, and shows as inlined if it always was.
      caller.inlined = caller.inlined && Boolean(profile.call[node] & 1);
      caller.total += this.self[box.leaves[i]];
      caller.other += this.other[box.leaves[i]];
      if (box === this.root) caller.self = caller.total;
      caller.nodes.push(profile.parent[node]);
      caller.leaves.push(box.leaves[i]);
    });
    this.work += box.nodes.length;
    box.nodes = box.leaves = null;
    return [...byFrame.values()].filter((caller) => caller.total);
  }
}

// A difference can be drawn by either side's widths. The base's show the code that has gone.
function typesOf(data) {
  const types = data.types.map((type) => ({ ...type, other: type.base }));
  const byBase = data.types.filter((type) => type.base).map((type) => (
    { name: `${type.name} (base)`, unit: type.unit, self: type.base, other: type.self, isBase: true }));
  return [...types, ...byBase];
}

// Returns the box's weight in the base and in the profile.
function sidesOf(box, type) {
  return type.isBase ? [box.total, box.other] : [box.other, box.total];
}

// pprof's name, the symbol and the size of each unit.
const UNIT_FAMILIES = [
  [["nanoseconds", "ns", 1], ["microseconds", "µs", 1e3], ["milliseconds", "ms", 1e6],
    ["seconds", "s", 1e9]],
  [["bytes", "B", 1], ["kilobytes", "KiB", 2 ** 10], ["megabytes", "MiB", 2 ** 20],
    ["gigabytes", "GiB", 2 ** 30]],
];

function formatValue(value, unit) {
  if (!value) return "0";
  for (const family of UNIT_FAMILIES) {
    const given = family.find(([name]) => name === unit);
    if (!given) continue;
    const amount = value * given[2];
    const [, symbol, size] = family.filter((entry) => entry[2] <= amount).pop();
    return `${(amount / size).toFixed(size > 1 ? 2 : 0)} ${symbol}`;
  }
  return `${value.toLocaleString("en-US")} ${unit === "count" ? "" : unit}`.trim();
}

function formatShare(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  return `${percent && percent < 0.1 ? percent.toPrecision(1) : percent.toFixed(1)}%`;
}
