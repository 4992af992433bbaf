// One column's distribution given the rest of the record, with the record's value marked.

import { bar, el, quiet } from "./dom.js";
import { cell, figure, percent } from "./format.js";
import { LEVELS, histogram } from "./histogram.js";
import { Panel } from "./panel.js";
import { plot } from "./plot.js";

const SHOWN_LABELS = 10;
const CLOCK = /^\d\d:\d\d/;
const DAY = 86400;

const panel = new Panel("#distribution");

export function showDistribution(model, column, record, value) {
  const quantiles = column.labels ? undefined : LEVELS;
  const json = { model: model.reference, records: [record], targets: [column.name], quantiles };
  panel.show({ path: "conditional", json }, (answer) => {
    const distribution = answer.results[0].targets[column.name];
    return [
      ...(distribution.probabilities ? labelChart(distribution, value) : numberChart(distribution, value, column)),
      !answer.exact && quiet(`An estimate, from an effective sample of ${figure(answer.effective_sample_size)}.`),
    ];
  });
}

function labelChart(distribution, value) {
  const isOwn = ([label]) => value !== undefined && label === (value === null ? null : String(value));
  const labels = [...Object.entries(distribution.probabilities), [null, distribution.null]];
  labels.sort((a, b) => b[1] - a[1]);
  const isShown = (entry, rank) => isOwn(entry) || (rank < SHOWN_LABELS && (entry[0] !== null || entry[1] >= 0.001));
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
  const x = scale.place(value ?? NaN);
  const marker = Number.isFinite(x) ? { x, text: `this record: ${cell(value)}` } : undefined;
  const text = summary(distribution);
  return [plot(histogram(quantiles.map(scale.place), scale.step), marker, scale.axis, text), el("p", {}, text)];
}

function summary({ quantiles, cdf, null: empty }) {
  const [low, median, high] = [0.05, 0.5, 0.95].map((level) => cell(quantiles[level]));
  return [
    `Median ${median}; 90% of values lie from ${low} to ${high}.`,
    typeof cdf === "number" ? `${percent(cdf)} are at or below this record's.` : "",
    empty >= 0.001 ? `The cell is empty in ${percent(empty)} of cases.` : "",
  ].join(" ");
}

/** Where a column's values lie on the x axis. Dates and times lie in seconds. */
function scaleOf({ step }, example) {
  if (!Number.isNaN(Number(example))) {
    const incrs = step >= 1 ? { incrs: (_, __, low, high) => wholeIncrements(high - low) } : {};
    return { place: Number, step, axis: incrs };
  }
  if (!CLOCK.test(example)) return { place: instant, step: example.length > 10 ? 0 : DAY, axis: { time: true } };
  const clock = (seconds) => new Date(1000 * seconds).toISOString().slice(11, 16);
  const place = (text) => instant(`1970-01-01T${text}`);
  return { place, step: 0, axis: { time: true, values: (_, ticks) => ticks.map(clock) } };
}

function wholeIncrements(span) {
  const unit = 10 ** Math.max(Math.floor(Math.log10(span)) - 1, 0);
  return [1, 2, 5, 10, 20, 50, 100].map((factor) => factor * unit);
}

/** A time without a zone is drawn as written, whatever the browser's zone. */
function instant(value) {
  const text = String(value).replace(" ", "T");
  return Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text) / 1000;
}
