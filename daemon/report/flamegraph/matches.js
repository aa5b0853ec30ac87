// SPDX-License-Identifier: Apache-2.0
// Finds the frames whose names match a query, and where they lie in a tree. It knows nothing of
// the page.

const PATTERN_TIME_MAX = 2000; // milliseconds

// A query in lower case matches either case, and an escape such as \S is no capital. Throws if a
// regular expression is malformed.
function patternOf(query, isRegex) {
  const letters = isRegex ? query.replace(/\\./g, "") : query;
  // A leading .* changes no result, and multiplies the time by the length of each name.
  const source = isRegex ? query.replace(/^(\.\*\??)+(?=[^*+?{])/, "") : query.replace(/[^\w\s]/g, "\\$&");
  return new RegExp(source, letters === letters.toLowerCase() ? "i" : "");
}

function testNames(pattern, names) {
  return names.map((name) => pattern.test(name));
}

// A pattern with repeats can take exponential time, and only a worker can be interrupted.
class Matcher {
  // Calls @done with whether each name matches, or with null if that takes too long.
  test(pattern, names, done) {
    this.cancel();
    if (!/[*+?{|]/.test(pattern.source.replace(/\\./g, ""))) return done(testNames(pattern, names));
    const script = `${testNames}\nonmessage = ({ data }) => postMessage(testNames(...data));`;
    this.script ??= URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    this.worker ??= new Worker(this.script);
    this.worker.onmessage = ({ data }) => {
      clearTimeout(this.timer);
      this.timer = null;
      done(data);
    };
    this.timer = setTimeout(() => {
      this.cancel();
      done(null);
    }, PATTERN_TIME_MAX);
    this.worker.postMessage([pattern, names]);
  }

  cancel() {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.worker.onmessage = null;
    this.worker.terminate();
    this.timer = this.worker = null;
  }
}

class Matches {
  constructor(frames) {
    this.frames = new Set(frames);
    this.inStack = new Map();
    this.inBox = new WeakMap();
  }

  isInRow({ heads, stack }) {
    const has = (sites) => sites.some((site) => this.frames.has(site.frame));
    return has(heads) || entryOf(this.inStack, stack, () => has(stack));
  }

  // Returns the weights of the rows that hold a match, each row counted once.
  weigh(rows) {
    const held = rows.filter((row) => this.isInRow(row));
    return { total: sumOf(held, (row) => row.value), other: sumOf(held, (row) => row.other) };
  }

  // Whether a match lies anywhere below @box.
  liesIn(tree, box) {
    return entryOf(this.inBox, box, () => tree.rowsOf(box).some((row) => {
      if (!row.value || !this.isInRow(row)) return false;
      for (let level = box.level, site; (site = tree.siteAt(row, level)); level++) {
        if (this.frames.has(site.frame)) return true;
      }
      return false;
    }));
  }

  // Returns the outermost matching boxes from @focus down, the widest first.
  boxesIn(tree, focus) {
    const found = [];
    for (const pending = [focus]; pending.length;) {
      const box = pending.pop();
      if (this.frames.has(box.frame)) found.push(box);
      else if (this.liesIn(tree, box)) for (const child of tree.children(box)) pending.push(child);
    }
    return found.sort((a, b) => b.total - a.total || a.start - b.start);
  }
}
