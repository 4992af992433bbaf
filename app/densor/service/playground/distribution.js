// One column's distribution given the rest of the record, with the record's value marked.

import { bar, el, quiet } from "./dom.js";
import { cell, figure, percent } from "./format.js";
import { LEVELS, histogram } from "./histogram.js";
import { Panel } from "./panel.js";
import { barChart } from "./plot.js";
import { scaleOf } from "./scale.js";

const SHOWN_LABELS = 10;

const panel = new Panel("#distribution");

export function showDistribution(request, column, record, value) {
  const quantiles = column.labels ? undefined : LEVELS;
  const json = { ...request, records: [record], targets: [column.name], quantiles };
  panel.show({ path: "conditional", json }, (answer) => {
    const distribution = answer.results[0].targets[column.name];
    return [
      ...(distribution.probabilities
        ? labelChart(distribution, value)
        : numberChart(distribution, value, column)),
      !answer.exact &&
        quiet(`An estimate, from an effective sample of ${figure(answer.effective_sample_size)}.`),
    ];
  });
}

function labelChart(distribution, value) {
  const own = typeof value === "boolean" ? String(value) : value;
  const isOwn = ([label]) => (typeof value === "number" ? parseFloat(label) === value : label === own);
  const labels = [...Object.entries(distribution.probabilities), [null, distribution.null]];
  labels.sort((a, b) => b[1] - a[1]);
  const isShown = (entry, rank) =>
    isOwn(entry) || (rank < SHOWN_LABELS && (entry[0] !== null || entry[1] >= 0.001));
  const rest = labels.filter((entry, rank) => entry[0] !== null && !isShown(entry, rank));
  const rows = labels.filter(isShown).map((entry) => labelRow(entry, isOwn(entry)));
  const restShare = rest.reduce((sum, [, share]) => sum + share, 0);
  return [
    el("ol", { className: "rows labels" }, rows),
    rest.length > 0 && quiet(`${rest.length} more values share ${percent(restShare)}.`),
  ];
}

function labelRow([label, share], isOwn) {
  const name = el("span", {}, cell(label), isOwn && el("span", { className: "own" }, "this record"));
  return el("li", {}, name, bar(share), el("span", { className: "quiet" }, percent(share)));
}

function numberChart(distribution, value, column) {
  const quantiles = LEVELS.map((level) => distribution.quantiles[level]);
  if (quantiles.includes(null)) return [quiet("This column is always empty.")];
  const scale = scaleOf(column, quantiles[0]);
  const points = quantiles.map(scale.place);
  const marker = markerOf(value, distribution.cdf, scale, points);
  const [near, far] = apart(quantiles, column, scale);
  const bins = histogram(points, scale.step, near.length ? near.map(scale.place) : points);
  const text = summary(distribution, scale, near.length ? far : []);
  return [barChart(bins, marker, scale.axis, text), el("p", {}, text)];
}

/** A value that stands for never, such as 9999-12-31, would squeeze all the others into one bar. */
function apart(quantiles, { min, max, point_masses = [] }, { place }) {
  const isFar = (value) =>
    point_masses.includes(value) && (place(value) < place(min) || place(value) > place(max));
  return [quantiles.filter((value) => !isFar(value)), quantiles.filter(isFar)];
}

/** The service reads spellings that this page cannot, such as 1.234,5. Those are placed by their CDF. */
function markerOf(value, cdf, scale, points) {
  if (typeof cdf !== "number") return undefined;
  const byRank = [-Infinity, ...points, Infinity][Math.round(cdf / LEVELS[0])];
  const text = scale.reads(value) && scale.axis.zone ? scale.text(value) : cell(value);
  return { x: scale.reads(value) ? scale.place(value) : byRank, text: `this record: ${text}` };
}

function summary({ quantiles, cdf, null: empty }, scale, far) {
  const spread = scale.place(quantiles[0.95]) - scale.place(quantiles[0.05]);
  const [low, median, high] = [0.05, 0.5, 0.95].map((level) => scale.text(quantiles[level], spread));
  return [
    low === high
      ? `It is ${median} in at least 90% of cases.`
      : `Median ${median}; 90% lie from ${low} to ${high}.`,
    typeof cdf === "number" ? `At or below this record: ${percent(cdf)}.` : "",
    far.length
      ? `Off the plot: ${percent(far.length * LEVELS[0])} at ${[...new Set(far)].join(" or ")}.`
      : "",
    empty >= 0.001 ? `The cell is empty in ${percent(empty)} of cases.` : "",
  ].join(" ");
}
