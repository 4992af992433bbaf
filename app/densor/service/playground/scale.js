// Where a column's values lie along a plot. Dates and times lie in seconds.

const DAY = 86400;
const NUMBER = /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i;
const CLOCK = /^\d\d:\d\d(:[\d.]+)?$/;
const LOCAL = /^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?)?$/;
const ZONED = /^\d{4}-\d\d-\d\d[T ][\d:.]+(Z|[+-]\d\d:\d\d)$/;

// uPlot's tick formats: from so many seconds a tick, the text, then what a new year, month or day adds.
const DATE = "\n{YYYY}-{MM}-{DD}";
const CALENDAR_TICKS = [
  [DAY, DATE.trim(), null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATE, null, DATE, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", DATE, null, DATE, null, null, null, 1],
];

/** `example` is one of the column's values as the service writes them. */
export function scaleOf({ step, zone }, example) {
  const scale = (pattern, place, axis) => ({ reads: (value) => pattern.test(value), place, step, axis });
  if (NUMBER.test(example)) return scale(NUMBER, Number, step >= 1 ? { incrs: wholeIncrements } : {});
  if (CLOCK.test(example))
    return scale(CLOCK, (time) => local(`1970-01-01T${time}`), { zone: "UTC", values: "{HH}:{mm}" });
  if (ZONED.test(example)) return scale(ZONED, instant, { zone: zone ?? "UTC", values: CALENDAR_TICKS });
  return scale(LOCAL, local, { zone: "UTC", values: CALENDAR_TICKS });
}

function wholeIncrements(_chart, _axis, low, high) {
  const unit = 10 ** Math.max(Math.floor(Math.log10(high - low)) - 1, 0);
  return [1, 2, 5, 10, 20, 50, 100].map((factor) => factor * unit);
}

const instant = (text) => Date.parse(text.replace(" ", "T")) / 1000;

/** A time without a zone is drawn as written, whatever the browser's zone. */
const local = (text) => instant(text.includes(":") ? `${text}Z` : text);
