// The most unusual rows of a file, each with its reasons and its look-alikes folded under it.

import { button, el, table, tableRow } from "./dom.js";
import { count, counted, percent } from "./format.js";
import { picture } from "./image.js";
import { mainReasons } from "./score.js";

const UNFOLDED_AT_ONCE = 50;
const NAME = "The most unusual rows";

export function recordQueue(results, sheet, verdicts, openRecord) {
  const header = ["Row", "Risk", "Verdict", "Why", ...sheet.names];
  function line(row, opening, why, reasons, className) {
    const odd = reasons.map(({ column }) => sheet.placeOf(column));
    const value = (text, place) => (odd.includes(place) ? el("mark", {}, text || "(empty)") : text);
    const marks = verdicts.buttons([row], `row ${row + 1}`);
    return tableRow(header, [...opening, marks, why, ...sheet.row(row).map(value)], className);
  }
  const lines = results.flatMap((result) => {
    const reasons = mainReasons(result);
    const alike = (row) =>
      line(row, [count(row + 1), ""], `Like row ${count(result.row + 1)}.`, reasons, "alike");
    const own = line(result.row, opening(result, openRecord), why(result), reasons);
    return result.look_alikes ? [own, fold(result, header, verdicts, alike)] : [own];
  });
  return table(NAME, header, lines, "queue");
}

export function imageQueue(results, model, openRecord) {
  const line = (result) => [
    ...opening(result, openRecord),
    picture(result.record.image, model),
    [...why(result), result.look_alikes > 0 && `And ${counted(result.look_alikes, "look-alike")}.`],
  ];
  return table(NAME, ["Row", "Risk", "Image", "Why"], results.map(line), "queue");
}

function opening({ row, record, risk, anomaly, probability }, openRecord) {
  const chance =
    probability !== undefined && el("div", { className: "quiet" }, `chance ${percent(probability)}`);
  return [
    button(count(row + 1), () => openRecord(record, row), {
      className: "plain",
      ariaLabel: `Open row ${row + 1}`,
    }),
    [el("b", { className: anomaly ? "odd" : "" }, risk.toFixed(2)), chance],
  ];
}

const why = (result) => mainReasons(result).map(({ text }) => el("div", {}, text));

/** The row that stands for an entry's look-alikes. It marks them all, or unfolds some at a time. */
function fold({ row, look_alike_rows: rows }, header, verdicts, alike) {
  const [shown, name] = [[], `${counted(rows.length, "look-alike")} of row ${count(row + 1)}`];
  function toggle() {
    const more = rows.slice(shown.length, shown.length + UNFOLDED_AT_ONCE).map(alike);
    (shown.at(-1) ?? line).after(...more);
    shown.push(...more);
    if (!more.length) for (const node of shown.splice(0)) node.remove();
    control.ariaExpanded = String(shown.length > 0);
    const left = rows.length - shown.length;
    control.textContent = !shown.length
      ? `Show ${name}`
      : left
        ? `Show more: ${count(left)} left`
        : `Hide ${name}`;
  }
  const control = button(`Show ${name}`, toggle, { className: "plain", ariaExpanded: "false" });
  const line = tableRow(
    header,
    [`+${count(rows.length)}`, "", verdicts.buttons(rows, name), control],
    "alike",
  );
  line.lastChild.colSpan = header.length - 3;
  return line;
}
