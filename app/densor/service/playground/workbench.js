// The record, and the cards that answer about it. The record outlives versions, and reloads through the link.

import { showDistribution } from "./distribution.js";
import { $, copyButton, options } from "./dom.js";
import { showHistory } from "./history.js";
import { imageEditor, isImageModel } from "./image.js";
import { writeLink } from "./link.js";
import { nameOf } from "./menu.js";
import { Panel } from "./panel.js";
import { recordEditor } from "./record.js";
import { showScore } from "./score.js";

const TYPING_PAUSE_MS = 120;
const DRAWN_EVENTS = 40;

const panel = new Panel("#record");
const [form, menu] = [$("#editor"), $("#target")];

/** By a model's name: its record, plotted column and past. A record keeps other versions' columns too. */
const drafts = new Map();
let reference, draft, editor, typing;
/** Unset while a version loads. The record can still be edited, and the cards wait. */
let model;

$("#draw-record").before(copyButton("Copy link", () => (writeLink({ reference, ...draft }), location.href)));
form.onkeydown = form.onpointerdown = () => ($("#damaged-link").hidden = true);

export function restore(linked, { record, target, isDamaged }) {
  $("#damaged-link").hidden = !isDamaged;
  if (record) drafts.set(nameOf(linked), { record, target });
}

export function suspendWorkbench(next) {
  if (!drafts.has(nameOf(next))) drafts.set(nameOf(next), {});
  if (draft !== drafts.get(nameOf(next))) {
    form.replaceChildren();
    menu.replaceChildren();
  }
  [reference, draft, model] = [next, drafts.get(nameOf(next)), undefined];
  editor?.mark([]);
  refresh();
}

export function openWorkbench(opened) {
  const focused = form.contains(document.activeElement) ? document.activeElement : undefined;
  model = opened;
  editor = (isImageModel(model) ? imageEditor : recordEditor)(model, edited);
  form.replaceChildren(...editor.nodes);
  const names = editor.columns.map(({ name }) => name);
  menu.replaceChildren(...options(names));
  menu.selectedIndex = names.includes(draft.target) ? names.indexOf(draft.target) : editor.firstTarget;
  menu.onchange = () => {
    draft.target = names[menu.value];
    refresh();
  };
  $("#draw-record").onclick = draw;
  show(draft.record ?? model.example, draft.past);
  if (focused) resumeTyping(focused);
  return { editor, openRecord };
}

/** An event comes with its past: it is the last of the longest history in a small sample. */
function draw() {
  const [owner] = model.events?.entities ?? [];
  const json = { model: reference, ...(owner && { n: DRAWN_EVENTS }) };
  panel.show({ path: "sample", json }, ({ records }) => {
    if (!owner) return show(records[0]);
    const histories = [...Map.groupBy(records, (record) => record[owner]).values()];
    const [longest] = histories.sort((a, b) => b.length - a.length);
    show(longest.at(-1), { records: longest.slice(0, -1), source: "a drawn sample" });
  });
}

/** `past` is { records, source, isAdded }: events to judge it against, besides or for the remembered ones. */
function openRecord(record, past) {
  panel.clear();
  show(record, past);
  form.querySelector(":is(input, select):enabled").focus();
}

function show(record, past) {
  editor.write(record);
  draft.past = past;
  draft.record = record === draft.record ? record : editor.read();
  refresh();
}

function edited() {
  const others = Object.entries(draft.record).filter(([name]) => !editor.names.includes(name));
  draft.record = { ...editor.read(), ...Object.fromEntries(others) };
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_PAUSE_MS);
}

function refresh() {
  clearTimeout(typing);
  writeLink({ reference, ...draft });
  if (!model) return;
  const column = editor.columns[menu.value];
  const past = model.events ? draft.past : undefined;
  $("#evidence").textContent = past ? `${editor.evidence} in ${past.source}` : editor.evidence;
  showScore(model, editor, past);
  showDistribution(
    { model: reference, history: past?.records },
    column,
    ...editor.around(menu.selectedIndex),
  );
  showHistory(model, editor.read(), column, past, dropPast);
}

function dropPast() {
  draft.past = undefined;
  refresh();
  $("#history").focus();
}

/** A new version has a new form, which must not interrupt a value that is half typed. */
function resumeTyping(old) {
  const control = [...form.querySelectorAll("[name]")].find(({ name }) => name === old.name);
  control?.focus();
  if (old.type !== "text" || control?.type !== "text") return;
  control.value = old.value;
  control.setSelectionRange(old.selectionStart, old.selectionEnd);
}
