// SPDX-License-Identifier: Apache-2.0
// Draws a timeline as stacked bars, with its axes and the ranges that are chosen on it.

const AXIS_HEIGHT = 18;
const TICK_SPACING = 84; // pixels, at least
const TICK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const SERIES_COLOURS = 9;

// Returns a series' height in a bucket: a gauge's level, or else a rate.
function levelOf(table, values, bucket) {
  const seconds = table.recorded[bucket];
  return seconds ? values[bucket] / (table.gauge ? seconds : Math.max(seconds, 1)) : 0;
}

function formatLevel({ name, unit, gauge }, level) {
  if (gauge) return formatValue(level, unit);
  if (unit !== "nanoseconds") return `${formatValue(level, unit)}/s`;
  const count = Number((level / 1e9).toPrecision(3));
  return `${count} ${name === "cpu" ? "CPU" : "thread"}${count === 1 ? "" : "s"}`;
}

// Rounds up to a number that is round in the unit that it is shown in, such as MiB.
function roundLevel(level, unit) {
  if (!level) return 0;
  const size = unit === "bytes" ? 1024 ** Math.floor(Math.log2(Math.max(level, 1)) / 10) : 1;
  const step = size * 10 ** Math.floor(Math.log10(level / size)) / 5;
  return Math.ceil(level / step) * step;
}

class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    this.spikes = [];
    this.slots = new Map(); // a series keeps its colour as the window moves
  }

  // @layers are the series to stack, the lowest first.
  show(table, window, layers) {
    Object.assign(this, { table, window, layers });
  }

  assignColours(names) {
    const taken = new Set();
    const homeless = names.filter((name) => (
      !this.slots.has(name) || taken.has(this.slots.get(name)) || !taken.add(this.slots.get(name))));
    for (const name of homeless) {
      let slot = 0;
      while (taken.has(slot)) slot++;
      taken.add(slot);
      this.slots.set(name, slot);
    }
  }

  colourOf(layer) {
    return layer.isRest ? "series-rest" : `series-${this.slots.get(layer.name) % SERIES_COLOURS}`;
  }

  xOf(time) {
    return (time - this.window[0]) / (this.window[1] - this.window[0]) * this.canvas.clientWidth;
  }

  timeAt(x) {
    return this.window[0] + clamp(x / this.canvas.clientWidth, 0, 1) * (this.window[1] - this.window[0]);
  }

  bucketAt(x) {
    const { start, step, recorded } = this.table;
    return clamp(Math.floor((this.timeAt(x) - start) / step), 0, recorded.length - 1);
  }

  rangeOf(bucket) {
    const { start, end, step } = this.table;
    return [Math.max(start + bucket * step, this.window[0]), Math.min(start + (bucket + 1) * step, end)];
  }

  // @marks has the `range`, the `base` and the `hovered` range, each of which may be null.
  draw(marks) {
    const { clientWidth: width, clientHeight } = this.canvas;
    if (!this.window || !width) return;
    this.context = fitCanvas(this.canvas, width, clientHeight);
    this.height = clientHeight - AXIS_HEIGHT;
    const top = this.table ? this.drawBars() : 0;
    this.drawMarks(marks);
    this.drawSpikes();
    this.drawTicks();
    if (top) this.drawText(formatLevel(this.table, top), 0, 8);
  }

  // Returns the level at the top.
  drawBars() {
    const { context, table, layers, height } = this;
    const levels = layers.map(({ values }) => Array.from(values, (_, i) => levelOf(table, values, i)));
    const highest = Math.max(...Array.from(table.recorded, (_, i) => sumOf(levels, (layer) => layer[i])));
    const top = roundLevel(highest * 1.12, table.unit);
    const colours = layers.map((layer) => cssValue(this.colourOf(layer)));
    const gap = cssValue("faded");
    context.fillStyle = gap;
    for (const y of [0, snapToPixel(height / 2)]) context.fillRect(0, y, this.canvas.clientWidth, 1);
    table.recorded.forEach((seconds, i) => {
      const [left, right] = this.rangeOf(i).map((time) => snapToPixel(this.xOf(time)));
      context.fillStyle = gap;
      if (!seconds) context.fillRect(left, 0, right - left, height);
      for (let layer = 0, sum = 0; top && layer < layers.length; layer++) {
        const bottom = snapToPixel(height * (1 - sum / top));
        sum += levels[layer][i];
        const y = snapToPixel(height * (1 - sum / top));
        context.fillStyle = colours[layer];
        context.fillRect(left, y, right - left - (right - left > 7), bottom - y);
      }
    });
    return top;
  }

  drawMarks({ range, base, hovered }) {
    const { context, height } = this;
    const edges = (times) => {
      const [left, right] = times.map((time) => snapToPixel(this.xOf(time)));
      return [left, Math.max(right - left, 2)];
    };
    const fill = (colour, alpha, left, width) => {
      Object.assign(context, { fillStyle: cssValue(colour), globalAlpha: alpha });
      context.fillRect(left, 0, width, height);
      context.globalAlpha = 1;
    };
    if (hovered) fill("text", 0.12, ...edges(hovered));
    for (const [times, colour] of [[base, "base"], [range, "accent"]]) {
      if (!times) continue;
      const [left, width] = edges(times);
      fill(colour, 0.14, left, width);
      fill(colour, 1, left - 1, 1.5);
      fill(colour, 1, left + width - 0.5, 1.5);
      if (base && width > 44) this.drawText(times === base ? "base" : "range", left + width - 38, 8, colour);
    }
  }

  // In a long window, a spike is too brief to raise its bar.
  drawSpikes() {
    const { context } = this;
    context.fillStyle = cssValue("text");
    for (const { start, end } of this.spikes) {
      const x = this.xOf((start + end) / 2);
      context.fill(new Path2D(`M${x - 4} 0h8l-4 6z`));
    }
  }

  drawText(text, x, y, colour = "muted") {
    const { context } = this;
    Object.assign(context, { lineWidth: 3, lineJoin: "round", strokeStyle: cssValue("page"), fillStyle: cssValue(colour) });
    context.strokeText(text, x + 2, y);
    context.fillText(text, x + 2, y);
  }

  drawTicks() {
    const { context, height, window: [start, end] } = this;
    const width = this.canvas.clientWidth;
    const least = (end - start) * TICK_SPACING / width;
    const step = TICK_STEPS.find((seconds) => seconds >= least) || Math.ceil(least / 86400) * 86400;
    const offset = zoneOffset(start);
    context.fillStyle = cssValue("line");
    context.fillRect(0, height, width, 1);
    for (let time = Math.ceil((start + offset) / step) * step - offset; time < end; time += step) {
      const [date, clock] = formatTime(time).split(" ");
      const text = step >= 86400 || clock === "00:00:00" ? date : clock.slice(0, step < 60 ? 8 : 5);
      const x = snapToPixel(this.xOf(time));
      context.fillStyle = cssValue("muted");
      context.fillRect(x, height, 1, 5);
      if (x + 4 + context.measureText(text).width <= width) context.fillText(text, x + 4, height + 11);
    }
  }
}
