// SPDX-License-Identifier: Apache-2.0
// Helpers for every part of the page. Names reach the document only as text, never as markup.

const byId = (id) => document.getElementById(id);
const on = (id, event, handler) => byId(id).addEventListener(event, handler);
const clamp = (value, low, high) => Math.max(Math.min(value, high), low);
const sumOf = (items, weigh) => items.reduce((sum, item) => sum + weigh(item), 0);

function element(tag, ...content) {
  const made = document.createElement(tag);
  made.append(...content);
  return made;
}

function styled(className, tag, ...content) {
  return Object.assign(element(tag, ...content), { className });
}

function button(className, action, ...content) {
  const made = styled(className, "button", ...content);
  made.addEventListener("click", action);
  return made;
}

function swatch(colour) {
  const made = styled("swatch", "i");
  made.style.background = colour;
  return made;
}

function setPressed(id, pressed) {
  byId(id).setAttribute("aria-pressed", Boolean(pressed));
}

function fillMenu(id, names, chosen, suffix = "") {
  const menu = byId(id);
  if (names.join("\n") !== [...menu.options].map((option) => option.value).join("\n")) {
    menu.replaceChildren(...names.map((name) => new Option(name + suffix, name)));
  }
  menu.value = chosen;
  menu.hidden = names.length < 2;
}

function cssValue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// Sizes and clears a canvas, and returns a context that draws in CSS pixels.
function fitCanvas(canvas, width, height) {
  const context = canvas.getContext("2d");
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11.5px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}

const snapToPixel = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;

// Returns a function that calls @make again only when an argument has changed.
function memo(make) {
  let last = null;
  let result;
  return (...given) => {
    if (!last || given.some((argument, i) => argument !== last[i])) {
      result = make(...given);
      last = given;
    }
    return result;
  };
}

function entryOf(map, key, make) {
  let entry = map.get(key);
  if (entry === undefined) map.set(key, entry = make());
  return entry;
}

// Returns a signed 32-bit number.
function hashText(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) {
    hash = Math.imul(hash ^ text.charCodeAt(i), 0x9e3779b1);
    hash ^= hash >>> 15;
  }
  return hash;
}
