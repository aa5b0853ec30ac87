// SPDX-License-Identifier: Apache-2.0
// The page: its header, controls, tooltip and keys. Names reach it only as text, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const profile = new Profile(data);
const chart = new Chart(byId("scroller"), byId("extent"), byId("chart"));
const types = typesOf(data);
const state = { type: types[data.type], inverted: false, regex: false, zooms: [] };

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

function describe(value) {
  return `${formatValue(value, state.type.unit)} (${formatShare(value, chart.tree.root.total)})`;
}

function formatTime(ns) {
  return `${new Date(ns / 1e6).toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

function fillHeader() {
  document.title = byId("title").textContent = data.title || "Flame graph";
  byId("duration").textContent = formatValue(data.duration, "nanoseconds");
  byId("duration").parentNode.hidden = !data.duration;
  byId("start").textContent = formatTime(data.start);
  byId("start").parentNode.hidden = !data.start;
  for (const comment of data.comments) byId("comments").append(element("li", comment));
  for (const type of types) byId("type").append(element("option", type.name));
  byId("type").selectedIndex = data.type;
  byId("type").hidden = types.length < 2;
  for (const kind of state.type.other ? CHANGES : KINDS) {
    const swatch = element("i");
    swatch.style.background = `hsl(var(--${kind}))`;
    byId("legend").append(element("li", swatch, kind));
  }
}

function describeChange(box) {
  const [before, after] = sidesOf(box, state.type);
  const sign = after < before ? "−" : "+";
  const change = Math.abs(after - before);
  const share = before ? sign + formatShare(change, before) : "new";
  return `${sign}${formatValue(change, state.type.unit)} (${share})`;
}

function tooltipRows(box) {
  const { frame } = box;
  const zoomed = chart.focus.parent && box.depth > chart.focus.depth;
  return [
    ["Total", describe(box.total)],
    [state.type.isBase ? "After" : "Base", state.type.other && formatValue(box.other, state.type.unit)],
    ["Change", state.type.other && describeChange(box)],
    // Below the first row of the inverted view, a box's weight is that of a callee.
    ["Self", box.parent && (!state.inverted || box.depth === 1) && describe(box.self)],
    ["Of zoom", zoomed && formatShare(box.total, chart.focus.total)],
    ["Kind", box.parent && frame.kind + (box.inlined ? ", inlined" : "")],
    ["File", frame.file],
    ["Source", frame.source],
  ].filter(([, value]) => value);
}

function showTooltip(box, x, y) {
  const tooltip = byId("tooltip");
  const rows = tooltipRows(box).flatMap(([key, text]) => [element("dt", key), element("dd", text)]);
  tooltip.replaceChildren(element("strong", box.frame.name), element("dl", ...rows));
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const top = y + 18 + height < innerHeight ? y + 18 : y - 14 - height;
  tooltip.style.left = `${Math.max(Math.min(x + 12, innerWidth - width - 8), 0)}px`;
  tooltip.style.top = `${Math.max(top, 0)}px`;
}

function mark(box) {
  const shown = box || (chart.focus.parent && chart.focus);
  byId("status").textContent = shown ? `${describe(shown.total)} ${shown.frame.name}` : "";
  byId("tooltip").hidden = true;
  chart.canvas.style.cursor = box ? "pointer" : "";
  if (chart.marked === box) return;
  chart.marked = box;
  chart.draw();
}

function setFocus(tree, box) {
  chart.marked = null;
  chart.show(tree, box);
  chart.reveal(box);
  mark(null);
  byId("back").disabled = !state.zooms.length;
  byId("reset").disabled = !box.parent;
}

function zoom(box) {
  if (!box || box === chart.focus) return;
  state.zooms.push(chart.focus);
  setFocus(chart.tree, box);
}

function back() {
  if (state.zooms.length) setFocus(chart.tree, state.zooms.pop());
}

function reset() {
  zoom(chart.tree.root);
}

// A query in lower case matches either case. Throws if a regular expression is malformed.
function findFrames(query) {
  const source = state.regex ? query : query.replace(/[^\w\s]/g, "\\$&");
  const pattern = new RegExp(source, query === query.toLowerCase() ? "i" : "");
  return new Set(profile.frames.filter((frame) => pattern.test(frame.name)));
}

function search() {
  const query = byId("search").value;
  let message = "";
  chart.matches = null;
  try {
    if (query) chart.matches = findFrames(query);
  } catch {
    message = "Not a valid regular expression";
  }
  if (chart.matches) {
    const weight = profile.weightUnder(chart.matches, state.type.self);
    message = weight ? `Matched ${describe(weight)}` : "No match";
  }
  byId("matched").textContent = message;
  byId("regex").setAttribute("aria-pressed", state.regex);
  chart.draw();
}

// Returns the box of @tree with the same callers as @box, or the nearest one above it.
function counterpart(tree, box) {
  const path = [];
  for (let step = box; step.parent; step = step.parent) path.push(step);
  let found = tree.root;
  for (const step of path.reverse()) {
    const same = tree.children(found).filter((child) => child.frame === step.frame);
    if (!same.length) break;
    found = same.find((child) => child.inlined === step.inlined) || same[0];
  }
  return found;
}

function rebuild(keepZoom) {
  const tree = new (state.inverted ? InvertedTree : TopDownTree)(profile, state.type);
  const { total } = tree.root;
  chart.type = state.type;
  byId("total-name").textContent = state.type.name;
  byId("total").textContent = formatValue(total, state.type.unit);
  byId("total").dataset.value = total;
  byId("change").parentNode.hidden = !state.type.other;
  byId("change").textContent = describeChange(tree.root);
  byId("empty").hidden = total > 0;
  byId("extent").hidden = !total;
  byId("top-down").setAttribute("aria-pressed", !state.inverted);
  byId("inverted").setAttribute("aria-pressed", state.inverted);
  state.zooms = [];
  setFocus(tree, keepZoom ? counterpart(tree, chart.focus) : tree.root);
  search();
}

function invert(inverted) {
  if (state.inverted === inverted) return;
  state.inverted = inverted;
  rebuild(false);
}

function setTheme(dark) {
  document.documentElement.classList.toggle("dark", dark);
  chart.readColours();
  if (chart.tree) chart.draw();
}

function toggleTheme() {
  setTheme(!document.documentElement.classList.contains("dark"));
}

function markByKey(box) {
  if (!box.total) return;
  chart.reveal(box);
  mark(box);
  const { x, y, width } = chart.place(box);
  const canvas = chart.canvas.getBoundingClientRect();
  showTooltip(box, canvas.left + x + Math.min(width / 2, 80), canvas.top + y + ROW_HEIGHT / 2);
}

// The first arrow key lands on the focus; later ones go where @next says, if there is a box.
function move(next) {
  const from = chart.marked;
  chart.canvas.focus({ preventScroll: true });
  markByKey(from ? next(from) || from : chart.focus);
}

function beside(box, step) {
  const row = chart.rows[box.depth];
  return row[row.indexOf(box) + step];
}

function below(box) {
  return (chart.rows[box.depth + 1] || []).find((child) => child.parent === box);
}

function zoomToMark() {
  const box = chart.marked;
  zoom(box);
  if (box) markByKey(box);
}

function clearSearch() {
  byId("search").value = "";
  search();
}

const KEYS = new Map([
  ["ArrowUp", () => move((box) => box.parent)],
  ["ArrowDown", () => move(below)],
  ["ArrowLeft", () => move((box) => beside(box, -1))],
  ["ArrowRight", () => move((box) => beside(box, 1))],
  ["Enter", zoomToMark],
  ["Backspace", back],
  ["Escape", () => (chart.focus.parent ? reset() : clearSearch())],
  ["/", () => { byId("search").focus(); byId("search").select(); }],
  ["i", () => invert(!state.inverted)],
  ["t", toggleTheme],
]);

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === byId("search")) {
    if (key === "Escape") clearSearch();
    if (key === "Escape" || key === "Enter") chart.canvas.focus({ preventScroll: true });
    return;
  }
  const controlTakesIt = target.tagName === "SELECT" ? /^(Arrow|Enter)/.test(key)
    : target.tagName === "BUTTON" && key === "Enter";
  if (controlTakesIt || !KEYS.has(key)) return;
  event.preventDefault();
  KEYS.get(key)();
}

function onPointerMove(event) {
  const box = chart.boxAt(event.offsetX, event.offsetY);
  mark(box);
  if (box) showTooltip(box, event.clientX, event.clientY);
}

function listen() {
  const on = (id, event, handler) => byId(id).addEventListener(event, handler);
  on("chart", "mousemove", onPointerMove);
  on("chart", "mouseleave", () => mark(null));
  on("chart", "click", (event) => zoom(chart.boxAt(event.offsetX, event.offsetY)));
  on("scroller", "scroll", () => chart.draw());
  on("scroller", "wheel", () => mark(null));
  on("top-down", "click", () => invert(false));
  on("inverted", "click", () => invert(true));
  on("back", "click", back);
  on("reset", "click", reset);
  on("theme", "click", toggleTheme);
  on("search", "input", search);
  on("regex", "click", () => {
    state.regex = !state.regex;
    search();
  });
  on("type", "change", () => {
    state.type = types[byId("type").selectedIndex];
    rebuild(true);
  });
  document.addEventListener("keydown", onKey);
  addEventListener("resize", () => {
    mark(null);
    chart.show(chart.tree, chart.focus);
  });
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
setTheme(prefersDark.matches);
fillHeader();
rebuild(false);
listen();
