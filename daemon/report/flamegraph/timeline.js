// SPDX-License-Identifier: Apache-2.0
// The timeline's controls: dragging or typing a range, choosing a base, and zooming.

const BAR_WIDTH = 2; // pixels, at least
const EDGE_REACH = 5; // pixels from a range's edge at which a drag moves that edge
const WINDOW_MIN = 30; // seconds
const ZOOM_FACTOR = 4;

const plot = new Plot(byId("plot"));

const timeline = {
  kind: null, // the profile type, with its time
  drag: null,
  hovered: null,
  choosesBase: false, // the next drag is the base's

  whole() {
    return [this.kind.start, this.kind.end];
  },

  window() {
    const [start, end] = (rangeOf(state.window) || this.whole()).map((time) => clamp(time, ...this.whole()));
    return start < end ? [start, end] : this.whole();
  },

  update(kind) {
    this.kind = kind;
    byId("timeline").hidden = !kind.end;
    if (!kind.end) return;
    // Rounded, so that a small change of width asks the server nothing.
    const buckets = clamp(Math.floor(byId("plot").clientWidth / BAR_WIDTH / 50) * 50, 50, 1000);
    const table = source.series(kind, this.window(), buckets);
    if (!table && source instanceof FileSource) byId("timeline").hidden = true;
    byId("plot").setAttribute("aria-busy", !byId("timeline").hidden && !source.problem && (!table || table.left > 0));
    // The last table stays, stretched, until the next one comes.
    if (table) this.showTable(table, state.labels);
    plot.window = this.window();
    const spikes = table && !table.left ? source.spikes(kind, this.window()) : null;
    byId("spikes").setAttribute("aria-busy", Boolean(table) && !spikes && !source.problem);
    this.showSpikes(spikes, state.utc);
    this.showFields();
    this.draw();
  },

  showTable: memo((table) => {
    const { key, series, rest } = table;
    const picked = chosenLabels().filter((label) => label.startsWith(`${key}=`));
    const labelOf = (layer) => `${key}=${layer.name}`;
    const layers = series.filter((layer) => !picked.length || picked.includes(labelOf(layer)));
    const others = { name: `${rest.count} more`, values: rest.values, isRest: true };
    if (rest.count && !picked.length) layers.push(others);
    plot.assignColours(series.map(({ name }) => name));
    plot.show(table, plot.window, layers);
    const focused = [...byId("series").children].indexOf(document.activeElement);
    byId("series").replaceChildren(...[...series, ...(rest.count ? [others] : [])].map((layer) => {
      const entry = button(layers.includes(layer) ? "" : "off", () => toggleLabel(labelOf(layer)),
        swatch(`var(--${plot.colourOf(layer)})`), element("span", layer.name || "other"));
      entry.disabled = layer.isRest || !layer.name;
      if (!entry.disabled) entry.title = `Filter by ${labelOf(layer)}`;
      return entry;
    }));
    byId("series").children[focused]?.focus();
    byId("timeline-note").textContent = [
      table.coarse > Math.max(table.step, 1) || (table.isFiltered && table.coarse > 1)
        ? `Times are known to ${formatSeconds(table.coarse)}.` : "",
      !table.isFiltered && picked.length < chosenLabels().length ? "Zoom in to filter the timeline by labels other than the service." : "",
      table.problem || "",
    ].join(" ").trim();
  }),

  showSpikes: memo((spikes) => {
    const { table } = plot;
    plot.spikes = spikes || [];
    byId("spikes").hidden = !spikes?.length;
    byId("spike-list").replaceChildren(...plot.spikes.map((spike) => {
      const { start, end, service, extra } = spike;
      const isFar = formatTime(start).slice(0, 10) !== formatTime(timeline.kind.end).slice(0, 10);
      const amount = formatValue(extra, table.unit);
      const chip = button("chip", () => timeline.goToSpike([start, end], service && `${table.key}=${service}`),
        element("b", isFar ? formatTime(start).slice(5) : formatClock(start)),
        element("span", [service || "all", spike.function].filter(Boolean).join(": ")), element("small", `+${amount}`));
      chip.title = `${amount} more than usual, over ${formatSeconds(end - start)}\n${spike.function}`.trim();
      return chip;
    }));
  }),

  goToSpike(range, label) {
    const margin = Math.max(2 * (range[1] - range[0]), 60);
    const around = this.around(range[0] - margin, range[1] + margin);
    const labels = [...chosenLabels().filter((other) => !other.startsWith(`${plot.table.key}=`)), label];
    navigate({ range: rangeText(range), labels: labels.filter(Boolean).join("\n"), zoom: "", window: plot.table.step > 1 ? around : state.window });
  },

  showFields() {
    const ranges = { range: rangeOf(state.range) || this.whole(), base: rangeOf(state.base) };
    for (const [name, range] of Object.entries(ranges)) {
      if (!range) continue;
      const [from, to] = range.map(formatTime);
      const texts = { from, to: to.slice(0, 10) === from.slice(0, 10) ? to.slice(11) : to };
      for (const [edge, text] of Object.entries(texts)) {
        const field = byId(`${name}-${edge}`);
        // A field keeps what the user is typing until its range changes.
        if (field.dataset.shown !== text) {
          field.value = field.dataset.shown = text;
          field.removeAttribute("aria-invalid");
        }
        field.classList.toggle("dated", text.length > 8);
      }
    }
    byId("base-fields").hidden = !ranges.base;
    byId("base-hint").hidden = !this.choosesBase;
    byId("zone").textContent = zoneName(ranges.range[0]);
    byId("whole-range").hidden = !state.range;
    byId("latest").hidden = !source.refresh;
    byId("zoom-out").disabled = rangeText(this.window()) === rangeText(this.whole());
    setPressed("compare", this.choosesBase || ranges.base);
  },

  draw() {
    const marks = { range: rangeOf(state.range), base: rangeOf(state.base), hovered: this.hovered };
    if (this.drag?.range) marks[this.drag.field] = this.drag.range;
    plot.draw(marks);
  },

  // Returns a window of that length, moved to lie within the whole; or "" for the whole.
  around(from, to) {
    const [start, end] = this.whole();
    const length = Math.ceil(Math.max(to - from, WINDOW_MIN));
    const first = clamp(Math.floor((from + to - length) / 2), start, end - length);
    return length < end - start ? rangeText([first, first + length]) : "";
  },

  // Zooming in goes to @centre if it is given, and else to the range.
  zoom(factor, centre) {
    const [start, end] = this.window();
    const range = rangeOf(state.range);
    const fits = !centre && factor < 1 && range && 1.5 * (range[1] - range[0]) < end - start;
    const [from, to] = fits ? range : [start, end];
    const half = (to - from) * (fits ? 1.25 : factor) / 2;
    const middle = centre || (from + to) / 2;
    navigate({ window: this.around(middle - half, middle + half) });
  },

  choose(field, range) {
    const [start, end] = this.window();
    this.choosesBase = false;
    navigate({ [field]: rangeText(range), window: range[1] <= start || range[0] >= end ? "" : state.window });
    update();
  },

  // A typed edge that passes the other one takes the range along.
  onTyped(name, edge, field) {
    const range = [...(rangeOf(state[name]) || this.whole())];
    const length = range[1] - range[0];
    const time = parseTime(field.value, range[0]);
    const isValid = time > 0 && time < 1e10 - length;
    field.setAttribute("aria-invalid", !isValid);
    if (!isValid) return;
    field.dataset.shown = "";
    range[edge] = time;
    if (range[0] >= range[1]) range[1 - edge] = time + (edge ? -1 : 1) * Math.min(length, 60);
    this.choose(name, range);
  },

  // Returns the range whose edge is at @x, with the time of its other edge.
  edgeAt(x) {
    for (const field of ["range", "base"]) {
      const range = rangeOf(state[field]) || [];
      const edge = range.findIndex((time) => Math.abs(plot.xOf(time) - x) <= EDGE_REACH);
      if (edge >= 0 && plot.xOf(range[1]) - plot.xOf(range[0]) > 4 * EDGE_REACH) return { field, anchor: range[1 - edge] };
    }
    return null;
  },

  describe(range, bucket) {
    const { table, layers } = plot;
    const rows = bucket === undefined ? [] : layers.filter(({ values }) => values[bucket]).reverse().map((layer) => (
      [[swatch(`var(--${plot.colourOf(layer)})`), layer.name || "other"], formatLevel(table, levelOf(table, layer.values, bucket))]));
    if (bucket !== undefined && !table.recorded[bucket]) rows.push(["No profile", table.left ? "has been read yet" : "covers this time"]);
    return [`${formatTime(range[0])}, ${formatSeconds(range[1] - range[0])}`, rows];
  },

  onMove(event) {
    if (!plot.table?.recorded.length) return;
    const { drag } = this;
    const bucket = plot.bucketAt(event.offsetX);
    const under = plot.rangeOf(bucket);
    if (drag && Math.abs(event.offsetX - drag.x) > 2) drag.hasMoved = true;
    if (drag?.hasMoved) {
      const kept = drag.anchor ? [drag.anchor, drag.anchor] : drag.first;
      drag.range = [Math.min(kept[0], under[0]), Math.max(kept[1], under[1])];
    }
    this.hovered = drag ? null : under;
    plot.canvas.style.cursor = (drag ? drag.anchor : this.edgeAt(event.offsetX)) ? "ew-resize" : "";
    tooltip.showAt(event.clientX, plot.canvas.getBoundingClientRect().bottom - AXIS_HEIGHT,
      ...(drag?.range ? this.describe(drag.range) : this.describe(under, bucket)));
    this.draw();
  },

  onDown(event) {
    if (event.button || !plot.table?.recorded.length) return;
    const forBase = event.shiftKey || this.choosesBase;
    const first = plot.rangeOf(plot.bucketAt(event.offsetX));
    this.drag = { field: forBase ? "base" : "range", x: event.offsetX, first, ...(!forBase && this.edgeAt(event.offsetX)) };
    plot.canvas.setPointerCapture(event.pointerId);
  },

  // A click takes the bar under it.
  onUp() {
    const { drag } = this;
    this.endHover();
    if (drag) this.choose(drag.field, drag.range || drag.first);
  },

  endHover() {
    this.drag = this.hovered = null;
    tooltip.hide();
    this.draw();
  },

  listen() {
    on("plot", "pointerdown", (event) => this.onDown(event));
    on("plot", "pointermove", (event) => this.onMove(event));
    on("plot", "pointerup", () => this.onUp());
    on("plot", "pointerleave", () => this.endHover());
    on("plot", "pointercancel", () => this.endHover());
    on("plot", "dblclick", (event) => this.zoom(1 / ZOOM_FACTOR ** 2, plot.timeAt(event.offsetX)));
    on("zoom-in", "click", () => this.zoom(1 / ZOOM_FACTOR));
    on("zoom-out", "click", () => this.zoom(ZOOM_FACTOR));
    on("whole-range", "click", () => navigate({ range: "", window: "" }));
    on("zone", "click", () => navigate({ utc: state.utc ? "" : "1" }));
    on("compare", "click", () => {
      this.choosesBase = !this.choosesBase && !state.base;
      navigate({ base: "" });
      update();
    });
    on("latest", "click", () => {
      source.refresh();
      navigate({ range: "", window: "" });
      update();
    });
    for (const name of ["range", "base"]) {
      ["from", "to"].forEach((edge, i) => on(`${name}-${edge}`, "change", ({ target }) => this.onTyped(name, i, target)));
    }
  },
};
