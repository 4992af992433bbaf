// What the analyst made of a file's rows. It stays in this tab until it is downloaded.

import { quote } from "./api.js";
import { button, el, save } from "./dom.js";
import { count } from "./format.js";

const CHOICES = { fraud: "Fraud", fine: "Fine" };

export class Verdicts {
  isSaved = true;

  #byRow = new Map();
  #views = [];

  /** Forgets the controls of an earlier queue, and keeps the verdicts. */
  reset() {
    this.#views = [];
  }

  /** Two buttons that mark these rows. Pressing one again takes the mark off. */
  buttons(rows, subject) {
    const choices = Object.entries(CHOICES).map(([verdict, caption]) => {
      const isChosen = () => rows.every((row) => this.#byRow.get(row) === verdict);
      const press = () => this.#mark(rows, isChosen() ? undefined : verdict);
      const control = button(caption, press, { className: verdict, ariaLabel: `${caption}: ${subject}` });
      this.#watch(() => (control.ariaPressed = String(isChosen())));
      return control;
    });
    return el("span", { className: "choices" }, choices);
  }

  downloader(sheet, fileName, model) {
    const labelling = sheet.labelling(model.label);
    const name = `${fileName.replace(/(\.\w+)?(\.gz)?$/i, "")}-labelled.csv`;
    const download = () => {
      save(sheet.labelled(labelling, this.#byRow), name);
      this.isSaved = true;
    };
    const tally = el("span", { ariaLive: "polite" });
    this.#watch(() => {
      const frauds = [...this.#byRow.values()].filter((verdict) => verdict === "fraud").length;
      tally.textContent = `Marked: ${count(frauds)} fraud, ${count(this.#byRow.size - frauds)} fine.`;
    });
    const words = ["densor", "train", `./${name}`, "--name", model.name, "--label", labelling.option];
    const command = words.map(quote).join(" ");
    const next = el("span", { className: "quiet" }, "Then: ", el("code", {}, command));
    const control = button("Download with labels", download, { className: "primary" });
    return el("div", { className: "controls" }, control, tally, next);
  }

  #watch(view) {
    this.#views.push(view);
    view();
  }

  #mark(rows, verdict) {
    for (const row of rows) verdict ? this.#byRow.set(row, verdict) : this.#byRow.delete(row);
    this.isSaved = false;
    for (const view of this.#views) view();
  }
}
