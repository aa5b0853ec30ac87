// SPDX-License-Identifier: Apache-2.0
// Draws a tree, root at the top. The canvas is the size of the window and stays put while a tall
// empty element scrolls, so the cost of a redraw does not depend on the size of the profile.

const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 26 : 19;
const NARROWEST_BOX = 0.5; // pixels; narrower siblings are drawn as strips
const NARROWEST_LABEL = 28;
const STRIP_BOXES = 100; // a strip ends after this many boxes, so that a zoom to it shows them
const STRIP_WIDTH = 12; // but not before it is wide enough to click
const LABEL_PADDING = 4;
const LAYOUT_WORK = 2e6; // past this, rows below the window wait until they are scrolled to
const KINDS = ["user", "inlined", "kernel", "process", "marker"];
const CHANGES = ["less", "same", "more"];

// Inlined kernel code keeps the kernel's colour: where the kernel starts matters more.
function kindOf(box) {
  return box.inlined && box.frame.kind === "user" ? "inlined" : box.frame.kind;
}

// Returns a number from -1 to 1 that depends only on the name, to tell neighbours apart.
function shadeOf(frame) {
  frame.shade ??= hashText(frame.name) / 2 ** 31;
  return frame.shade;
}

// Returns the pids of a process's box, or the tids of a thread's.
function idsOf(box) {
  const { idKey } = box.frame;
  box.ids ??= idKey ? [...new Set(box.rows.map((row) => row.owner.labels.get(idKey)))].filter(Boolean) : [];
  return box.ids;
}

