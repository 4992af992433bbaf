// What training found between the columns, and the columns that it left out.

import { el, quiet } from "./dom.js";
import { percent } from "./format.js";
import { Panel } from "./panel.js";

const panel = new Panel("#relations");

export function showRelations({ relations, left_out: leftOut }) {
  const holds = ({ text, share }) => [text, share === 1 ? "every row" : `${percent(share)} of rows`];
  const pairs = leftOut.map(({ name, reason }) => [name, reason]);
  panel.clear(
    relations.length
      ? quiet("Samples keep these rules as often as training did. Breaking a firm one raises the risk.")
      : quiet("Training found no exact rule between columns, such as a sum or a lookup."),
    list("Relations", relations.map(holds)),
    pairs.length > 0 && el("h3", {}, "Left out of the model"),
    list("Left out", pairs),
  );
}

function list(ariaLabel, pairs) {
  const item = ([text, note]) => el("li", {}, el("span", {}, text), el("span", { className: "quiet" }, note));
  return pairs.length > 0 && el("ul", { className: "facts", ariaLabel }, pairs.map(item));
}
