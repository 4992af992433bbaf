// The form for one record, built from a model's columns.

import { el, quiet } from "./dom.js";
import { cell } from "./format.js";
import { valueInput } from "./inputs.js";

/** `around(index)` gives what to ask a column's distribution with: the record, and the value to mark. */
export function recordEditor({ columns }, onEdit) {
  const fields = columns.map((column, index) => field(column, `field-${index}`, () => onEdit(index)));
  const known = ([, value]) => value !== undefined;
  const read = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(known));
  function write(record) {
    const values = new Map(Object.entries(record));
    for (const { name, write } of fields) write(values.get(name));
  }
  return {
    nodes: [
      el(
        "div",
        { className: "fields" },
        fields.map(({ node }) => node),
      ),
      quiet("A blank field is unknown and is averaged out. An empty cell is a value of its own."),
    ],
    columns,
    firstTarget: Math.max(
      columns.findIndex(({ min }) => typeof min === "number"),
      0,
    ),
    evidence: "given the rest of the record",
    read,
    around: (index) => [read(), fields[index].read()],
    write,
    mark: (names) => fields.forEach(({ name, node }) => node.classList.toggle("odd", names.includes(name))),
  };
}

function field(column, id, onEdit) {
  const input = valueInput(column, { id, placeholder: "unknown" });
  const empty = el("input", { type: "checkbox", ariaLabel: `${column.name} is empty` });
  const caption = [
    el("label", { htmlFor: id }, column.name),
    el("span", { className: "quiet" }, hint(column)),
  ];
  const node = el(
    "div",
    { className: "field" },
    el("div", { className: "caption" }, caption),
    input.nodes,
    el("label", { className: "quiet tick" }, empty, "empty"),
  );
  node.oninput = () => {
    input.control.disabled = empty.checked;
    onEdit();
  };
  function write(value) {
    input.control.disabled = empty.checked = value === null;
    input.write(value ?? undefined);
  }
  return { name: column.name, node, read: () => (empty.checked ? null : input.read()), write };
}

const hint = ({ kind, min, max }) => (typeof min === "number" ? `${cell(min)} to ${cell(max)}` : kind);
