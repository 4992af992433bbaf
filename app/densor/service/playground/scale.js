// Where a column's values lie along a plot, and how they read. Dates and times lie in seconds.

import { cell, rounded } from "./format.js";

const DAY = 86400;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const CLOCK = /^\d\d:\d\d(:[\d.]+)?$/;
const LOCAL = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?)?$/;
const ZONED = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:\d\d)$/;
const CHARACTER_PIXELS = 8;

// uPlot's tick formats: from so many seconds a tick, the text, then what a new year, month or day adds.
const DATE = "\n{YYYY}-{MM}-{DD}";
const CALENDAR_TICKS = [
  [DAY, DATE.trim(), null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATE, null, DATE, null, null, null, 1],
  [1, "{HH}:{mm}:{ss}", DATE, null, DATE, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}.{fff}", DATE, null, DATE, null, null, null, 1],
];

/**
 * `reads(value)` says whether `place(value)` can. `text(value, spread)` shows one of some values that lie so
 * far apart. `axis` holds uPlot's settings, and a `zone` for times. The service wrote `example`.
 */
export function scaleOf(column, example = column.min) {
  const { step, zone, epoch, digits } = column;
  const scale = (pattern, place, axis, text = cell) => {
    return { reads: (value) => pattern.test(value), place, text, step, axis };
  };
  const calendar = { zone: zone ?? "UTC", values: CALENDAR_TICKS };
  if (CLOCK.test(example))
    return scale(CLOCK, (time) => local(`1970-01-01T${time}`), { zone: "UTC", values: "{HH}:{mm}" });
  if (ZONED.test(example)) return scale(ZONED, instant, calendar);
  if (!NUMBER.test(example)) return scale(LOCAL, local, { ...calendar, zone: "UTC" });
  if (!epoch && !digits) return scale(NUMBER, Number, numberAxis(step), numberText(step));
  const place = epoch ? (value) => value / epoch : fromDigits(column);
  const axis = epoch ? calendar : { ...calendar, zone: "UTC" };
  return scale(NUMBER, place, axis, (value) => timeText(place(value), step, axis.zone) ?? cell(value));
}

/** The trained range in words, if the column has one. */
export function rangeOf(column) {
  if ((column.min ?? null) === null) return undefined;
  const { text, place } = scaleOf(column);
  const spread = place(column.max) - place(column.min);
  const short = (value) =>
    text(value, spread).replace(/^(\d{4}-\d\d-\d\d)[T ].*/, spread > 3 * DAY ? "$1" : "$&");
  return `${short(column.min)} to ${short(column.max)}`;
}

/** Its resolution is the column's step, or what it takes to tell the values apart. */
const numberText = (step) => (value, spread) =>
  typeof value === "number" && (step || spread) ? rounded(value, step || spread / 1000) : cell(value);

function numberAxis(step) {
  const longest = (low, high) =>
    Math.max(...[low, high].map((end) => rounded(end, (high - low) / 10).length));
  return {
    incrs(_chart, _axis, low, high) {
      const power = Math.max(Math.floor(Math.log10(high - low)) - 1, step >= 1 ? 0 : -Infinity);
      // uPlot takes only the exact decimals, which a product of floats would miss.
      return [1, 2, 5, 10, 20, 50, 100].map((factor) => Number(`${factor}e${power}`));
    },
    space: (_chart, _axis, low, high) => 40 + CHARACTER_PIXELS * longest(low, high),
    values: (_chart, ticks, _axis, _space, increment) => ticks.map((tick) => rounded(tick, increment)),
  };
}

const instant = (text) => Date.parse(text.replace(" ", "T")) / 1000;

/** A time without a zone is drawn as written, whatever the browser's zone. */
const local = (text) => instant(text.includes(":") ? `${text}Z` : text);

/** For dates written as digits alone, in a format such as %Y%m%d. A number has lost any leading zero. */
function fromDigits({ digits }) {
  const fields = digits.match(/[a-z]/gi).map((name) => [name, name === "Y" ? 4 : 2]);
  return (value) => {
    const parts = { m: 1, d: 1, H: 0, M: 0, S: 0 };
    let rest = Number(value);
    for (const [name, width] of fields.toReversed()) {
      [parts[name], rest] = [rest % 10 ** width, Math.floor(rest / 10 ** width)];
    }
    const year = parts.Y ?? parts.y + (parts.y < 69 ? 2000 : 1900);
    return Date.UTC(year, parts.m - 1, parts.d, parts.H, parts.M, parts.S) / 1000;
  };
}

function timeText(seconds, step, timeZone) {
  const moment = new Date(1000 * seconds);
  if (Number.isNaN(moment.getTime())) return undefined;
  const text = moment.toLocaleString("sv", { timeZone }); // Swedish writes times as ISO 8601 does.
  return step >= DAY ? text.split(" ")[0] : text;
}
