// Follows the registry, loads the chosen version, and opens every card on it.

import { modelPath, send } from "./api.js";
import { isAskingForKey, onKey, showFailure, showTrouble } from "./connection.js";
import { $ } from "./dom.js";
import { showDrift } from "./drift.js";
import { count } from "./format.js";
import { readLink } from "./link.js";
import { pinned, setModels, showMenu } from "./menu.js";
import { Panel } from "./panel.js";
import { showRelations } from "./relations.js";
import { openSamples } from "./samples.js";
import { openUpload, suspendUpload } from "./upload.js";
import { openWorkbench, restore, suspendWorkbench } from "./workbench.js";

const POLL_MS = 2000;
const PATIENCE_MS = 15_000;

let chosen;
/** Set while the chosen version is loading or open. Without it, the next look at the registry loads it. */
let loading;

async function follow() {
  try {
    const { models, default: preferred } = await send({ path: "models" }, AbortSignal.timeout(PATIENCE_MS));
    setModels(models);
    if (!models.length) return showTrouble("The registry is empty. Try: densor train DATA --name NAME");
    if (!chosen) return followLink(preferred ?? undefined);
    showMenu(chosen, choose);
    if (!loading) load();
    else showTrouble("");
  } catch (error) {
    fail(error);
  }
}

function followLink(otherwise) {
  const link = readLink();
  const reference = pinned(link.reference ?? otherwise);
  restore(reference, link);
  choose(reference);
}

function choose(reference) {
  chosen = reference;
  showMenu(chosen, choose);
  showTrouble("");
  Panel.clearAll();
  suspendWorkbench(chosen);
  suspendUpload();
  showState("loading", `Loading ${chosen}…`);
  load();
}

async function load() {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  try {
    const model = { ...(await send({ path: modelPath(chosen) }, signal)), reference: chosen };
    if (!signal.aborted) open(model);
  } catch (error) {
    if (signal.aborted) return;
    if ($("main").dataset.state === "loading") showState("failed", "");
    fail(error);
  }
}

function open(model) {
  showTrouble("");
  showState("open", `${model.family} · trained on ${count(model.rows)} rows`);
  const workbench = openWorkbench(model);
  openSamples(model, workbench.editor);
  openUpload(model, workbench.openRecord);
  showRelations(model);
  showDrift(model);
}

function fail(error) {
  loading?.abort();
  loading = undefined;
  showFailure(error);
}

/** The controls that need a version wait for it. */
function showState(state, facts) {
  $("main").hidden = false;
  $("main").dataset.state = state;
  $("#facts").textContent = facts;
  for (const control of document.querySelectorAll("[data-needs-model]")) control.disabled = state !== "open";
}

// The fragment holds the record, so a link to a card must not replace it.
for (const link of document.querySelectorAll("nav a[href^='#']")) {
  link.onclick = (event) => {
    event.preventDefault();
    $(link.hash).focus({ preventScroll: true });
    $(link.hash).scrollIntoView();
  };
}
onhashchange = () => chosen && followLink(chosen);
onKey(() => {
  loading?.abort();
  loading = undefined;
  follow();
});

for (await follow(); ;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden && !isAskingForKey()) await follow();
}
