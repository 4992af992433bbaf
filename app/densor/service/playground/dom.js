// Builds elements. Strings always become text nodes, so users' text is never read as markup.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const quiet = (text) => el("p", { className: "quiet" }, text);

export const button = (text, onclick, properties = {}) =>
  el("button", { type: "button", onclick, ...properties }, text);

export const options = (texts) => texts.map((text, index) => new Option(text, index));

export function bar(share, className = "") {
  const fill = el("span");
  fill.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return el("span", { className: `bar ${className}` }, fill);
}

export function table(name, header, rows) {
  const head = el(
    "tr",
    {},
    header.map((title) => el("th", { scope: "col" }, title)),
  );
  const body = rows.map((cells) =>
    el(
      "tr",
      {},
      cells.map((cell) => el("td", {}, cell)),
    ),
  );
  const grid = el("table", {}, el("thead", {}, head), el("tbody", {}, body));
  return el("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: name }, grid);
}
