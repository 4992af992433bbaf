// Each entity's events on a time line, with this record on it. The page only reads history, and adds none.

import { send } from "./api.js";
import { $, button, el, quiet, table } from "./dom.js";
import { cell, counted } from "./format.js";
import { Panel } from "./panel.js";
import { chart, colour } from "./plot.js";
import { scaleOf } from "./scale.js";

const HOUR = 3600;
const LISTED_EVENTS = 50;
const CHARACTER_PIXELS = 8;

const panel = new Panel("#history");

/** `drop` leaves only what the server remembers, without the `past` of a file or a sample. */
export function showHistory(model, record, plotted, past, drop) {
  $("#history").hidden = !model.events;
  if (!model.events) return;
  const back = button("Use only what the server remembers", drop, { className: "plain" });
  const source = past && `from ${past.source}${past.isAdded ? " and the server" : ""} · `;
  $("#history-source").replaceChildren(...(past ? [source, back] : ["as the server remembers it"]));
  const json = { model: model.reference, records: [record] };
  panel.show({ path: "history", json: { ...json, history: past?.records } }, async (answer, signal) => {
    const remembered = past?.isAdded && (await send({ path: "history", json }, signal));
    const { entities } = model.events;
    const events = entities.map((name) =>
      union(answer.results[0][name], remembered?.results?.[0][name] ?? []),
    );
    return [
      ...entities.flatMap((name, place) => entity(model, record, plotted, name, events[place])),
      events.every(({ length }) => !length) &&
        quiet("To see a history, name an entity that has one, open a row of a file, or draw another record."),
    ];
  });
}

/** A file's rows may also be remembered. */
function union(own, others) {
  const key = ({ time, values }) => JSON.stringify([time, values]);
  const known = new Set(own.map(key));
  return [...others.filter((event) => !known.has(key(event))), ...own];
}

function entity(model, record, plotted, name, events) {
  if ((record[name] ?? null) === null) return [quiet(`With no ${name}, the record has no such history.`)];
  const title = `${name} ${cell(record[name])}`;
  if (!events.length) return [el("p", {}, el("b", {}, title), " has no history, so it is judged as new.")];
  const scale = scaleOf(columnOf(model, model.events.time));
  const time = record[model.events.time];
  const now = scale.reads(time) ? scale.place(time) : undefined;
  const placed = events.map((event) => ({ ...event, x: scale.place(event.time) })).sort((a, b) => a.x - b.x);
  const later = placed.filter(({ x }) => x >= now).length;
  const anomalies = events.filter(({ anomaly }) => anomaly).length;
  const height = [plotted, ...model.columns].find((column) => isQuantity(column, events));
  const summary = [
    now === undefined ? counted(events.length, "event") : counted(events.length - later, "earlier event"),
    later > 0 && `${later} not earlier (hollow, and not counted)`,
    anomalies > 0 && `${anomalies} known as fraud (orange)`,
  ];
  const text = `${summary.filter(Boolean).join(", ")}.${height ? ` The height is ${height.name}.` : ""}`;
  return [
    el("p", {}, el("b", {}, title), `: ${text}`),
    timeLine(placed, { x: now, values: record }, height, scale.axis, `${title}: ${text}`),
    listing(title, placed, model.events.time, scale),
  ];
}

const columnOf = (model, name) => model.columns.find((column) => column.name === name);

const isQuantity = (column, events) =>
  !column.labels &&
  !("zone" in column) &&
  events.some(({ values }) => typeof values[column.name] === "number");

function timeLine(events, own, column, axis, description) {
  const points = [...events, ...(own.x === undefined ? [] : [own])].toSorted((a, b) => a.x - b.x);
  const heightOf = ({ values }) =>
    !column ? 0 : typeof values[column.name] === "number" ? values[column.name] : null;
  const styles = {
    earlier: { stroke: colour("--accent"), fill: colour("--accent"), size: 7 },
    later: { stroke: colour("--quiet"), fill: colour("--card"), size: 7 },
    anomaly: { stroke: colour("--odd"), fill: colour("--odd"), size: 8 },
    own: { stroke: colour("--odd"), fill: colour("--card"), size: 14, width: 3 },
  };
  const styleOf = (point) =>
    point === own ? "own" : point.anomaly ? "anomaly" : point.x >= own.x ? "later" : "earlier";
  const heights = Object.keys(styles).map((style) =>
    points.map((p) => (styleOf(p) === style ? heightOf(p) : null)),
  );
  const margin = Math.max((points.at(-1).x - points[0].x) / 30, HOUR);
  const widest = (_chart, labels) =>
    16 + CHARACTER_PIXELS * Math.max(...(labels ?? []).map(({ length }) => length), 3);
  return chart({
    data: [points.map(({ x }) => x), ...heights],
    series: Object.values(styles).map((style) => ({ paths: () => null, points: { show: true, ...style } })),
    x: { ...axis, range: [points[0].x - margin, points.at(-1).x + margin] },
    y: column
      ? {
          range: (_, low, high) => uPlot.rangeNum(low, high, 0.2, true),
          values: scaleOf(column).axis.values,
          size: widest,
        }
      : { range: [-1, 1], values: (_, ticks) => ticks.map(() => ""), grid: { show: false } },
    marker: own.x !== undefined && { x: own.x, text: "this record" },
    description,
  });
}

function listing(title, events, time, scale) {
  const names = Object.keys(events[0].values);
  const row = (event) => [
    scale.text(event.time),
    ...names.map((name) => cell(event.values[name])),
    event.anomaly && el("mark", {}, "fraud"),
  ];
  const rows = events.slice(-LISTED_EVENTS).toReversed().map(row);
  const caption = el("summary", {}, `The latest ${counted(rows.length, "event")}`);
  return el("details", {}, caption, table(`Events of ${title}`, [time, ...names, "Known as"], rows));
}
