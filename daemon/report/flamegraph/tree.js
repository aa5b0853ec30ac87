// SPDX-License-Identifier: Apache-2.0
// Rows as a tree of boxes, from the root down or from the leaves up. It knows nothing of the page.
//
// A box's children are made when first asked for, since most boxes are too narrow ever to be drawn.
// Its `start` is the weight to its left, its `depth` is where it is drawn, and its `level` is the
// number of frames that lead to its children. A strip is a box that stands for a run of siblings.

class Tree {
  constructor(rows, inverted, name) {
    this.inverted = inverted;
    this.work = 0; // grows with the time spent making boxes
    this.root = {
      frame: makeFrame(name, "root"),
      parent: null,
      depth: 0,
      level: 0,
      start: 0,
      total: sumOf(rows, (row) => row.value),
      other: sumOf(rows, (row) => row.other),
      rows,
    };
  }

  // Returns undefined past the end of the row.
  siteAt({ heads, stack }, level) {
    const at = this.inverted ? heads.length + stack.length - 1 - level : level;
    return at < heads.length ? heads[at] : stack[at - heads.length];
  }

  rowsOf(box) {
    box.rows ??= box.parts.flatMap((part) => part.rows);
    return box.rows;
  }

  expand(box) {
    const boxes = new Map();
    const rows = this.rowsOf(box);
    for (const row of rows) {
      const site = this.siteAt(row, box.level);
      if (!site) continue;
      // Inverted, a function is one box however it was called, and is inlined if it always was.
      const key = site.frame.serial * 2 + (site.inlined && !this.inverted);
      let child = boxes.get(key);
      if (!child) {
        boxes.set(key, child = { frame: site.frame, inlined: true, total: 0, other: 0, self: 0, rows: [] });
      }
      child.inlined &&= site.inlined;
      child.total += row.value;
      child.other += row.other;
      if (this.inverted ? !box.level : box.level + 1 === row.heads.length + row.stack.length) child.self += row.value;
      child.rows.push(row);
    }
    this.work += rows.length + 20 * boxes.size;
    return [...boxes.values()].filter((child) => child.total);
  }

  children(box) {
    if (!box.children) {
      box.children = this.expand(box).sort(
        (a, b) => b.total - a.total || (a.frame.name < b.frame.name ? -1 : 1));
      let start = box.start;
      for (const child of box.children) {
        Object.assign(child, { parent: box, depth: box.depth + 1, level: box.level + 1, start });
        start += child.total;
      }
    }
    return box.children;
  }

  // Returns the strip for the children of @box from @first to before @end, if there are any.
  strip(box, first, end) {
    const parts = this.children(box).slice(first, end);
    return parts.length ? {
      frame: makeFrame(`${parts.length} narrow frame${parts.length > 1 ? "s" : ""}`, "strip"),
      parent: box,
      depth: box.depth + 1,
      level: box.level,
      start: parts[0].start,
      total: sumOf(parts, (part) => part.total),
      other: sumOf(parts, (part) => part.other),
      step: `_${first}-${end}`,
      parts,
    } : undefined;
  }

  stepTo(box) {
    return box.step || keyOf(box.frame) + (box.inlined && !this.inverted ? "-" : "");
  }

  // A path names a box in the address, and finds it again in a tree of other weights.
  pathTo(box) {
    const steps = [];
    for (let at = box; at.parent; at = at.parent) steps.push(this.stepTo(at));
    return steps.reverse().join(".");
  }

  // Returns the box at @path, or else the nearest one above it.
  follow(path) {
    let box = this.root;
    for (const step of path ? path.split(".") : []) {
      const run = /^_(\d+)-(\d+)$/.exec(step);
      const next = run ? this.strip(box, Number(run[1]), Number(run[2]))
        : this.children(box).find((child) => this.stepTo(child) === step);
      if (!next) break;
      box = next;
    }
    return box;
  }
}

// A zoom is paths with "*" between them. Each "*" is an inversion while zoomed, which keeps only
// the stacks of that zoom. Returns the tree in which the last path is to be followed.
function treeWithin(rows, inverted, outerPaths) {
  const names = [];
  let tree = new Tree(rows, inverted !== (outerPaths.length % 2 === 1), "all");
  for (const path of outerPaths) {
    const box = tree.follow(path);
    if (box.parent) names.push(box.frame.name);
    tree = new Tree(tree.rowsOf(box), !tree.inverted, names.length ? `all in ${names.join(", ")}` : "all");
  }
  tree.isPartial = names.length > 0;
  return tree;
}
