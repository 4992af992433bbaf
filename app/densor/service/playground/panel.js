// The lower part of a card: the outcome of its latest request, and that request's curl command.

import { curl, explain, send } from "./api.js";
import { askForKey } from "./connection.js";
import { $, copyButton, el } from "./dom.js";

export class Panel {
  static #all = [];

  #pending = new AbortController();
  #error = el("p", { className: "error", role: "alert" });
  #result = el("div", { className: "result" });
  #command = el("div");

  constructor(card) {
    this.outcome = $(`${card} .outcome`);
    this.outcome.append(this.#error, this.#result);
    this.outcome.after(this.#command);
    Panel.#all.push(this);
  }

  /** Drops every answer and request, so that none can appear under another version's name. */
  static clearAll() {
    for (const panel of Panel.#all) panel.clear();
  }

  /**
   * Shows `render(answer, signal)`, or else the words that `diagnose(error, signal)` finds. Both may send
   * more requests. A later call drops an earlier one, so a stale answer never shows.
   */
  async show(request, render, diagnose = explain) {
    this.#pending.abort();
    const { signal } = (this.#pending = new AbortController());
    this.showCommand(request);
    this.outcome.ariaBusy = "true";
    let [content, problem] = [[], ""];
    try {
      content = await render(await send(request, signal), signal);
    } catch (error) {
      if (error.wantsKey) askForKey();
      problem = await diagnose(error, signal);
    }
    if (!signal.aborted) this.#fill(content ?? [], problem);
  }

  showCommand(request) {
    const command = curl(request);
    const text = el("pre", { tabIndex: 0, role: "region", ariaLabel: "curl command" }, command);
    const copy = copyButton("Copy", () => command);
    this.#command.replaceChildren(el("div", { className: "command" }, text, copy));
  }

  clear(...content) {
    this.#pending.abort();
    this.#command.replaceChildren();
    this.#fill(content, "");
  }

  /** For what is wrong before any request is made. */
  refuse(problem) {
    this.clear();
    this.#error.textContent = problem;
  }

  /** For a request beside the one on show, such as a download. It neither drops that one nor is dropped. */
  async also(request, use) {
    this.showCommand(request);
    this.#error.textContent = "";
    try {
      use(await send(request));
    } catch (error) {
      if (error.wantsKey) askForKey();
      this.#error.textContent = explain(error);
    }
  }

  #fill(content, problem) {
    this.#error.textContent = problem;
    this.#result.replaceChildren(...content.filter(Boolean));
    this.outcome.ariaBusy = "false";
  }
}
