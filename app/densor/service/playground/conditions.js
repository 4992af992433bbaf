// The rows that say what drawn records must satisfy: `given` and `rules` of /sample.

import { button, el, options } from "./dom.js";
import { isImageModel } from "./image.js";
import { valueInput } from "./inputs.js";

const COMPARISONS = ["<=", "<", "==", "!=", ">", ">="];

const OPERATORS = [
  { text: "is", part: (value) => ({ in: [value] }) },
  { text: "is at least", part: (min) => ({ min }), ordered: true },
  { text: "is at most", part: (max) => ({ max }), ordered: true },
  { text: "is empty", part: () => ({ in: [null] }), bare: true },
];

export function conditionsEditor(model, editor) {
  if (isImageModel(model)) return completion(editor);
  const ordered = model.columns.filter((column) => !column.labels);
  const [conditions, rules] = [new Set(), new Set()];
  const list = el("div");
  function adder(text, rows, makeRow) {
    const add = button(text, () => {
      const row = makeRow();
      const node = el("div", { className: "controls condition" }, row.nodes);
      const remove = () => (rows.delete(row), node.remove(), add.focus());
      node.append(button("Remove", remove, { className: "plain" }));
      rows.add(row);
      list.append(node);
      row.nodes[0].focus();
    });
    return add;
  }
  const adders = [
    adder("Add a condition", conditions, () => conditionRow(model.columns)),
    ordered.length > 1 && adder("Compare two columns", rules, () => ruleRow(ordered)),
  ];
  const read = () => ({
    ...(conditions.size > 0 && { given: given([...conditions].map((row) => row.read())) }),
    ...(rules.size > 0 && { rules: [...rules].map((row) => row.read()) }),
  });
  return { nodes: [list, el("div", { className: "controls" }, adders)], read };
}

function completion(editor) {
  const keep = el("input", { type: "checkbox" });
  const label = el("label", { className: "tick" }, keep, "Keep the observed rows of the image above");
  return { nodes: [label], read: () => (keep.checked ? { given: editor.read() } : {}) };
}

const columnMenu = (columns, ariaLabel) =>
  el("select", { ariaLabel }, options(columns.map(({ name }) => name)));

function conditionRow(columns) {
  const [name, operator] = [columnMenu(columns, "Column"), el("select", { ariaLabel: "Condition" })];
  const slot = el("span");
  let input, operators;
  operator.onchange = () => (slot.hidden = input.control.disabled = Boolean(operators[operator.value].bare));
  name.onchange = () => {
    const column = columns[name.value];
    operators = OPERATORS.filter(({ ordered }) => !(ordered && column.labels));
    operator.replaceChildren(...options(operators.map(({ text }) => text)));
    input = valueInput(column, { ariaLabel: "Value", placeholder: "value", required: true });
    slot.replaceChildren(...input.nodes);
    operator.onchange();
  };
  name.onchange();
  const read = () => [columns[name.value].name, operators[operator.value].part(input.read())];
  return { nodes: [name, operator, slot], read };
}

function ruleRow(columns) {
  const [left, right] = [columnMenu(columns, "Left column"), columnMenu(columns, "Right column")];
  const op = el("select", { ariaLabel: "Comparison" }, options(COMPARISONS));
  const weight = el("input", { type: "number", min: 0, step: "any", placeholder: "always" });
  right.selectedIndex = 1;
  const read = () => ({
    left: columns[left.value].name,
    op: COMPARISONS[op.value],
    right: columns[right.value].name,
    ...(weight.value && { weight: weight.valueAsNumber }),
  });
  return { nodes: [left, op, right, el("label", {}, "Weight", weight)], read };
}

/** Several values of one column mean any of them; a lower and an upper bound make a range. */
function given(parts) {
  const merged = [...Map.groupBy(parts, ([name]) => name)].map(([name, own]) => {
    const values = own.flatMap(([, part]) => part.in ?? []);
    const bounds = own.map(([, part]) => part).filter((part) => !part.in);
    const range = Object.assign({}, ...bounds);
    if ((values.length && bounds.length) || Object.keys(range).length < bounds.length) {
      throw new RangeError(`${name}: give either values, or one lower and one upper bound.`);
    }
    return [name, bounds.length ? range : values.length > 1 ? { in: values } : values[0]];
  });
  return Object.fromEntries(merged);
}
