// The menu of models and versions. It follows the registry, but never changes the choice by itself.

import { $, el } from "./dom.js";

const [menu, notLive] = [$("#models"), $("#not-live")];

let models = [];
let drawn;

export const nameOf = (reference) => reference.split("@")[0];

export function setModels(listed) {
  models = listed;
}

/** `name`, `name@alias` or `name@3`, as the version that it means now. */
export function pinned(reference = models[0].name) {
  const [name, tag = "live"] = reference.split("@");
  const { aliases = {}, versions = [] } = models.find((model) => model.name === name) ?? {};
  const version = Object.hasOwn(aliases, tag) ? aliases[tag] : tag === "live" ? versions.at(-1) : tag;
  return `${name}@${version ?? tag}`;
}

export function showMenu(chosen, choose) {
  // Drawing it again would close it under the user's pointer.
  if (drawn === (drawn = JSON.stringify([models, chosen]))) return;
  menu.replaceChildren(...models.map(versionGroup));
  menu.value = chosen;
  if (!menu.value) menu.append(new Option(`${chosen} (not on this server)`, chosen, true, true));
  menu.hidden = false;
  menu.onchange = () => choose(menu.value);
  const live = pinned(nameOf(chosen));
  notLive.hidden = live === chosen || live.endsWith("@live");
  notLive.textContent = `Switch to ${live}, which is live`;
  notLive.onclick = () => {
    choose(live);
    menu.focus();
  };
}

function versionGroup({ name, versions, aliases }) {
  const option = (version) => {
    const own = Object.keys(aliases).filter((alias) => aliases[alias] === version);
    return new Option(`${name}@${version}${own.length ? ` (${own.join(", ")})` : ""}`, `${name}@${version}`);
  };
  return el("optgroup", { label: name }, versions.toReversed().map(option));
}
