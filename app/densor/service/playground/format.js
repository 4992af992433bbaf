// How values and figures read on the page.

const MOST_LISTED = 10;

const formatter = (settings) => new Intl.NumberFormat("en", settings).format;

export const count = formatter({});
export const figure = formatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function listed(items) {
  const more = items.length - MOST_LISTED;
  return items.slice(0, MOST_LISTED).join(", ") + (more > 0 ? ` and ${count(more)} more` : "");
}

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

export function cell(value) {
  if (value === null) return "(empty)";
  const isLongDecimal = typeof value === "number" && !Number.isInteger(value);
  return String(isLongDecimal ? Number(value.toPrecision(10)) : value);
}

/** A number with just the digits that tell it from one `resolution` away. */
export function rounded(value, resolution) {
  const magnitude = (number) => Math.floor(Math.log10(Math.abs(number)) + 1e-9);
  if (Math.abs(value) < resolution / 2 || value === 0) return "0";
  const notation = magnitude(value) < -6 || magnitude(value) > 11 ? "scientific" : "standard";
  const last = notation === "standard" ? Math.min(magnitude(resolution), 0) : magnitude(resolution);
  const maximumSignificantDigits = Math.min(Math.max(magnitude(value) - last + 1, 1), 16);
  return formatter({ notation, maximumSignificantDigits, useGrouping: "min2" })(value).replace("E", "e");
}
