// SPDX-License-Identifier: Apache-2.0
// The table of the functions in the zoom, and the callers, callees and lines of its open row.

const TABLE_ROWS = 100; // at first, and more at each request
const NEIGHBOURS_MAX = 50;

const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

const table = {
  limit: TABLE_ROWS,
  functionsFor: memo(functionsOf),

  update(selection) {
    byId("attribution").value = state.leaf ? "leaf" : "";
    if (byId("panes").className === "graph") return;
    this.draw(selection, chart.focus, search.matches, state.sort, Boolean(state.leaf), state.function, this.limit);
  },

  // Each column has a key to sort by, and gives an entry's cell.
  columnsFor(selection, whole) {
    const { type } = selection;
    const amount = (field) => ({
      order: (entry) => entry[field],
      cell: (entry) => this.amountCell(entry[field], whole, type),
    });
    const change = (field, otherField) => {
      const sides = (entry) => sidesOf({ total: entry[field], other: entry[otherField] }, type);
      return {
        order: (entry) => Math.abs(entry[field] - entry[otherField]),
        cell: (entry) => this.changeCell(...sides(entry), selection),
      };
    };
    return [
      { id: "name", title: "Function", order: (entry) => entry.key.name, cell: (entry) => this.nameCell(entry.key) },
      { id: "self", title: "Self", ...amount("self") },
      type.compares && { id: "change", title: "Change", ...change("self", "otherSelf") },
      { id: "total", title: "Total", ...amount("total") },
      type.compares && { id: "total-change", title: "Change", ...change("total", "other") },
    ].filter(Boolean);
  },

  nameCell(frame) {
    const key = keyOf(frame);
    const open = () => navigate({ function: state.function === key ? "" : key });
    const file = frame.kind === "kernel" ? "[kernel]" : baseName(frame.file);
    const name = button("name", open, element("span", frame.name), element("small", frame.name.startsWith(`${file}+`) ? "" : file));
    name.title = [frame.name, frame.file].join("\n").trim();
    return element("td", name);
  },

  amountCell(value, whole, type) {
    const cell = styled("amount", "td", element("span", formatValue(value, type.unit)),
      element("small", value ? formatShare(value, whole) : ""));
    cell.style.setProperty("--share", `${whole ? 100 * value / whole : 0}%`);
    return cell;
  },

  // A change that noise explains gets no colour.
  changeCell(before, after, selection) {
    const { type } = selection;
    const noise = selection.noiseOf(before, after);
    const isSame = Math.abs(after - before) <= 1e-9 * after;
    const cell = styled(isSame || Math.abs(after - before) <= noise ? "change same" : `change ${after > before ? "more" : "less"}`, "td",
      isSame ? "0" : formatDelta(before, after, type.unit));
    cell.title = `Base ${formatValue(before, type.unit)}, change ${formatChange(before, after, type.unit)}`
      + (noise ? `, noise ±${formatValue(noise, type.unit)}` : "");
    return cell;
  },

  // A sort is a column's id, with "-" before it for the reverse of its usual order.
  headOf(columns, sort) {
    return element("tr", ...columns.map(({ id, title }) => {
      const choose = () => navigate({ sort: sort === id ? `-${id}` : id });
      const cell = styled(id.replace("total-", ""), "th", button("", choose, title));
      if (sort === id || sort === `-${id}`) {
        cell.setAttribute("aria-sort", (sort === id) === (id === "name") ? "ascending" : "descending");
      }
      return cell;
    }));
  },

  draw: memo((selection, focus, matches, chosenSort, byLeaf, openKey, limit) => {
    const rows = chart.tree.rowsOf(focus);
    const all = table.functionsFor(rows, byLeaf);
    const columns = table.columnsFor(selection, focus.total);
    const isKnown = columns.some(({ id }) => id === chosenSort.replace(/^-/, ""));
    const sort = isKnown ? chosenSort : columns[selection.type.compares ? 2 : 1].id;
    const { id, order } = columns.find((column) => column.id === sort.replace(/^-/, ""));
    const direction = (sort === id) === (id === "name") ? 1 : -1;
    // A frame that every stack shares, such as _start, explains nothing.
    const entries = all.filter((entry) => (matches ? matches.frames.has(entry.key) : !entry.isShared))
      .sort((a, b) => direction * ((order(a) > order(b)) - (order(a) < order(b))));
    const hadFocus = byId("table").contains(document.activeElement) && document.activeElement;
    const headAt = hadFocus ? [...byId("table-head").querySelectorAll("button")].indexOf(hadFocus) : -1;
    byId("table-head").replaceChildren(table.headOf(columns, sort));
    byId("table-body").replaceChildren(...entries.slice(0, limit).map((entry) => (
      styled(keyOf(entry.key) === openKey ? "open" : "", "tr", ...columns.map(({ cell }) => cell(entry))))));
    byId("more-rows").hidden = entries.length <= limit;
    byId("more-rows").textContent = `Show more of the ${entries.length.toLocaleString("en-US")} functions`;
    byId("table-scope").textContent = graph.isZoomed() ? `In ${focus.frame.name.replace(/^all in /, "")}` : "Functions";
    table.drawOpen(selection, rows, all.find((entry) => openKey && keyOf(entry.key) === openKey), byLeaf);
    // The element that had the keyboard's focus is gone.
    const heir = headAt < 0 ? byId("table-body").querySelector(".open button") : byId("table-head").querySelectorAll("button")[headAt];
    if (hadFocus && !hadFocus.isConnected) heir?.focus();
  }),

  drawOpen(selection, rows, open, byLeaf) {
    byId("open").hidden = !open;
    if (!open) return;
    const { type } = selection;
    const frame = open.key;
    const { callers, callees, lines } = neighboursOf(rows, frame, byLeaf);
    const lineCell = (line) => element("td", styled("name", "div", element("span", `${baseName(frame.source)}:${line}`)));
    const fill = (id, entries, nameCell, none) => {
      const shown = entries.slice(0, NEIGHBOURS_MAX).map((entry) => element("tr", nameCell(entry.key),
        this.amountCell(entry.total, open.total, type),
        ...(type.compares ? [this.changeCell(...sidesOf(entry, type), selection)] : [])));
      const note = entries.length ? entries.length > shown.length && `and ${entries.length - shown.length} more` : none;
      byId(id).replaceChildren(...shown, ...(note ? [element("tr", styled("note", "td", note))] : []));
    };
    byId("open-name").textContent = byId("open-name").title = frame.name;
    byId("open-source").textContent = frame.source || frame.file;
    fill("callers", callers, (caller) => this.nameCell(caller), "None");
    fill("callees", callees, (callee) => this.nameCell(callee), "None");
    fill("lines", lines, lineCell, "The profile has no lines for this function");
  },

  // What the graph highlights when there is no search.
  openMatches: memo((selection, key) => {
    const frames = key ? selection.frames.filter((frame) => keyOf(frame) === key) : [];
    return frames.length ? new Matches(frames) : null;
  }),

  listen() {
    on("attribution", "change", ({ target }) => navigate({ leaf: target.value && "1" }));
    on("close-open", "click", () => navigate({ function: "" }));
    on("more-rows", "click", () => {
      this.limit *= 4;
      update();
    });
  },
};
