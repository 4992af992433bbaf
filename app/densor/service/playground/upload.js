// Scores a dropped file and lists its most unusual rows.

import { CSV, PARQUET } from "./api.js";
import { $, button, el, table } from "./dom.js";
import { cell, count, percent } from "./format.js";
import { picture } from "./image.js";
import { Panel } from "./panel.js";
import { mainReasons } from "./score.js";

const TOP = 20;

const panel = new Panel("#upload");

export function openUpload(model, openRecord) {
  const [zone, chooser] = [$("#drop"), $("#file")];
  panel.clear();
  chooser.onchange = () => {
    score(chooser.files[0], model, openRecord);
    chooser.value = ""; // Or choosing the same file again, once mended, would do nothing.
  };
  // The whole page takes a drop: a near miss would otherwise make the browser leave for the file.
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.add("ready");
  };
  document.ondragleave = () => zone.classList.remove("ready");
  document.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    zone.classList.remove("ready");
    zone.scrollIntoView();
    score(event.dataTransfer.files[0], model, openRecord);
  };
}

function score(file, model, openRecord) {
  const query = new URLSearchParams({ model: model.reference, top: TOP });
  const type = /\.parquet$/i.test(file.name) ? PARQUET : CSV;
  panel.show({ path: `unusual?${query}`, file, type }, ({ rows, anomalies, results }) => {
    const share = rows ? ` (${percent(anomalies / rows)}; about 1% of normal rows are)` : "";
    const names = Object.keys(results[0]?.record ?? {});
    const lines = results.map((result) => line(result, model, openRecord));
    return [
      el(
        "p",
        { role: "status" },
        `${file.name}: ${count(anomalies)} of ${count(rows)} rows are flagged${share}.`,
      ),
      rows > 0 && table("The most unusual rows", ["Row", "Risk", "Why", ...names], lines),
    ];
  });
}

function line(result, model, openRecord) {
  const reasons = mainReasons(result);
  const value = ([name, content]) => {
    if (Array.isArray(content)) return picture(content, model);
    return reasons.some(({ column }) => column === name) ? el("mark", {}, cell(content)) : cell(content);
  };
  const row = result.row + 1;
  return [
    button(count(row), () => openRecord(result.record), { className: "plain", ariaLabel: `Open row ${row}` }),
    el("b", { className: result.anomaly ? "odd" : "" }, result.risk.toFixed(2)),
    reasons.map(({ column, expected }) => el("div", {}, `${column}: expected ${cell(expected)}`)),
    ...Object.entries(result.record).map(value),
  ];
}
