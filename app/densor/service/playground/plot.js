// Charts with one value marked, drawn by uPlot.

import { el } from "./dom.js";

const HEIGHT = 190;
const FONT = "12px system-ui, sans-serif";

export const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

/** `marker` is { x, text } or undefined, and `axis` is a scale's. */
export function barChart({ centres, shares, width }, marker, axis, description) {
  // A column that the others fix has one bar, which widens so that the plot can reach the marker.
  if (centres.length === 1 && Number.isFinite(marker?.x))
    width = Math.max(width, Math.abs(marker.x - centres[0]) / 30);
  const margin = centres.length === 1 ? 8 * width : width;
  const disp = {
    x0: { unit: 1, values: () => centres.map((centre) => centre - 0.44 * width) },
    size: { unit: 1, values: () => [0.88 * width] },
  };
  const bars = {
    fill: colour("--accent"),
    width: 0,
    points: { show: false },
    paths: uPlot.paths.bars({ disp }),
  };
  return chart({
    data: [centres, shares],
    series: [bars],
    x: { ...axis, range: extent(centres[0] - margin, centres.at(-1) + margin, marker?.x) },
    y: {
      range: (_, __, top) => [0, 1.15 * top],
      values: (_, ticks) => ticks.map((share) => `${Number((100 * share).toFixed(1))}%`),
    },
    marker,
    description,
  });
}

/** `x` and `y` each hold a `range`, and uPlot's settings for the axis. */
export function chart({ data, series, x, y, marker, description }) {
  const holder = el("div", { className: "plot", role: "img", ariaLabel: description });
  const plot = new uPlot({ ...settings(x, y), series: [{}, ...series] }, data, holder);
  if (marker) plot.over.append(markerLine(marker, x.range));
  const observer = new ResizeObserver(() => {
    if (holder.isConnected) return plot.setSize({ width: holder.clientWidth, height: HEIGHT });
    observer.disconnect();
    plot.destroy();
  });
  observer.observe(holder);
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

function settings({ zone, range, ...ticks }, { range: heights, ...levels }) {
  const common = { font: FONT, stroke: colour("--quiet"), ticks: { show: false } };
  return {
    width: 300,
    height: HEIGHT,
    padding: [16, 36, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    tzDate: (seconds) => uPlot.tzDate(new Date(1000 * seconds), zone),
    scales: { x: { time: Boolean(zone), range }, y: { range: heights } },
    axes: [
      { ...common, grid: { show: false }, size: zone ? 44 : 28, space: 90, ...ticks },
      { ...common, size: 46, grid: { stroke: colour("--line"), width: 1 }, ...levels },
    ],
  };
}
