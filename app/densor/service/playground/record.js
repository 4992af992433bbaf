// The form for one record, built from a model's columns.

import { el, quiet } from "./dom.js";
import { valueInput } from "./inputs.js";
import { rangeOf } from "./scale.js";

/** `around(index)` gives what to ask a column's distribution with: the record, and the value to mark. */
export function recordEditor({ columns, events }, onEdit) {
  const entities = (events?.entities ?? []).map((name) => ({ name, kind: "whose history" }));
  const fields = [...entities, ...columns].map((column, index) => field(column, `field-${index}`, onEdit));
  const nodes = fields.map(({ node }) => node);
  const known = ([, value]) => value !== undefined;
  const read = () => Object.fromEntries(fields.map(({ name, read }) => [name, read()]).filter(known));
  function write(record) {
    const values = new Map(Object.entries(record));
    for (const { name, write } of fields) write(values.get(name));
  }
  const firstNumber = columns.findIndex(({ kind }) => ["integer", "decimal", "real"].includes(kind));
  return {
    nodes: [
      el("div", { className: "fields" }, nodes),
      quiet("A blank field is unknown and is averaged out. An empty cell is a value of its own."),
    ],
    names: fields.map(({ name }) => name),
    columns,
    firstTarget: Math.max(firstNumber, 0),
    evidence: events ? "given the rest of the record and its history" : "given the rest of the record",
    read,
    around: (index) => [read(), fields[entities.length + index].read()],
    write,
    mark: (names) => fields.forEach(({ name, node }) => node.classList.toggle("odd", names.includes(name))),
  };
}

function field(column, id, onEdit) {
  const input = valueInput(column, { id, name: `value ${column.name}`, placeholder: "unknown" });
  const ariaLabel = `${column.name} is empty`;
  const empty = el("input", { type: "checkbox", name: `empty ${column.name}`, ariaLabel });
  const caption = [
    el("label", { htmlFor: id }, column.name),
    el("span", { className: "quiet" }, rangeOf(column) ?? column.kind),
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
