// Draws records under conditions, shows the first of them, and downloads them all.

import { CSV, PARQUET } from "./api.js";
import { conditionsEditor } from "./conditions.js";
import { $, button, el, table } from "./dom.js";
import { cell, count, figure } from "./format.js";
import { isImageModel, picture } from "./image.js";
import { Panel } from "./panel.js";

const SHOWN_ROWS = 10;
const SHOWN_IMAGES = 40;

const panel = new Panel("#samples");

export function openSamples(model, editor) {
  const conditions = conditionsEditor(model, editor);
  $("#conditions").replaceChildren(...conditions.nodes);
  panel.clear();
  $("#sample-form").onsubmit = (event) => {
    event.preventDefault();
    try {
      draw(model, conditions.read());
    } catch (error) {
      panel.clear(el("p", { className: "error", role: "alert" }, error.message));
    }
  };
}

function draw(model, conditions) {
  // The seed is drawn here, so that the curl command and the downloads give the rows on show.
  const seed = Number($("#seed").value || Math.floor(1e9 * Math.random()));
  const json = { model: model.reference, n: $("#count").valueAsNumber, seed, ...conditions };
  panel.show({ path: "sample", json }, (answer) => [
    el(
      "div",
      { className: "controls" },
      el("span", { role: "status" }, caption(answer)),
      !isImageModel(model) && downloadButton("CSV", CSV, json),
      downloadButton("Parquet", PARQUET, json),
    ),
    isImageModel(model) ? gallery(answer.records, model) : preview(answer.records),
  ]);
}

function caption({ records, seed, exact, effective_sample_size }) {
  const method = exact ? "exact draws" : `effective sample size ${figure(effective_sample_size)}`;
  return `${count(records.length)} drawn with seed ${seed}; ${method}.`;
}

function gallery(records, model) {
  return el(
    "div",
    { className: "gallery" },
    records.slice(0, SHOWN_IMAGES).map(({ image }) => picture(image, model)),
  );
}

function preview(records) {
  const rows = records.slice(0, SHOWN_ROWS).map((record) => Object.values(record).map(cell));
  return table("The first samples", Object.keys(records[0]), rows);
}

/** The service writes the file, and with it keeps text from becoming a formula. */
function downloadButton(format, accept, json) {
  const saveAs = `samples.${format.toLowerCase()}`;
  const save = (blob) => {
    const href = URL.createObjectURL(blob);
    el("a", { href, download: saveAs }).click();
    URL.revokeObjectURL(href);
  };
  return button(`Download ${format}`, () => panel.show({ path: "sample", json, accept, saveAs }, save));
}
