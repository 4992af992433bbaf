// How the records that this version has lately scored differ from the training rows.

import { modelPath } from "./api.js";
import { $, bar, el, quiet } from "./dom.js";
import { counted, listed, percent } from "./format.js";
import { Panel } from "./panel.js";

const SHOWN_COLUMNS = 8;
// The service reports no drift among fewer.
const ENOUGH_RECORDS = 50;
const NOTABLE_SHARE = 0.02;

const panel = new Panel("#drift");

export function showDrift(model) {
  $("#refresh-drift").onclick = () => showDrift(model);
  panel.show({ path: `${modelPath(model.reference)}/drift` }, (report) => {
    const period = `the last ${duration(report.window_seconds)}`;
    if (!report.records) {
      return [quiet(`${model.reference} has scored nothing in ${period}. What you try here does not count.`)];
    }
    const rows = report.columns.slice(0, SHOWN_COLUMNS).map(columnRow);
    return [
      verdict(report, period),
      el("ol", { className: "rows shifts", ariaLabel: "Columns by shift" }, rows),
      quiet("The shift is 0 for a column as in training, and 1 for one that has nothing in common with it."),
    ];
  });
}

function verdict({ records, drifted, scores, columns }, period) {
  const moved = columns.filter((column) => column.moved).map(({ name }) => name);
  const word = drifted ? "Drifted" : records < ENOUGH_RECORDS ? "Too few to tell" : "No drift";
  return el(
    "div",
    { className: `verdict ${drifted ? "odd" : ""}` },
    el("span", { className: "badge" }, word),
    el("span", {}, `${counted(records, "record")} in ${period}`),
    el(
      "p",
      {},
      `${percent(scores.flagged[0.01])} were flagged at alpha 0.01, where 1% is expected. `,
      moved.length > 0 && `Moved: ${listed(moved)}. `,
      drifted && "Check how these records are made. If the change is real, train on recent rows.",
    ),
  );
}

function columnRow({ name, shift, moved, ...shares }) {
  const changes = [
    ["omitted", shares.missing, 0],
    ["empty", shares.null, shares.training_null],
    ["new", shares.unseen, shares.training_unseen],
  ].filter(([, now, then]) => Math.abs(now - then) >= NOTABLE_SHARE);
  const notes = changes.map(([what, now, then]) => `${percent(now)} ${what}, from ${percent(then)}`);
  return el(
    "li",
    {},
    el("span", {}, name, notes.length > 0 && el("div", { className: "quiet" }, notes.join("; "))),
    bar(shift, moved ? "odd" : ""),
    el("span", { className: "quiet" }, `${moved ? "moved, " : ""}${shift.toFixed(2)}`),
  );
}

function duration(seconds) {
  const [size, unit] =
    seconds % 3600 === 0 ? [3600, "hour"] : seconds % 60 === 0 ? [60, "minute"] : [1, "second"];
  return seconds === size ? unit : counted(seconds / size, unit);
}
