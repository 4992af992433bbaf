// One control for one value of a column. It reads as undefined while blank.

import { el, options } from "./dom.js";

const MENU_LABELS = 60;

let lists = 0;

export function valueInput(column, properties) {
  const isShortList = column.labels && column.labels.length <= MENU_LABELS;
  return isShortList ? menu(column, properties) : textBox(column, properties);
}

function menu(column, { placeholder, ...properties }) {
  const control = el("select", properties);
  let values;
  function write(value) {
    // A file's row may hold a label that training never showed.
    const isNew = value !== undefined && !column.labels.some((label) => String(label) === String(value));
    values = [undefined, ...column.labels, ...(isNew ? [value] : [])];
    control.replaceChildren(new Option(`(${placeholder})`, ""), ...options(values.slice(1)));
    control.selectedIndex = value === undefined ? 0 : values.map(String).lastIndexOf(String(value));
  }
  write(undefined);
  return { control, nodes: [control], read: () => values[control.selectedIndex], write };
}

function textBox(column, properties) {
  const control = el("input", { autocomplete: "off", spellcheck: false, ...properties });
  const nodes = [control];
  if (column.labels) {
    const suggestions = column.labels.map((label) => new Option(label));
    nodes.push(el("datalist", { id: `labels-${(lists += 1)}` }, suggestions));
    control.setAttribute("list", nodes[1].id);
  }
  function read() {
    const text = control.value.trim();
    if (!text) return undefined;
    return "min" in column ? asNumber(text) : text;
  }
  return { control, nodes, read, write: (value) => (control.value = value ?? "") };
}

/** A number where that loses no digit; otherwise the text, for the service to read or refuse. */
function asNumber(text) {
  const number = Number(text);
  const isPlain =
    /^-?\d+(\.\d+)?(e[+-]?\d{1,2})?$/i.test(text) && Math.abs(number) <= Number.MAX_SAFE_INTEGER;
  return isPlain ? number : text;
}
