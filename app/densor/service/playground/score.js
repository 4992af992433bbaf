// The record's risk, and the reasons for it.

import { bar, el, quiet } from "./dom.js";
import { cell, count, figure, percent } from "./format.js";
import { Panel } from "./panel.js";

const FULL_RISK = 6;
const FULL_SURPRISE = 12;
const SHOWN_REASONS = 3;

const panel = new Panel("#score");

export function showScore(model, editor) {
  const record = editor.read();
  editor.mark([]);
  if (!Object.keys(record).length) return panel.clear(quiet("Fill in at least one field."));
  const json = { model: model.reference, records: [record], explain: true };
  panel.show({ path: "log_prob", json }, ({ results: [score] }) => {
    const reasons = mainReasons(score);
    if (score.anomaly) editor.mark(reasons.map(({ column }) => column));
    return [verdict(score), reasonList(reasons, record, score.anomaly), ...notes(score)];
  });
}

/** The reasons that weigh at least a third as much as the first. */
export function mainReasons({ reasons }) {
  return (reasons ?? [])
    .slice(0, SHOWN_REASONS)
    .filter(({ surprise }) => surprise >= reasons[0].surprise / 3);
}

function verdict({ risk, p_value, log_prob, anomaly }) {
  const tone = anomaly ? "odd" : "";
  return el(
    "div",
    { className: `verdict ${tone}` },
    el("strong", { id: "risk" }, risk.toFixed(2)),
    el("span", { className: "badge" }, anomaly ? "Anomaly" : "Not flagged"),
    el("span", { className: "quiet" }, `p-value ${p_value.toPrecision(2)} · log_prob ${figure(log_prob)}`),
    bar(risk / FULL_RISK, tone),
    el("p", {}, `${rarity(p_value)} at least this unusual.`),
  );
}

function rarity(p) {
  if (p > 0.05) return `${percent(p)} of normal records look`;
  if (p < 1e-6) return "Fewer than 1 in a million normal records look";
  return `About 1 in ${count(Number((1 / p).toPrecision(2)))} normal records looks`;
}

function reasonList(reasons, record, anomaly) {
  const items = reasons.map(({ column, value, expected, surprise }) =>
    el(
      "li",
      {},
      el("span", {}, el("b", {}, column), ` is ${cell(record[column] ?? value)}; expected ${cell(expected)}`),
      bar(surprise / FULL_SURPRISE, anomaly ? "odd" : ""),
      el("span", { className: "quiet" }, `surprise ${surprise.toFixed(1)}`),
    ),
  );
  return items.length > 0 && el("ol", { className: "rows reasons", ariaLabel: "Reasons" }, items);
}

function notes({ unseen, exact, effective_sample_size }) {
  return [
    unseen.length > 0 && quiet(`Not seen in training: the value of ${unseen.slice(0, 10).join(", ")}.`),
    !exact && quiet(`An estimate, from an effective sample of ${figure(effective_sample_size)}.`),
  ];
}
