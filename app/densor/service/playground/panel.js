// The lower part of a card: the outcome of its latest request, and that request's curl command.

import { Refusal, curl, send } from "./api.js";
import { $, button, el } from "./dom.js";

export class Panel {
  #pending = new AbortController();
  #error = el("p", { className: "error", role: "alert" });
  #result = el("div", { className: "result" });
  #command = el("div");

  constructor(card) {
    this.outcome = $(`${card} .outcome`);
    this.outcome.append(this.#error, this.#result);
    this.outcome.after(this.#command);
  }

  /** Shows `render(answer)`. A later request drops an earlier one, so a stale answer never shows. */
  async show(request, render) {
    this.#pending.abort();
    const { signal } = (this.#pending = new AbortController());
    this.#command.replaceChildren(commandBox(curl(request)));
    this.outcome.ariaBusy = "true";
    try {
      const content = render(await send(request, signal));
      this.#error.textContent = "";
      if (content) this.#result.replaceChildren(...content.filter(Boolean));
    } catch (error) {
      if (signal.aborted) return;
      this.#error.textContent = explain(error);
      this.#result.replaceChildren();
    }
    this.outcome.ariaBusy = "false";
  }

  clear(...content) {
    this.#pending.abort();
    this.#error.textContent = "";
    this.#result.replaceChildren(...content);
    this.#command.replaceChildren();
    this.outcome.ariaBusy = "false";
  }
}

export const explain = (error) =>
  error instanceof Refusal ? error.message : `The request failed: ${error.message}`;

function commandBox(command) {
  const text = el("pre", { tabIndex: 0, role: "region", ariaLabel: "curl command" }, command);
  const copy = button("Copy", () => {
    // The Clipboard API is missing on plain HTTP, where many internal servers run.
    getSelection().selectAllChildren(text);
    if (document.execCommand("copy")) copy.textContent = "Copied";
  });
  return el("div", { className: "command" }, text, copy);
}
