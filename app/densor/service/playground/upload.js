// Scores a dropped file, and says how it differs from the training data.

import { CSV, PARQUET, send } from "./api.js";
import { $, el, notice, quiet } from "./dom.js";
import { count, listed, percent } from "./format.js";
import { isImageModel } from "./image.js";
import { Panel } from "./panel.js";
import { imageQueue, recordQueue } from "./queue.js";
import { Sheet } from "./sheet.js";
import { Verdicts } from "./verdicts.js";

const TYPES = {
  csv: CSV,
  txt: CSV,
  parquet: PARQUET,
  xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
  jsonl: "application/x-ndjson",
  ndjson: "application/x-ndjson",
  tsv: "text/tab-separated-values",
};
// As in the report: this share of a column new, on top of twice its rare labels, points to spelling.
const STRANGE_SHARE = 0.1;
// More than a model keeps of an entity, and few enough to send with every edit.
const MOST_EVENTS = 2000;

const panel = new Panel("#upload");
const [zone, chooser, top] = [$("#drop"), $("#file"), $("#top")];

/** The file and its verdicts stay when the version changes, and the new one scores it again. */
let dropped;
let score;

export function suspendUpload() {
  score = undefined;
}

export function openUpload(model, openRecord) {
  score = () => dropped && show(dropped, model, openRecord);
  score();
}

const wouldLoseWork = () => dropped?.verdicts.isSaved === false;

function take(file) {
  if (wouldLoseWork() && !confirm(`Discard your marks on ${dropped.file.name}? They are not downloaded.`))
    return;
  const [, extension = "csv"] = /\.([a-z]+)$/.exec(file.name.toLowerCase().replace(/\.gz$/, "")) ?? [];
  dropped = Object.hasOwn(TYPES, extension)
    ? { file, type: TYPES[extension], verdicts: new Verdicts() }
    : undefined;
  if (!dropped) return panel.refuse(`${file.name} cannot be read here. Save it as .xlsx, .csv or .parquet.`);
  panel.clear();
  score?.();
}

function show(source, model, openRecord) {
  const { file, type, verdicts } = source;
  const query = { model: model.reference };
  const path = `unusual?${new URLSearchParams({ ...query, top: top.value })}`;
  panel.show({ path, file, type }, async (answer, signal) => {
    const opening = [summary(file, answer), ...notices(answer, model)];
    if (!answer.rows) return opening;
    if (isImageModel(model))
      return [...opening, imageQueue(answer.results, model, (record) => openRecord(record))];
    const asRead = { path: "table", query, file, type, accept: CSV };
    source.sheet ??= new Sheet(await (await send(asRead, signal)).text());
    signal.throwIfAborted();
    verdicts.reset();
    const open = (record, row) => openRecord(record, model.events && pastOf(source, row, model));
    return [
      ...opening,
      recordQueue(answer.results, source.sheet, verdicts, open),
      verdicts.downloader(source.sheet, file.name, model),
    ];
  });
}

/** The file's other events of a row's entities, if any, in the columns that the model knows. */
function pastOf({ sheet, file }, row, { columns, left_out: leftOut, events }) {
  const known = [...events.entities, ...[...columns, ...leftOut].map(({ name }) => name)];
  const records = sheet.related(row, events.entities, known).slice(0, MOST_EVENTS);
  return records.length ? { records, source: file.name, isAdded: true } : undefined;
}

function summary(file, { rows, anomalies }) {
  const share = rows ? ` (${percent(anomalies / rows)}; about 1% of normal rows are)` : "";
  return el(
    "p",
    { role: "status" },
    `${file.name}: ${count(anomalies)} of ${count(rows)} rows are flagged${share}.`,
  );
}

function notices({ rows, results, unseen, extra_columns: extra }, { columns, events }) {
  const missing = isImageModel({ columns }) ? [] : (results[0]?.missing ?? []);
  const usual = (name) => columns.find((column) => column.name === name)?.pool_share ?? 0;
  const isStrange = ([name, own]) => own / rows > STRANGE_SHARE + 2 * usual(name);
  const counts = Object.entries(unseen ?? {}).sort((a, b) => b[1] - a[1]);
  const strange = counts.filter(isStrange).map(([name, own]) => `${percent(own / rows)} of ${name}`);
  const rare = counts.filter((entry) => !isStrange(entry)).map(([name, own]) => `${count(own)} in ${name}`);
  return [
    missing.length > 0 && notice(`Not in the file, so every row is judged without: ${listed(missing)}.`),
    strange.length > 0 &&
      notice(`New to the model: ${listed(strange)}. Are they spelt and rounded as in training?`),
    events && quiet("Each row is judged against the file's earlier rows and what the server remembers."),
    rare.length > 0 && quiet(`Values that were rare or absent in training: ${listed(rare)}.`),
    extra?.length > 0 && quiet(`Not known to the model, so not used: ${listed(extra)}.`),
  ];
}

top.onchange = () => score?.();
chooser.onchange = () => {
  if (chooser.files.length) take(chooser.files[0]);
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
  take(event.dataTransfer.files[0]);
};
addEventListener("beforeunload", (event) => wouldLoseWork() && event.preventDefault());
