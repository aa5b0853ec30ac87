// SPDX-License-Identifier: Apache-2.0
// The search box: what matched, its share of the zoom, and the steps from match to match.

const MATCH_WIDTH = 60; // pixels; a step to a narrower match zooms in

const search = {
  matcher: new Matcher(),
  matches: null,
  problem: "", // why a query has no matches yet
  steps: null, // the matching boxes that Enter goes through

  update(selection) {
    if (byId("search").value !== state.search) byId("search").value = state.search;
    setPressed("regex", state.regex);
    this.start(selection, state.search.trim(), state.regex);
    if (this.steps && (this.steps.tree !== chart.tree || this.steps.focus !== chart.focus)) this.steps = null;
    byId("matched").textContent = this.matches ? this.describe(selection, this.matches, chart.focus) : this.problem;
    byId("matched").setAttribute("aria-busy", Boolean(this.matcher.timer));
    byId("steps").hidden = !this.matches;
    byId("step").textContent = this.steps ? `${this.steps.at + 1} of ${this.steps.boxes.length}` : "";
  },

  start: memo((selection, query, isRegex) => {
    let isLate = false;
    Object.assign(search, { matches: null, steps: null, problem: query && "Searching…" });
    search.matcher.cancel();
    if (!query) return;
    const done = (results) => {
      search.problem = "This regular expression takes too long";
      search.matches = results && new Matches(selection.frames.filter((_, i) => results[i]));
      if (isLate) update();
    };
    let pattern;
    try {
      pattern = patternOf(query, isRegex);
    } catch {
      search.problem = "Not a valid regular expression";
      return;
    }
    const names = selection.frames.map(({ name, ids }) => (ids?.includes(query) ? query : name));
    search.matcher.test(pattern, names, done);
    isLate = true;
  }),

  describe: memo((selection, matches, focus) => {
    const { type } = selection;
    const value = (weight) => formatValue(weight, type.unit);
    const inside = matches.weigh(chart.tree.rowsOf(focus));
    if (!inside.total && !inside.other) {
      const { total } = matches.weigh(selection.rows);
      return total ? `No match in the zoom; ${value(total)} outside it` : "No match";
    }
    const [before, after] = sidesOf(inside, type);
    const change = selection.describeChange(inside);
    if (!inside.total) return before ? `Only in the base: ${value(before)}` : `Not in the base: ${change}`;
    const share = formatShare(inside.total, focus.total) + (graph.isZoomed() ? " of the zoom" : "");
    const otherSide = type.isBase ? `after ${value(after)}` : `base ${value(before)}`;
    return `Matched ${value(inside.total)} (${share})${type.compares ? `, ${otherSide}, ${change}` : ""}`;
  }),

  // Scrolls to the widest match, if none is in view.
  reveal: memo((matches) => {
    const drawn = matches ? chart.rows.flat().filter((box) => box.parent && chart.isMatch(box)) : [];
    if (!drawn.length || drawn.some((box) => chart.isInView(box))) return;
    chart.scrollTo(drawn.reduce((widest, box) => (box.total > widest.total ? box : widest)));
  }),

  // Goes to where the matches can be drawn: out of the zoom, and to the other side's widths.
  leaveForMatches() {
    const { selection } = graph;
    const inside = this.matches.weigh(chart.tree.rowsOf(chart.focus));
    const { total, other } = this.matches.weigh(selection.rows);
    if (inside.total || (!total && !other)) return;
    graph.go("");
    if (total) return;
    const { name } = selection.main.profile.data.types[selection.type.column];
    navigate({ type: selection.type.isBase ? name : `${name} (base)` });
  },

  step(by) {
    if (this.matches && !this.steps) this.leaveForMatches();
    if (!this.matches) return;
    if (byId("panes").className === "table") navigate({ panes: "graph" });
    const { tree, focus } = chart;
    const steps = this.steps || { tree, origin: focus, boxes: this.matches.boxesIn(tree, focus), at: by > 0 ? -1 : 0 };
    if (!steps.boxes.length) return;
    steps.at = (steps.at + by + steps.boxes.length) % steps.boxes.length;
    const box = steps.boxes[steps.at];
    let around = box;
    while (around !== steps.origin && box.total / around.parent.total * chart.width >= MATCH_WIDTH) {
      around = around.parent;
    }
    if (this.steps?.hasZoomed) navigate({ zoom: graph.zoomTo(around) }, { replace: true });
    else graph.go(graph.zoomTo(around));
    steps.hasZoomed ||= around !== steps.origin;
    this.steps = Object.assign(steps, { focus: chart.focus });
    update();
    const drawn = tree.follow(tree.pathTo(box));
    chart.scrollTo(drawn);
    graph.markByKey(drawn);
  },

  focus() {
    byId("search").focus();
    byId("search").select();
  },

  listen() {
    let isFresh = false; // no key has come since the click on .* put the caret here
    // A query is one step in the history, however many keys it takes.
    on("search", "input", ({ target }) => (
      navigate({ search: target.value }, { replace: Boolean(state.search && target.value) })));
    on("search", "keydown", (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
      if (event.key === "Escape") {
        navigate({ search: "" });
        chart.canvas.focus({ preventScroll: true });
      }
      // The user may not have seen that the box has the focus, and still asks for it.
      if (event.key === "/" && isFresh) {
        event.preventDefault();
        this.focus();
      }
      isFresh = false;
    });
    on("regex", "click", () => {
      navigate({ regex: state.regex ? "" : "1" });
      byId("search").focus();
      isFresh = true;
    });
    on("previous", "click", () => this.step(-1));
    on("next", "click", () => this.step(1));
  },
};
