// SPDX-License-Identifier: Apache-2.0
// Values and times as people read and type them. A time is in seconds since the epoch.

// pprof's name, the symbol and the size of each unit.
const UNIT_FAMILIES = [
  [["nanoseconds", "ns", 1], ["microseconds", "µs", 1e3], ["milliseconds", "ms", 1e6],
    ["seconds", "s", 1e9]],
  [["bytes", "B", 1], ["kilobytes", "KiB", 2 ** 10], ["megabytes", "MiB", 2 ** 20],
    ["gigabytes", "GiB", 2 ** 30]],
];

function formatValue(value, unit) {
  if (!value) return "0";
  for (const family of UNIT_FAMILIES) {
    const given = family.find(([name]) => name === unit);
    if (!given) continue;
    const amount = value * given[2];
    const [, symbol, size] = family.filter((entry) => entry[2] <= amount).pop() || family[0];
    if (amount / size >= 1024) return `${Math.round(amount / size).toLocaleString("en-US")} ${symbol}`;
    return `${(amount / size).toFixed(size > 1 ? 2 : 0)} ${symbol}`;
  }
  const number = value.toLocaleString("en-US", { maximumFractionDigits: value < 10 ? 1 : 0 });
  return `${number} ${unit === "count" ? "" : unit}`.trim();
}

function formatShare(part, whole) {
  const percent = whole ? 100 * part / whole : 0;
  return `${percent && percent < 0.1 ? percent.toPrecision(1) : percent.toFixed(1)}%`;
}

function formatDelta(before, after, unit) {
  return (after < before ? "−" : "+") + formatValue(Math.abs(after - before), unit);
}

function formatChange(before, after, unit) {
  const share = (after < before ? "−" : "+") + formatShare(Math.abs(after - before), before);
  return `${formatDelta(before, after, unit)} (${before || !after ? share : "new"})`;
}

// Reads like "2 s" or "1 h 30 min".
function formatSeconds(seconds) {
  const parts = [];
  let left = Math.round(seconds);
  for (const [symbol, size] of [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]]) {
    if (left >= size) parts.push(`${Math.floor(left / size)} ${symbol}`);
    left %= size;
  }
  return parts.slice(0, 2).join(" ") || "0 s";
}

// The seconds by which the clock that the page shows is ahead of UTC.
function zoneOffset(time) {
  return state.utc ? 0 : -60 * new Date(time * 1000).getTimezoneOffset();
}

function zoneName(time) {
  const offset = zoneOffset(time);
  const hours = new Date(Math.abs(offset) * 1000).toISOString().slice(11, 16);
  return offset ? `UTC${offset < 0 ? "−" : "+"}${hours}` : "UTC";
}

// Reads like "2026-03-01 14:03:07".
function formatTime(time) {
  return new Date((time + zoneOffset(time)) * 1000).toISOString().slice(0, 19).replace("T", " ");
}

const formatClock = (time) => formatTime(time).slice(11);

// Takes what formatTime() gives. The seconds may be left out, and so may the date, which is then
// that of @near. Returns NaN for anything else.
function parseTime(text, near) {
  const parts = /^(?:(\d{4}-\d\d-\d\d)[ T]+)?(\d\d?):(\d\d)(:\d\d)?$/.exec(text.trim());
  if (!parts) return NaN;
  const [, date = formatTime(near).slice(0, 10), hours, minutes, seconds = ":00"] = parts;
  const zone = state.utc ? "Z" : "";
  return Date.parse(`${date}T${hours.padStart(2, "0")}:${minutes}${seconds}${zone}`) / 1000;
}
