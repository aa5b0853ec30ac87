// SPDX-License-Identifier: Apache-2.0
// The flame graph's zoom, and what the pointer, a finger and the keys do in it.

const IDS_LISTED_MAX = 8;

const chart = new Chart(byId("scroller"), byId("extent"), byId("chart"));

const graph = {
  selection: null,
  earlier: [], // the places that the Back button returns to
  scroll: undefined, // where the next update is to scroll to, if not to the same place

  treeFor: memo((selection, inverted, outer) => (
    treeWithin(selection.rows, inverted, outer ? outer.split("*") : []))),
  focusFor: memo((tree, path) => tree.follow(path)),

  update(selection) {
    const paths = state.zoom.split("*");
    const tree = this.treeFor(selection, state.view === "inverted", paths.slice(0, -1).join("*"));
    const focus = this.focusFor(tree, paths.pop());
    const isNewView = chart.tree?.inverted !== tree.inverted;
    this.selection = selection;
    chart.type = selection.type;
    byId("empty").hidden = selection.total > 0;
    byId("extent").hidden = !selection.total;
    if (focus !== chart.focus || this.scroll !== undefined) {
      chart.marked = null;
      chart.show(tree, focus, this.scroll ?? (isNewView ? 0 : undefined));
      if (this.scroll === undefined && focus.parent) chart.scrollTo(focus);
      this.mark(null);
    }
    this.scroll = undefined;
    setPressed("top-down", !tree.inverted);
    setPressed("inverted", tree.inverted);
    byId("back").disabled = !this.earlier.length;
    byId("reset").disabled = !state.zoom;
  },

  isZoomed: () => Boolean(chart.focus.parent || chart.tree.isPartial),
  zoomTo: (box) => [...state.zoom.split("*").slice(0, -1), chart.tree.pathTo(box)].join("*"),

  go(zoom) {
    if (zoom === state.zoom) return;
    this.earlier.push({ zoom: state.zoom, view: state.view, scroll: chart.scroller.scrollTop });
    navigate({ zoom });
  },

  // A second click on the root leaves what an inversion kept.
  zoom(box) {
    if (box) this.go(box === chart.focus && !box.parent ? "" : this.zoomTo(box));
  },

  back() {
    if (!this.earlier.length) return;
    const { scroll, ...place } = this.earlier.pop();
    this.scroll = scroll;
    navigate(place);
    update();
  },

  // Inverting twice returns to the zoom that the first one kept.
  invert(inverted) {
    if (chart.tree.inverted === inverted) return;
    let zoom = state.zoom;
    if (zoom) zoom = zoom.endsWith("*") ? zoom.slice(0, -1) : `${zoom}*`;
    navigate({ view: inverted ? "inverted" : "", zoom });
  },

  details(box) {
    const { selection } = this;
    const { type } = selection;
    const { frame } = box;
    const isFrame = box.parent && !box.parts;
    const noise = type.compares && selection.noiseOf(...sidesOf(box, type));
    const ids = idsOf(box);
    const more = ids.length > IDS_LISTED_MAX ? ` and ${ids.length - IDS_LISTED_MAX} more` : "";
    return [
      [frame.idKey === "tid" ? "Tid" : "Pid", ids.slice(0, IDS_LISTED_MAX).join(", ") + more],
      ["Total", selection.describe(box.total)],
      [type.isBase ? "After" : "Base", type.compares && formatValue(box.other, type.unit)],
      ["Change", type.compares && selection.describeChange(box)],
      ["Noise", noise && `±${formatValue(noise, type.unit)}`],
      // Below the first row of the inverted view, a box's weight is that of a callee.
      ["Self", isFrame && (!chart.tree.inverted || box.level === 1) && selection.describe(box.self)],
      ["Of zoom", this.isZoomed() && box.depth > chart.focus.depth && formatShare(box.total, chart.focus.total)],
      ["Kind", isFrame && frame.kind + (box.inlined ? ", inlined" : "")],
      ["File", frame.file],
      ["Source", frame.source],
    ];
  },

  mark(box) {
    const shown = box || (this.isZoomed() && chart.focus);
    byId("status").textContent = shown ? `${this.selection.describe(shown.total)} ${shown.frame.name}` : "";
    tooltip.hide();
    chart.canvas.style.cursor = box ? "pointer" : "";
    if (chart.marked === box) return;
    chart.marked = box;
    chart.draw();
  },

  markByKey(box) {
    if (!box.total) return;
    chart.reveal(box);
    this.mark(box);
    const { x, y, width } = chart.place(box);
    const canvas = chart.canvas.getBoundingClientRect();
    tooltip.showAt(canvas.left + x + Math.min(width / 2, 80), canvas.top + y + ROW_HEIGHT / 2,
      box.frame.name, this.details(box));
  },

  // The first arrow key lands on the focus; later ones go where @next says, if there is a box.
  move(next) {
    const from = chart.marked;
    chart.canvas.focus({ preventScroll: true });
    this.markByKey(from ? next(from) || from : chart.focus);
  },

  beside(box, step) {
    const row = chart.rows[box.depth];
    return row[row.indexOf(box) + step];
  },

  below: (box) => (chart.rows[box.depth + 1] || []).find((child) => child.parent === box),

  zoomToMark() {
    if (!chart.marked) return;
    this.zoom(chart.marked);
    this.markByKey(chart.focus);
  },

  // The first tap on a box shows its numbers, and the second zooms.
  onTap(box, y) {
    if (box && box === chart.marked) return this.zoom(box);
    this.mark(box);
    if (!box) return;
    tooltip.dock(y, box.frame.name, this.details(box),
      [button("", () => this.zoom(box), "Zoom"), button("", () => this.mark(null), "Close")]);
  },

  listen() {
    const boxAt = (event) => chart.focus && chart.boxAt(event.offsetX, event.offsetY);
    let isTouch = false;
    on("chart", "pointerdown", (event) => { isTouch = event.pointerType === "touch"; });
    on("chart", "pointermove", (event) => {
      if (event.pointerType === "touch" || !chart.focus) return;
      const box = boxAt(event);
      this.mark(box);
      if (box) tooltip.showAt(event.clientX, event.clientY, box.frame.name, this.details(box));
    });
    on("chart", "pointerleave", (event) => event.pointerType !== "touch" && chart.focus && this.mark(null));
    on("chart", "click", (event) => {
      if (isTouch) this.onTap(boxAt(event), event.clientY);
      // The first click of a double click has zoomed, and the second means the same box.
      else if (event.detail < 2) this.zoom(boxAt(event));
    });
    on("scroller", "scroll", () => chart.draw());
    on("scroller", "wheel", () => chart.focus && this.mark(null));
    on("top-down", "click", () => this.invert(false));
    on("inverted", "click", () => this.invert(true));
    on("back", "click", () => this.back());
    on("reset", "click", () => this.go(""));
    new ResizeObserver(() => {
      if (!chart.focus) return;
      if (chart.width === chart.extent.clientWidth) return chart.draw();
      chart.show(chart.tree, chart.focus);
      this.mark(null);
    }).observe(chart.scroller);
  },
};
