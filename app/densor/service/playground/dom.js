// Builds elements. Strings always become text nodes, so users' text is never read as markup.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const quiet = (text) => el("p", { className: "quiet" }, text);

export const notice = (text) => el("p", { className: "notice" }, text);

export const button = (text, onclick, properties = {}) =>
  el("button", { type: "button", onclick, ...properties }, text);

export const options = (texts) => texts.map((text, index) => new Option(text, index));

export function bar(share, className = "") {
  const fill = el("span");
  fill.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return el("span", { className: `bar ${className}` }, fill);
}

/** Each cell knows its column's title, which a narrow screen shows beside it. */
export function tableRow(header, cells, className = "") {
  const row = el("tr", { className });
  cells.forEach((cell, index) => (row.appendChild(el("td", {}, cell)).dataset.title = header[index]));
  return row;
}

/** A row is a list of cells, or a `tableRow`. */
export function table(name, header, rows, className = "") {
  const titles = header.map((title) => el("th", { scope: "col" }, title));
  const body = rows.map((row) => (Array.isArray(row) ? tableRow(header, row) : row));
  const grid = el("table", { className }, el("thead", {}, el("tr", {}, titles)), el("tbody", {}, body));
  return el("div", { className: "scroll", tabIndex: 0, role: "region", ariaLabel: name }, grid);
}

/** The Clipboard API is missing on plain HTTP, where many internal servers run. */
export function copyButton(caption, text) {
  const copy = button(caption, () => {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    copy.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.removeEventListener("copy", fill);
  });
  copy.onblur = () => (copy.textContent = caption);
  return copy;
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  el("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
