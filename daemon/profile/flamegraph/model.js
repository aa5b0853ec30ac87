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
// A box's start is the weight to its left.
class Tree {
  constructor(profile, self) {
    this.profile = profile;
    this.self = self;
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
  constructor(profile, self) {
    super(profile, self);
    this.totals = Float64Array.from(self);
    for (let node = profile.size - 1; node > 0; node--) {
      this.totals[profile.parent[node]] += this.totals[node];
    }
    this.makeRoot({ node: 0, total: this.totals[0] });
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
        self: this.self[node],
        node,
      });
    }
    return boxes;
  }
}

// Each box holds the stacks that pass through it: for each, its weight and the next node up.
class InvertedTree extends Tree {
  constructor(profile, self) {
    super(profile, self);
    const nodes = [];
    self.forEach((weight, node) => weight && nodes.push(node));
    const weights = nodes.map((node) => self[node]);
    this.makeRoot({ nodes, weights, total: weights.reduce((sum, weight) => sum + weight, 0) });
  }

  expand(box) {
    const { profile } = this;
    const byFrame = new Map();
    box.nodes.forEach((node, i) => {
      if (!node) return;
      const frame = profile.frameOf(node);
      let caller = byFrame.get(frame);
      if (!caller) {
        caller = { frame, inlined: true, total: 0, self: 0, nodes: [], weights: [] };
        byFrame.set(frame, caller);
      }
      // A function is one box however it was called, and shows as inlined if it always was.
      caller.inlined = caller.inlined && Boolean(profile.call[node] & 1);
      caller.total += box.weights[i];
      if (box === this.root) caller.self = caller.total;
      caller.nodes.push(profile.parent[node]);
      caller.weights.push(box.weights[i]);
    });
    this.work += box.nodes.length;
    box.nodes = box.weights = null;
    return [...byFrame.values()];
  }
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
