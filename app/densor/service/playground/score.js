// The record's risk, and the reasons for it.

import { bar, el, quiet } from "./dom.js";
import { count, figure, listed, percent } from "./format.js";
import { Panel } from "./panel.js";

const FULL_RISK = 6;
const FULL_SURPRISE = 12;
const SLIGHT_SURPRISE = 0.1;
const SHOWN_REASONS = 3;

const panel = new Panel("#score");

// Trying values out is no traffic, and must not count as drift.
const UNMONITORED = { monitor: false };

/** Records that are sent together are each other's history, on top of what the server remembers. */
export function showScore(model, editor, past) {
  const record = editor.read();
  editor.mark([]);
  if (!Object.keys(record).length) return panel.clear(quiet("Fill in at least one field."));
  const [history, others] = past?.isAdded ? [undefined, past.records] : [past?.records, []];
  const json = { model: model.reference, history, records: [record, ...others], explain: true };
  panel.show({ path: "log_prob", json, query: UNMONITORED }, ({ results: [score] }) => {
    const reasons = mainReasons(score);
    if (score.anomaly) editor.mark(reasons.map(({ column }) => column));
    return [verdict(score), reasonList(reasons, score.anomaly), ...notes(score)];
  });
}

/** A record that is not flagged needs no reason that explains next to nothing. */
export const mainReasons = ({ reasons, anomaly }) =>
  (reasons ?? []).filter(({ surprise }) => anomaly || surprise >= SLIGHT_SURPRISE).slice(0, SHOWN_REASONS);

function verdict({ risk, p_value, log_prob, anomaly, probability }) {
  const tone = anomaly ? "odd" : "";
  return el(
    "div",
    { className: `verdict ${tone}` },
    el("strong", { id: "risk" }, risk.toFixed(2)),
    el("span", { className: "badge" }, anomaly ? "Anomaly" : "Not flagged"),
    el("span", { className: "quiet" }, `p-value ${p_value.toPrecision(2)} · log_prob ${figure(log_prob)}`),
    bar(risk / FULL_RISK, tone),
    el("p", {}, `${rarity(p_value)} at least this unusual.`),
    probability !== undefined &&
      el("p", {}, "Chance of being labelled an anomaly: ", el("b", {}, percent(probability)), "."),
  );
}

function rarity(p) {
  if (p > 0.05) return `${percent(p)} of normal records look`;
  if (p < 1e-6) return "Fewer than 1 in a million normal records look";
  return `About 1 in ${count(Number((1 / p).toPrecision(2)))} normal records looks`;
}

function reasonList(reasons, anomaly) {
  const items = reasons.map(({ text, surprise }) =>
    el(
      "li",
      {},
      el("span", {}, text),
      bar(surprise / FULL_SURPRISE, anomaly ? "odd" : ""),
      el("span", { className: "quiet" }, `surprise ${surprise.toFixed(1)}`),
    ),
  );
  return items.length > 0 && el("ol", { className: "rows reasons", ariaLabel: "Reasons" }, items);
}

function notes({ unseen, exact, effective_sample_size }) {
  return [
    unseen.length > 0 && quiet(`Rare or absent in training: the value of ${listed(unseen)}.`),
    !exact && quiet(`An estimate, from an effective sample of ${figure(effective_sample_size)}.`),
  ];
}
