// Connects to the service, lists its models, and ties the cards to the chosen one.

import { hasKey, send, setKey } from "./api.js";
import { showDistribution } from "./distribution.js";
import { $, el, options } from "./dom.js";
import { count } from "./format.js";
import { imageEditor, isImageModel } from "./image.js";
import { Panel, explain } from "./panel.js";
import { recordEditor } from "./record.js";
import { openSamples } from "./samples.js";
import { showScore } from "./score.js";
import { openUpload } from "./upload.js";

const TYPING_PAUSE_MS = 120;

const recordPanel = new Panel("#record");
let typing;

async function connect() {
  const { models, default: preferred } = await send({ path: "models" });
  if (!models.length) return stop("The registry is empty. Train a model with: densor train DATA --name NAME");
  const menu = $("#models");
  menu.replaceChildren(...models.map(versionGroup));
  const first = models.find(({ name }) => name === preferred?.split("@")[0]) ?? models[0];
  menu.value = `${first.name}@${first.aliases.live ?? first.versions.at(-1)}`;
  menu.hidden = false;
  await choose(menu.value);
}

function versionGroup({ name, versions, aliases }) {
  const option = (version) => {
    const own = Object.keys(aliases).filter((alias) => aliases[alias] === version);
    return new Option(`${name}@${version}${own.length ? ` (${own.join(", ")})` : ""}`, `${name}@${version}`);
  };
  return el("optgroup", { label: name }, versions.toReversed().map(option));
}

async function choose(reference) {
  const model = { ...(await send({ path: `models/${reference}` })), reference };
  if (reference !== $("#models").value) return;
  $("#facts").textContent = `${model.family} · trained on ${count(model.rows)} rows`;
  $("#connection").hidden = true;
  $("main").hidden = false;
  open(model);
}

function open(model) {
  const target = $("#target");
  const editor = (isImageModel(model) ? imageEditor : recordEditor)(model, edited);
  function refresh() {
    showScore(model, editor);
    showDistribution(model, editor.columns[target.value], ...editor.around(target.selectedIndex));
  }
  function edited(column = target.selectedIndex) {
    target.selectedIndex = column;
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING_PAUSE_MS);
  }
  function show(record) {
    editor.write(record);
    refresh();
  }
  clearTimeout(typing);
  recordPanel.clear();
  $("#editor").replaceChildren(...editor.nodes);
  target.replaceChildren(...options(editor.columns.map(({ name }) => name)));
  target.selectedIndex = editor.firstTarget;
  $("#evidence").textContent = editor.evidence;
  target.onchange = refresh;
  $("#draw-record").onclick = () =>
    recordPanel.show({ path: "sample", json: { model: model.reference } }, ({ records }) => show(records[0]));
  openSamples(model, editor);
  openUpload(model, (record) => {
    show(record);
    $("#editor :is(input, select):enabled").focus();
  });
  show(model.example);
}

function stop(message, needsKey = false) {
  $("main").hidden = true;
  $("#connection").hidden = false;
  $("#connection .error").textContent = message;
  $("#key-form").hidden = !needsKey;
  if (needsKey) $("#key").select();
}

function fail(error) {
  if (error.status !== 401) return stop(explain(error));
  stop(hasKey() ? "The server refused that key." : "This server needs an API key.", true);
}

$("#models").onchange = (event) => choose(event.target.value).catch(fail);
$("#key-form").onsubmit = (event) => {
  event.preventDefault();
  setKey($("#key").value);
  connect().catch(fail);
};
connect().catch(fail);
