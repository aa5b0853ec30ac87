// SPDX-License-Identifier: Apache-2.0
// Reads the data that flamegraph_data.c writes. It knows nothing of the page.
//
// A frame is a function, a process or a marker. A site is a frame with a line, and whether it was
// inlined. A stack is a list of sites, the root first. An owner is a sample's labels.

let framesMade = 0;

function makeFrame(name, kind, fields) {
  return { serial: framesMade++, name, kind, file: "", source: "", ...fields };
}

// What names a frame in the address.
function keyOf(frame) {
  frame.key ??= (hashText([frame.name, frame.file, frame.source, frame.id].join("\n")) >>> 0).toString(36);
  return frame.key;
}

class Profile {
  // Profiles that are given the same map as @shared have one frame for each name, as they must to
  // be compared.
  constructor(data, shared) {
    this.data = data;
    this.frames = data.frames.map(([name, kind, file, source]) => {
      const make = () => makeFrame(name, kind, { file: data.paths[file], source: data.paths[source] });
      return shared ? entryOf(shared, `${kind} ${name}`, make) : make();
    });
    this.owners = data.owners.map(([kernelThread, ...labels]) => ({
      kernelThread,
      labels: new Map(labels.map((label) => data.labels[label])),
    }));
    this.readStacks(data);
    if (data.times) this.readTimes(data.times);
  }

  // The stacks travel as a tree, with node 0 as the root and each parent before its children.
  readStacks({ sites: { call, line }, nodes, samples }) {
    const sites = call.map((code, i) => (
      { frame: this.frames[code >> 1], inlined: Boolean(code & 1), line: line[i] }));
    const known = new Map();
    this.stacks = samples.node.map((leaf) => entryOf(known, leaf, () => {
      const stack = [];
      for (let node = leaf; node; node -= nodes.up[node]) stack.push(sites[nodes.site[node]]);
      return stack.reverse();
    }));
  }

  // For each sample, `runs` has a count and then that many runs. A run is its distance from the
  // one before, its length, and its share for each sample type. Both are in steps from the origin.
  readTimes({ runs }) {
    this.runSize = 2 + this.data.types.length;
    this.firstRun = new Uint32Array(this.stacks.length);
    for (let sample = 0, at = 0; sample < this.stacks.length; sample++) {
      this.firstRun[sample] = at;
      at += 1 + runs[at] * this.runSize;
    }
  }

  // Calls @visit with the start, the end and the fraction of each part of a sample's value.
  eachSpan(sample, column, visit) {
    const { runs, origin, step, start, end } = this.data.times;
    const first = this.firstRun[sample] + 1;
    const last = first + runs[first - 1] * this.runSize;
    let total = 0;
    for (let at = first; at < last; at += this.runSize) total += runs[at + 1] * runs[at + 2 + column];
    for (let at = first, time = origin; total && at < last; at += this.runSize) {
      const from = time + runs[at] * step;
      time = from + runs[at + 1] * step;
      visit(Math.max(from, start), Math.min(time, end), runs[at + 1] * runs[at + 2 + column] / total);
    }
  }

  fractionIn(sample, column, [start, end]) {
    let sum = 0;
    this.eachSpan(sample, column, (from, to, fraction) => {
      sum += fraction * Math.max(Math.min(to, end) - Math.max(from, start), 0) / (to - from);
    });
    return sum;
  }

  // The seconds that were recorded in @range, or in all. Gaps between files do not count.
  recorded(range) {
    const { times, duration } = this.data;
    if (!range || !times) return duration / 1e9;
    return sumOf(times.recorded, ([from, to]) => (
      Math.max(Math.min(to, range[1]) - Math.max(from, range[0]), 0)));
  }

  // Returns a function that gives a sample's value within @range, or all of it.
  weigher(column, range) {
    const values = this.data.samples.values[column];
    if (!range || !this.data.times) return (sample) => values[sample];
    // A gauge is a mean over the whole time, and becomes one over the range.
    const scale = this.data.types[column].gauge ? this.recorded() / (this.recorded(range) || Infinity) : 1;
    return (sample) => values[sample] * scale * this.fractionIn(sample, column, range);
  }
}
