// Draws records under conditions, shows the first of them, and downloads them all.

import { advise } from "./advice.js";
import { CSV, PARQUET, explain } from "./api.js";
import { asFields, conditionsEditor } from "./conditions.js";
import { $, button, el, quiet, save, table } from "./dom.js";
import { cell, count, figure } from "./format.js";
import { isImageModel, picture } from "./image.js";
import { Panel } from "./panel.js";

const SHOWN_ROWS = 10;
const SHOWN_IMAGES = 40;

const panel = new Panel("#samples");

/** By a model's name, so that another version gets the same conditions. */
const editors = new Map();

export function openSamples(model, record) {
  const draw = isImageModel(model) ? openImages(model, record) : openRecords(model);
  $("#sample-form").onsubmit = (event) => {
    event.preventDefault();
    // The seed is drawn here, so that the curl command and the downloads give the rows on show.
    const seed = Number($("#seed").value || Math.floor(1e9 * Math.random()));
    draw({ model: model.reference, n: $("#count").valueAsNumber, seed });
  };
}

function openRecords(model) {
  const editor = conditionsEditor(model, editors.get(model.name)?.read());
  editors.set(model.name, editor);
  $("#conditions").replaceChildren(...editor.nodes);
  return (request) => {
    const conditions = editor.read();
    for (const { node } of conditions.clauses) node.classList.remove("odd");
    const diagnose = (error, signal) => advise(error, model, conditions, request, signal);
    try {
      show({ ...request, ...asFields(conditions) }, { CSV, Parquet: PARQUET }, preview, diagnose);
    } catch (error) {
      panel.refuse(error.message);
    }
  };
}

function openImages(model, record) {
  $("#conditions").replaceChildren(
    quiet("If the record's lower rows are hidden, every sample completes it."),
  );
  return (request) => {
    const given = record.read();
    const isPartial = given.image.flat(2).includes(null);
    const gallery = (records) => records.slice(0, SHOWN_IMAGES).map(({ image }) => picture(image, model));
    const render = (records) => el("div", { className: "gallery" }, gallery(records));
    show({ ...request, ...(isPartial && { given }) }, { Parquet: PARQUET }, render, explain);
  };
}

function show(json, formats, render, diagnose) {
  const downloads = Object.entries(formats).map(([format, accept]) => downloadButton(format, accept, json));
  const content = (answer) => [
    el("div", { className: "controls" }, el("span", { role: "status" }, caption(answer)), downloads),
    render(answer.records),
  ];
  panel.show({ path: "sample", json }, content, diagnose);
}

function caption({ records, seed, exact, effective_sample_size }) {
  const method = exact ? "exact draws" : `effective sample size ${figure(effective_sample_size)}`;
  return `${count(records.length)} drawn with seed ${seed}; ${method}.`;
}

function preview(records) {
  const rows = records.slice(0, SHOWN_ROWS).map((record) => Object.values(record).map(cell));
  return table("The first samples", Object.keys(records[0]), rows);
}

/** The service writes the file, and with it keeps text from becoming a formula. */
function downloadButton(format, accept, json) {
  const saveAs = `samples.${format.toLowerCase()}`;
  const control = button(`Download ${format}`, async () => {
    control.ariaBusy = "true";
    await panel.also({ path: "sample", json, accept, saveAs }, (blob) => save(blob, saveAs));
    control.ariaBusy = "false";
  });
  return control;
}
