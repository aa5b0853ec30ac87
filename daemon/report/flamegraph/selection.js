// SPDX-License-Identifier: Apache-2.0
// The samples that the chosen range, labels and sample type leave, as rows for the graph and the
// table. It knows nothing of the page.
//
// A row has `heads`, which are the sites of its service, process and thread, and then a `stack`.
// Its `value` sets widths. In a difference, `other` is its weight on the other side.

const NOISE_ERRORS = 2.576; // the standard errors that chance stays within 99% of the time
const SPLIT_SHARE = 1 / 25; // processes or threads of one name that average less would be too narrow to read

// A difference can be drawn by either side's widths. The base's show the code that has gone.
function typesOf(data, compares) {
  const types = data.types.map((type, column) => ({ ...type, column, compares }));
  const byBase = types.map((type) => ({ ...type, name: `${type.name} (base)`, isBase: true }));
  return compares ? [...types, ...byBase] : types;
}

// Returns the weight of a box, or of a function, in the base and in the profile.
function sidesOf({ total, other }, type) {
  return type.isBase ? [total, other] : [other, total];
}

// As with --label, repeats of one key mean "or", and different keys mean "and". Returns a function
// that gives the keys for which an owner fails.
function labelFilter(labels) {
  const byKey = new Map();
  for (const label of labels) entryOf(byKey, label.split("=")[0], () => new Set()).add(label);
  const known = new Map();
  return (owner) => entryOf(known, owner, () => [...byKey.keys()].filter((key) => (
    ![...owner.labels].some((label) => byKey.get(key).has(label.join("="))))));
}

class Selection {
  // @main and @base are each a profile and a range, and @base may be null.
  constructor(main, base, type, { labels, pids, threads, isEstimate }) {
    Object.assign(this, { main, base, type, isEstimate, rows: [], ownerWeights: new Map() });
    this.failedKeys = labelFilter(labels);
    const { samples } = main.profile.data;
    if (base) {
      const seconds = [main, base].map((side) => side.profile.recorded(side.range));
      this.scale = type.gauge || !seconds[0] || !seconds[1] ? 1 : seconds[0] / seconds[1];
      const weigh = base.profile.weigher(type.column, base.range);
      this.addRows(base.profile, (sample) => this.scale * weigh(sample), true);
    } else if (samples.base) {
      this.addRows(main.profile, (sample) => samples.base[type.column][sample], true);
    }
    this.addRows(main.profile, main.profile.weigher(type.column, main.range), false);
    this.total = sumOf(this.rows, (row) => row.value);
    this.other = sumOf(this.rows, (row) => row.other);
    // The two sides of a difference seldom have the same pids.
    const isMerged = pids === "merged" || (pids !== "split" && type.compares);
    const least = isMerged ? Infinity : (pids !== "split") * SPLIT_SHARE * this.total;
    const profiles = base ? [main.profile, base.profile] : [main.profile];
    this.addHeads(main.profile.data.by, profiles.some((profile) => profile.data.services), threads, least);
    this.weights = isEstimate ? null : this.sampleWeights();
    this.frames = [...new Set([...this.headFrames, ...profiles.flatMap((profile) => profile.frames)])];
  }

  // What one sample weighs on the new side and on the base, or null if that is unknown.
  sampleWeights() {
    const { base, type } = this;
    if (!base || !type.weights) return type.weights;
    const { weights } = base.profile.data.types[type.column];
    return weights && [type.weights[0], this.scale * weights[0]];
  }

  addRows(profile, weigh, isBase) {
    const { samples } = profile.data;
    const setsWidths = isBase === Boolean(this.type.isBase);
    profile.stacks.forEach((stack, sample) => {
      const weight = weigh(sample);
      const owner = profile.owners[samples.owner[sample]];
      if (!weight) return;
      if (setsWidths) this.ownerWeights.set(owner, (this.ownerWeights.get(owner) || 0) + weight);
      if (this.failedKeys(owner).length) return;
      this.rows.push({
        owner,
        heads: null,
        stack,
        named: stack.length - 1 - samples.named[sample], // the site that the table names
        value: setsWidths ? weight : 0,
        other: setsWidths ? 0 : weight,
      });
    });
  }

  // Namesakes are told apart by their ids if their mean weight is at least @least.
  addHeads(by, services, threads, least) {
    const heads = new Map(this.rows.map((row) => [row.owner, []]));
    const levels = [
      ...by.map((key) => [null, (owner) => `${key}=${owner.labels.get(key) ?? ""}`]),
      [null, (owner) => services && !by.length && owner.labels.get("service_name")],
      ["pid", (owner) => owner.labels.get("comm") || owner.kernelThread],
      ["tid", (owner) => threads && !owner.kernelThread && owner.labels.get("thread_name")],
    ];
    this.headFrames = [];
    for (const [idKey, nameOf] of levels) {
      const namesakes = new Map();
      for (const [owner, sites] of heads) {
        const above = sites.map((site) => site.frame.serial);
        if (nameOf(owner)) entryOf(namesakes, `${above} ${nameOf(owner)}`, () => []).push(owner);
      }
      for (const owners of namesakes.values()) {
        const ids = new Set(owners.map((owner) => owner.labels.get(idKey)));
        const isSplit = sumOf(owners, (owner) => this.ownerWeights.get(owner) || 0) / ids.size >= least;
        const sites = new Map();
        for (const owner of owners) {
          const id = isSplit && ids.size > 1 ? owner.labels.get(idKey) : undefined;
          heads.get(owner).push(entryOf(sites, id, () => {
            this.headFrames.push(makeFrame(nameOf(owner), "process", { idKey, id, ids: id ? [id] : [...ids] }));
            return { frame: this.headFrames[this.headFrames.length - 1], inlined: false };
          }));
        }
      }
    }
    for (const row of this.rows) row.heads = heads.get(row.owner);
  }

  // Returns each key's values with their weights. A key's own filter does not hide its other values.
  labelTotals() {
    const totals = new Map();
    for (const [owner, weight] of this.ownerWeights) {
      for (const [key, value] of owner.labels) {
        if (this.failedKeys(owner).some((failed) => failed !== key)) continue;
        const values = entryOf(totals, key, () => new Map());
        values.set(value, (values.get(value) || 0) + weight);
      }
    }
    return totals;
  }

  describe(value) {
    return `${formatValue(value, this.type.unit)} (${formatShare(value, this.total)})`;
  }

  // The change that sampling alone may give, as noise_error() in noise.c has it; or 0 if unknown.
  noiseOf(before, after) {
    const [own, base] = this.weights || [0, 0];
    return NOISE_ERRORS * Math.sqrt(Math.max(after * own + before * base, after * base + before * own));
  }

  describeChange(weights) {
    return formatChange(...sidesOf(weights, this.type), this.type.unit);
  }
}