// Returns ever shorter ways to name a box. A package or a namespace is the first to go.
function spellingsOf(box) {
  const { name, source, idKey } = box.frame;
  const ids = idsOf(box);
  if (ids.length === 1) return [`${name} (${idKey} ${ids[0]})`, `${name} ${ids[0]}`, name];
  if (ids.length) return [`${name} (${ids.length} ${idKey}s)`, name];
  if (!source.endsWith(".go")) return [name, name.replace(/^(\w+::)+/, "")];
  const local = name.replace(/^[\w./-]*\//, "");
  return [name, local, local.replace(/^\w+\.(\(\*\w+\)\.)?/, "")];
}

class Chart {
  constructor(scroller, extent, canvas) {
    Object.assign(this, { scroller, extent, canvas });
    this.matches = null; // what a search found, or the table's open row
    this.type = null; // the sample type that the tree shows
    this.marked = null; // the box under the pointer or the keyboard
  }

  readColours() {
    this.colours = {};
    for (const name of ["text", "muted", "label", "faded"]) this.colours[name] = cssValue(name);
    for (const name of [...KINDS, ...CHANGES, "match"]) {
      this.colours[name] = cssValue(name).split(" ").map(parseFloat);
    }
  }

  // The graph is padded to reach @scroll, so a zoom leaves each row where it was on the screen.
  show(tree, focus, scroll = this.scroller.scrollTop) {
    Object.assign(this, { tree, focus, scrollKept: scroll });
    this.width = this.extent.clientWidth;
    this.scale = this.width / focus.total;
    this.rows = [];
    for (let box = focus; box; box = box.parent) this.rows.push([box]);
    this.rows.reverse();
    this.complete = !focus.total || !this.width;
    this.layOut((scroll + 2 * this.scroller.clientHeight) / ROW_HEIGHT);
    this.scroller.scrollTop = scroll;
    if (scroll >= this.rows.length * ROW_HEIGHT) this.reveal(focus);
    this.draw();
  }

  // Without strips, time in many small callees would look like the box's own.
  drawnChildren(box) {
    if (box.parts && box !== this.focus) return [];
    const children = this.tree.children(box);
    const drawn = children.filter((child) => child.total * this.scale >= NARROWEST_BOX);
    for (let first = drawn.length, end = first, width = 0; end < children.length;) {
      width += children[end++].total * this.scale;
      if (end < children.length && (end - first < STRIP_BOXES || width < STRIP_WIDTH)) continue;
      if (width >= NARROWEST_BOX) drawn.push(this.tree.strip(box, first, end));
      [first, width] = [end, 0];
    }
    return drawn;
  }

  layOut(rowsNeeded) {
    const limit = this.tree.work + LAYOUT_WORK;
    while (!this.complete && (this.rows.length < rowsNeeded || this.tree.work < limit)) {
      const row = this.rows[this.rows.length - 1].flatMap((box) => this.drawnChildren(box));
      if (row.length) this.rows.push(row);
      else this.complete = true;
    }
    const padded = this.scrollKept && this.scrollKept + this.scroller.clientHeight;
    this.extent.style.height = `${Math.max((this.rows.length + 1) * ROW_HEIGHT, padded)}px`;
  }

  // Returns the box's position on the canvas. The focus's ancestors are cut to its width.
  place(box) {
    return {
      x: Math.max((box.start - this.focus.start) * this.scale, 0),
      y: box.depth * ROW_HEIGHT - this.scroller.scrollTop,
      width: Math.min(box.total * this.scale, this.width),
    };
  }

  boxAt(x, y) {
    const row = this.rows[Math.floor((y + this.scroller.scrollTop) / ROW_HEIGHT)] || [];
    return row.find((box) => {
      const place = this.place(box);
      return x >= place.x && x < place.x + place.width;
    }) || null;
  }

  isInView(box) {
    const { y } = this.place(box);
    return y >= 0 && y + ROW_HEIGHT <= this.scroller.clientHeight;
  }

  // Scrolls as little as shows the box, with @rowsBelow more.
  reveal(box, rowsBelow = 1) {
    if (this.rows.length <= box.depth) this.layOut(box.depth + 1);
    const top = box.depth * ROW_HEIGHT;
    const lowest = top + (1 + rowsBelow) * ROW_HEIGHT - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, lowest), top);
  }

  // Brings a box that is out of view to the upper part of the window.
  scrollTo(box) {
    if (this.isInView(box)) return;
    this.scroller.scrollTop = box.depth * ROW_HEIGHT - this.scroller.clientHeight / 4;
    this.reveal(box);
    this.draw();
  }

  draw() {
    if (!this.focus?.total || !this.extent.clientWidth) return;
    const visible = Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 1;
    const first = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
    if (this.rows.length < first + 2 * visible) this.layOut(first + 2 * visible);
    // The new height can bring or remove a scroll bar.
    this.width = this.extent.clientWidth;
    this.scale = this.width / this.focus.total;
    const height = Math.min(this.scroller.clientHeight, this.extent.clientHeight);
    this.canvas.style.width = `${this.width}px`;
    this.canvas.style.height = `${height}px`;
    this.context = fitCanvas(this.canvas, this.width, height);
    for (const row of this.rows.slice(Math.max(first - 1, 0), first + visible)) {
      for (const box of row) this.drawBox(box);
    }
    if (this.marked) this.drawOutline(this.marked);
  }

  isMatch(box) {
    return box.parts ? this.matches.liesIn(this.tree, box) : this.matches.frames.has(box.frame);
  }

  isFaded(box) {
    return !box.parent || (this.matches ? !this.isMatch(box) : Boolean(box.parts));
  }

  // The colour is at its fullest for a box that has doubled or halved.
  fillOfChange(box) {
    const [before, after] = sidesOf(box, this.type);
    const strength = Math.min(2 * Math.abs(after - before) / Math.max(after, before), 1);
    const [hue, saturation, lightness] = this.colours[after > before ? "more" : "less"];
    const neutral = this.colours.same[2];
    return `hsl(${hue}, ${saturation * Math.sqrt(strength)}%, ${neutral + (lightness - neutral) * strength}%)`;
  }

  fillOf(box) {
    if (this.isFaded(box)) return this.colours.faded;
    if (this.type.compares && !this.matches) return this.fillOfChange(box);
    const [hue, saturation, lightness] = this.colours[this.matches ? "match" : kindOf(box)];
    const shade = shadeOf(box.frame);
    return `hsl(${hue + 7 * shade}, ${saturation}%, ${lightness + 3 * shade}%)`;
  }

  drawBox(box) {
    const { context, colours } = this;
    const { x, y, width } = this.place(box);
    const isPale = box.depth < this.focus.depth || (box.parts && !this.isFaded(box));
    // Edges land on device pixels, so that the gaps between boxes are sharp and even.
    const span = snapToPixel(x + width) - snapToPixel(x);
    context.fillStyle = this.fillOf(box);
    context.globalAlpha = isPale ? 0.45 : 1;
    context.fillRect(snapToPixel(x), snapToPixel(y), span > 2 ? span - 1 : span, ROW_HEIGHT - 1);
    context.globalAlpha = 1;
    if (width < NARROWEST_LABEL) return;
    if (isPale || !box.parent) context.fillStyle = colours.text;
    else context.fillStyle = this.isFaded(box) ? colours.muted : colours.label;
    context.fillText(this.shorten(box, width - 2 * LABEL_PADDING), x + LABEL_PADDING,
      y + Math.ceil(ROW_HEIGHT / 2));
  }

  drawOutline(box) {
    const { x, y, width } = this.place(box);
    this.context.strokeStyle = this.colours.text;
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 2.5, 1), ROW_HEIGHT - 2.5);
  }

  shorten(box, room) {
    const fits = (text) => text.length < room && this.context.measureText(text).width <= room;
    const spellings = spellingsOf(box);
    const whole = spellings.find(fits);
    if (whole) return whole;
    const letters = Array.from(spellings.pop().slice(0, room));
    const cut = (length) => `${letters.slice(0, length).join("")}…`;
    let low = 0;
    for (let high = letters.length; low < high;) {
      const middle = Math.ceil((low + high) / 2);
      if (fits(cut(middle))) low = middle;
      else high = middle - 1;
    }
    return low > 1 ? cut(low) : "";
  }
}
