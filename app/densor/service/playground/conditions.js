// The rows that say what drawn records must satisfy: `given`, `rules` and `restrict` of /sample.

import { button, el, options } from "./dom.js";
import { cell } from "./format.js";
import { valueInput } from "./inputs.js";
import { rangeOf } from "./scale.js";

export const RESTRICT = "Keep to the trained ranges and rules";

const COMPARISONS = ["<=", "<", "==", "!=", ">", ">="];

const OPERATORS = [
  { text: "is", part: (value) => ({ in: [value] }) },
  { text: "is at least", part: (min) => ({ min }), ordered: true },
  { text: "is at most", part: (max) => ({ max }), ordered: true },
  { text: "is empty", part: () => ({ in: [null] }), bare: true },
];

/**
 * `read()` gives { clauses, restrict }, and `earlier` is such a value from another version. A clause is
 * { text, columns, node } with either a `rule`, or an `operator` and a `value`.
 */
export function conditionsEditor({ columns }, earlier = { clauses: [], restrict: true }) {
  const ordered = columns.filter((column) => !column.labels);
  const rows = new Set();
  const list = el("div");
  const restrict = el("input", { type: "checkbox", checked: earlier.restrict });
  const adders = [
    button("Add a condition", () => add(conditionRow(columns)).focus()),
    ordered.length > 1 && button("Compare two columns", () => add(ruleRow(ordered)).focus()),
  ];
  function add({ nodes, read }) {
    const node = el("div", { className: "controls condition" }, nodes);
    const row = () => ({ ...read(), node });
    const remove = () => (rows.delete(row), node.remove(), adders[0].focus());
    node.append(button("Remove", remove, { className: "plain" }));
    rows.add(row);
    list.append(node);
    return nodes[0];
  }
  for (const clause of earlier.clauses) {
    const usable = clause.rule ? ordered : columns;
    if (clause.columns.every((name) => placeOf(name, usable) >= 0))
      add((clause.rule ? ruleRow : conditionRow)(usable, clause));
  }
  const tick = el("label", { className: "tick" }, restrict, RESTRICT);
  return {
    nodes: [list, el("div", { className: "controls" }, adders, tick)],
    read: () => ({ clauses: [...rows].map((row) => row()), restrict: restrict.checked }),
  };
}

/** The fields of a request. Several values of one column mean any of them, and two bounds make a range. */
export function asFields({ clauses, restrict }) {
  const rules = clauses.flatMap(({ rule }) => rule ?? []);
  const byColumn = Map.groupBy(
    clauses.filter(({ rule }) => !rule),
    ({ columns }) => columns[0],
  );
  const given = [...byColumn].map(([name, own]) => [name, merged(name, own)]);
  return {
    ...(given.length > 0 && { given: Object.fromEntries(given) }),
    ...(rules.length > 0 && { rules }),
    ...(!restrict && { restrict }),
  };
}

function merged(name, clauses) {
  const parts = clauses.map(({ operator, value }) => operator.part(value));
  const values = parts.flatMap((part) => part.in ?? []);
  const bounds = parts.filter((part) => !part.in);
  const range = Object.assign({}, ...bounds);
  if ((values.length && bounds.length) || Object.keys(range).length < bounds.length) {
    throw new RangeError(`${name}: give either values, or one lower and one upper bound.`);
  }
  return bounds.length ? range : values.length > 1 ? { in: values } : values[0];
}

/** What a column held in training. */
export function limitsOf(column) {
  const isStepped = column.step && !("zone" in column);
  return rangeOf(column) && `${rangeOf(column)}${isStepped ? `, in steps of ${column.step}` : ""}`;
}

const placeOf = (name, columns) => columns.findIndex((column) => column.name === name);

function columnMenu(columns, ariaLabel, name) {
  const menu = el("select", { ariaLabel }, options(columns.map((column) => column.name)));
  menu.selectedIndex = placeOf(name, columns);
  return menu;
}

function conditionRow(columns, earlier) {
  const name = columnMenu(columns, "Column", earlier?.columns[0] ?? columns[0].name);
  const [menu, slot] = [el("select", { ariaLabel: "Condition" }), el("span")];
  const hint = el("span", { className: "quiet" });
  let input, operators;
  menu.onchange = () => (slot.hidden = input.control.disabled = Boolean(operators[menu.value].bare));
  function reset(clause) {
    const column = columns[name.value];
    operators = OPERATORS.filter(({ ordered }) => !(ordered && column.labels));
    menu.replaceChildren(...options(operators.map(({ text }) => text)));
    menu.selectedIndex = Math.max(operators.indexOf(clause?.operator), 0);
    input = valueInput(column, { ariaLabel: "Value", placeholder: "value", required: true });
    input.write(clause?.value);
    slot.replaceChildren(...input.nodes);
    hint.textContent = limitsOf(column) ?? "";
    menu.onchange();
  }
  name.onchange = () => reset();
  reset(earlier);
  function read() {
    const [column, operator, value] = [columns[name.value].name, operators[menu.value], input.read()];
    const text = `${column} ${operator.text}${operator.bare ? "" : ` ${cell(value)}`}`;
    return { text, columns: [column], operator, value };
  }
  return { nodes: [name, menu, slot, hint], read };
}

function ruleRow(columns, { rule } = { rule: { left: columns[0].name, op: "<=", right: columns[1].name } }) {
  const sides = [
    columnMenu(columns, "Left column", rule.left),
    columnMenu(columns, "Right column", rule.right),
  ];
  const menu = el("select", { ariaLabel: "Comparison" }, options(COMPARISONS));
  const weight = el("input", { type: "number", min: 0, step: "any", placeholder: "always" });
  menu.selectedIndex = COMPARISONS.indexOf(rule.op);
  weight.value = rule.weight ?? "";
  function read() {
    const [[left, right], op] = [sides.map((side) => columns[side.value].name), COMPARISONS[menu.value]];
    const soft = weight.value && { weight: weight.valueAsNumber };
    return { text: `${left} ${op} ${right}`, columns: [left, right], rule: { left, op, right, ...soft } };
  }
  return { nodes: [sides[0], menu, sides[1], el("label", {}, "Weight", weight)], read };
}
