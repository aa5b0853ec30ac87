// SPDX-License-Identifier: Apache-2.0
// All that the user has chosen. It lives in the address's fragment, so that a link, a reload and
// the browser's Back each give the same page. Each field is text, and "" is its default.

const STATE_FIELDS = [
  "profile", // the profile type, such as "block"
  "type", // the sample type
  "range", "base", "window", // "START-END": what is shown, compared with, and on the timeline
  "labels", // KEY=VALUE, one a line
  "pids", "threads", // how processes are told apart
  "view", // "inverted"
  "zoom", // see tree.js
  "search", "regex",
  "panes", // "graph", "table" or "both"
  "sort", "leaf", "function", // the table's order, attribution and open row
  "theme", "utc",
];

const state = {};

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const field of STATE_FIELDS) state[field] = given.get(field) || "";
}

function currentAddress() {
  const chosen = STATE_FIELDS.filter((field) => state[field]).map((field) => [field, state[field]]);
  return `${location.href.split("#")[0]}#${new URLSearchParams(chosen)}`;
}

// With @replace, the change is no step of its own in the browser's history.
function navigate(changes, { replace = false } = {}) {
  if (Object.keys(changes).every((field) => state[field] === changes[field])) return;
  Object.assign(state, changes);
  try {
    history.replaceState({ scroll: byId("scroller").scrollTop }, "");
    history[replace ? "replaceState" : "pushState"](null, "", currentAddress());
  } catch {
    // A sandboxed frame has no history, and Safari limits the rate. The page works without it.
  }
  update();
}

// Returns [start, end], or null.
function rangeOf(text) {
  const parts = /^(\d{1,10})-(\d{1,10})$/.exec(text);
  return parts && Number(parts[1]) < Number(parts[2]) ? parts.slice(1).map(Number) : null;
}

const rangeText = (range) => (range ? range.join("-") : "");
const chosenLabels = () => (state.labels ? state.labels.split("\n") : []);

function toggleLabel(label) {
  const others = chosenLabels().filter((chosen) => chosen !== label);
  navigate({ labels: (chosenLabels().includes(label) ? others : [...others, label]).join("\n") });
}
