// How values and figures read on the page.

const formatter = (settings) => new Intl.NumberFormat("en", settings).format;

export const count = formatter({});
export const figure = formatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 0,
  roundingPriority: "morePrecision",
});

export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

export function cell(value) {
  if (value === null) return "(empty)";
  const isLongDecimal = typeof value === "number" && !Number.isInteger(value);
  return String(isLongDecimal ? Number(value.toPrecision(10)) : value);
}
