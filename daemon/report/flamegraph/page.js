// SPDX-License-Identifier: Apache-2.0
// The page as a whole. update() makes every part show the state, and is cheap if little changed.

const BOTH_PANES = matchMedia("(min-width: 1100px)");
const PREFERS_DARK = matchMedia("(prefers-color-scheme: dark)");

const embedded = JSON.parse(byId("data").textContent);
const source = embedded ? new FileSource(embedded) : new ServerSource();

// A choice that the command line made is the default, and "0" in the address turns it off.
const isChosen = (field) => (state[field] ? state[field] !== "0" : Boolean(embedded?.[field]));

function setChosen(field, chosen) {
  const text = chosen ? "1" : "0";
  navigate({ [field]: chosen === Boolean(embedded?.[field]) ? "" : text });
}

function chosenType(data, compares) {
  const types = typesOf(data, compares);
  const named = (name) => types.find((type) => type.name === name);
  return named(state.type) || named(state.type.replace(/ \(base\)$/, "")) || types[data.type];
}

const isDark = () => (state.theme ? state.theme === "dark" : PREFERS_DARK.matches);
const toggleTheme = () => navigate({ theme: isDark() ? "light" : "dark" }, { replace: true });

const showTheme = memo((dark) => {
  document.documentElement.classList.toggle("dark", dark);
  chart.readColours();
  chart.draw();
});

const selectionFor = memo(({ main, base, isEstimate }, _type, _labels, pids, threads) => {
  const { data } = main.profile;
  const type = chosenType(data, Boolean(base || data.samples.base));
  return new Selection(main, base, type, { labels: chosenLabels(), pids, threads, isEstimate });
});

function showFigure(id, text) {
  byId(id).textContent = text || "";
  byId(id).parentNode.hidden = !text;
}

function showHeader(selection) {
  const { main, base, type, total } = selection;
  const { data } = main.profile;
  const start = main.range ? main.range[0] : Math.floor(data.start / 1e9);
  const seconds = main.profile.recorded(main.range);
  byId("total-name").textContent = type.name;
  showFigure("total", (selection.isEstimate ? "≈ " : "") + formatValue(total, type.unit));
  byId("total").dataset.value = Math.round(total);
  showFigure("change", type.compares && selection.describeChange(selection));
  showFigure("duration", seconds && (seconds < 120 ? formatValue(seconds * 1e9, "nanoseconds") : formatSeconds(seconds)));
  showFigure("start", start && `${formatTime(start)} ${zoneName(start)}`);
  fillMenu("type", typesOf(data, type.compares).map(({ name }) => name), type.name);
  showNotes(selection, base && !type.gauge && `compared as rates: the base is scaled by ${Number(selection.scale.toPrecision(4))}`);
}

const showNotes = memo(({ main, base, type }, comparison) => {
  const notes = [comparison, ...main.profile.data.comments];
  if (base && base.profile !== main.profile) {
    notes.push(...base.profile.data.comments.filter((note) => note.startsWith("note: ")).map((note) => `base: ${note}`));
  }
  byId("comments").replaceChildren(...notes.filter(Boolean).map((note) => element("li", note)));
  byId("legend").replaceChildren(...(type.compares ? CHANGES : KINDS).map((kind) => (
    element("li", swatch(`hsl(var(--${kind}))`), kind))));
});

function showControls() {
  const known = ["graph", "table"].includes(state.panes);
  const panes = known ? state.panes : (BOTH_PANES.matches && "both") || "graph";
  byId("panes").className = panes;
  for (const name of ["graph", "table", "both"]) setPressed(`show-${name}`, panes === name);
  byId("pids").value = ["merged", "split"].includes(state.pids) ? state.pids : "";
  setPressed("threads", isChosen("threads"));
}

function showProgress(id, text, done, all) {
  byId(id).hidden = !text;
  byId(id).firstElementChild.textContent = text || "";
  if (all) byId(id).lastElementChild.value = done / all;
  else byId(id).lastElementChild.removeAttribute("value");
}

function showWaits(sides) {
  const isBusy = (!sides || Boolean(sides.isEstimate)) && !source.problem;
  const count = (done, all) => `${done.toLocaleString("en-US")} of ${all.toLocaleString("en-US")} files`;
  const { done, files } = source.progress || {};
  const { read, left } = plot.table || {};
  byId("problem").textContent = source.problem || "";
  byId("panes").setAttribute("aria-busy", isBusy);
  byId("panes").toggleAttribute("inert", !sides);
  showProgress("reading", isBusy && `${sides ? "This is an estimate. " : ""}Reading ${files ? count(done, files) : "profiles"}`, done, files);
  showProgress("first-pass", left && !source.problem && `Read ${count(read, read + left)}`, read, read + left);
}

function update() {
  showTheme(isDark());
  showControls();
  const found = source.history();
  const kind = found && (found.kinds.find(({ name }) => name === state.profile) || found.kinds[0]);
  // A long history opens at its last minutes.
  if (kind?.recent && !rangeOf(state.range)) {
    navigate({ range: rangeText([kind.recent, kind.end]) }, { replace: true });
    return;
  }
  if (kind) {
    document.title = byId("title").textContent = found.title || "Flame graph";
    fillMenu("profile", found.kinds.map(({ name }) => name), kind.name, " profile");
    timeline.update(kind);
  }
  const sides = kind && source.sides(kind);
  showWaits(sides);
  if (!sides) return;
  const selection = selectionFor(sides, state.type, state.labels, state.pids, isChosen("threads"));
  showHeader(selection);
  labels.update(selection);
  graph.update(selection);
  search.update(selection);
  table.update(selection);
  showMatches(search.matches || table.openMatches(selection, state.function));
  search.reveal(search.matches);
}

const showMatches = memo((matches) => {
  chart.matches = matches;
  chart.draw();
});

// The browser's history has moved, or the address was edited.
function onAddress() {
  readAddress();
  graph.scroll = history.state?.scroll;
  update();
}

function listen() {
  for (const part of [graph, search, table, labels, timeline]) part.listen();
  for (const name of ["graph", "table", "both"]) on(`show-${name}`, "click", () => navigate({ panes: name }));
  on("profile", "change", ({ target }) => navigate({ profile: target.value, type: "" }));
  on("type", "change", ({ target }) => navigate({ type: target.value }));
  on("pids", "change", ({ target }) => navigate({ pids: target.value }));
  on("threads", "click", () => setChosen("threads", !isChosen("threads")));
  on("theme", "click", toggleTheme);
  on("more", "click", () => setPressed("more", byId("controls").classList.toggle("open")));
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", onAddress);
  // The browser restores the values of form fields after the script has run.
  addEventListener("pageshow", () => setTimeout(update));
  addEventListener("resize", update);
  PREFERS_DARK.addEventListener("change", update);
}

listen();
onAddress();
