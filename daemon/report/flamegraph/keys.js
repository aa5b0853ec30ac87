// SPDX-License-Identifier: Apache-2.0
// The keyboard's shortcuts.

const KEYS = new Map([
  ["ArrowUp", () => graph.move((box) => box.parent)],
  ["ArrowDown", () => graph.move(graph.below)],
  ["ArrowLeft", () => graph.move((box) => graph.beside(box, -1))],
  ["ArrowRight", () => graph.move((box) => graph.beside(box, 1))],
  ["Enter", () => graph.zoomToMark()],
  ["Backspace", () => graph.back()],
  ["Escape", () => (state.zoom ? graph.go("") : navigate({ search: "", function: "" }))],
  ["/", () => search.focus()],
  ["n", () => search.step(1)],
  ["N", () => search.step(-1)],
  ["i", () => graph.invert(!chart.tree.inverted)],
  ["t", () => toggleTheme()],
]);

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || !chart.focus || !KEYS.has(key)) return;
  const controlTakesIt = target.tagName === "INPUT"
    || (target.tagName === "SELECT" && key !== "/" && key !== "Escape")
    || (target.tagName === "BUTTON" && key === "Enter")
    || (key.startsWith("Arrow") && (target.closest("#table") || byId("panes").className === "table"));
  if (controlTakesIt) return;
  event.preventDefault();
  KEYS.get(key)();
}
