// A histogram with one value marked, drawn by uPlot.

import { el } from "./dom.js";

const HEIGHT = 190;
const FONT = "12px system-ui, sans-serif";

let close = () => {};

/** `marker` is { x, text } or undefined. `axis` holds uPlot's settings for x, and a `zone` if x is a time. */
export function plot({ centres, shares, width }, marker, axis, description) {
  close();
  const holder = el("div", { className: "plot", role: "img", ariaLabel: description });
  const range = extent(centres[0] - width, centres.at(-1) + width, marker?.x);
  const chart = new uPlot(settings(range, width, axis), [centres, shares], holder);
  if (marker) chart.over.append(markerLine(marker, range));
  const observer = new ResizeObserver(() => chart.setSize({ width: holder.clientWidth, height: HEIGHT }));
  observer.observe(holder);
  close = () => {
    observer.disconnect();
    chart.destroy();
  };
  return holder;
}

/** Reaches out to the marker, but not so far that the bars vanish. */
function extent(low, high, x = low) {
  const span = high - low;
  return [
    Math.max(Math.min(low, x - span / 20), low - 2 * span),
    Math.min(Math.max(high, x + span / 20), high + 2 * span),
  ];
}

function markerLine({ x, text }, [low, high]) {
  const place = (x - low) / (high - low);
  const label = place < 0 ? `← ${text}` : place > 1 ? `${text} →` : text;
  const line = el("div", { className: place > 0.5 ? "marker flipped" : "marker" }, el("span", {}, label));
  line.style.left = `${100 * Math.min(Math.max(place, 0), 1)}%`;
  return line;
}

function settings(range, binWidth, { zone, ...ticks }) {
  const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);
  const common = { font: FONT, stroke: colour("--quiet"), ticks: { show: false } };
  const disp = {
    x0: { unit: 1, values: (chart) => chart.data[0].map((centre) => centre - 0.44 * binWidth) },
    size: { unit: 1, values: () => [0.88 * binWidth] },
  };
  return {
    width: 300,
    height: HEIGHT,
    legend: { show: false },
    cursor: { show: false },
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), zone),
    scales: { x: { time: Boolean(zone), range }, y: { range: (_, __, top) => [0, 1.15 * top] } },
    axes: [
      { ...common, grid: { show: false }, size: zone ? 44 : 28, space: 90, ...ticks },
      {
        ...common,
        size: 46,
        grid: { stroke: colour("--line"), width: 1 },
        values: (_, shares) => shares.map((share) => `${Number((100 * share).toFixed(1))}%`),
      },
    ],
    series: [
      {},
      { fill: colour("--accent"), width: 0, points: { show: false }, paths: uPlot.paths.bars({ disp }) },
    ],
  };
}
