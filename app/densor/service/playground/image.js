// Image models: pictures of pixel arrays, and an editor whose record is { image: [[...]] }.

import { button, el, quiet } from "./dom.js";

const UNOBSERVED = [190, 222, 225];
const NOISE = 0.15;

export const isImageModel = (model) => model.columns[0].kind === "image";

export function picture(image, model) {
  const {
    min,
    max,
    shape: [height, width],
  } = model.columns[0];
  const shade = (value) => (255 * (value - min)) / (max - min || 1);
  const colours = image.flat().flatMap((pixel) => {
    const channels = [pixel].flat();
    if (channels.includes(null)) return [...UNOBSERVED, 255];
    return [...[0, 1, 2].map((index) => shade(channels[index] ?? channels[0])), 255];
  });
  const ariaLabel = `An image of ${width} by ${height} pixels`;
  const canvas = el("canvas", { className: "picture", width, height, role: "img", ariaLabel });
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(colours), width, height), 0, 0);
  return canvas;
}

/** The same interface as `recordEditor`, with a column for each pixel. */
export function imageEditor(model, onEdit) {
  const [column] = model.columns;
  const [height] = column.shape;
  const columns = pixelNames("image", column.shape).map((name) => ({ ...column, name }));
  const frame = el("div", { className: "frame" });
  const rows = el("input", { type: "range", name: "rows", min: 1, max: height, value: height });
  let image;
  rows.oninput = () => edit(image);
  const observed = () => firstValues(image, (rows.valueAsNumber * columns.length) / height);
  function write(record) {
    image = hasShape(record.image, column.shape) ? record.image : model.example.image;
    const seen = image.findLastIndex((row) => row.flat().some((value) => value !== null)) + 1;
    if (seen < height) rows.value = seen;
    frame.replaceChildren(picture(observed(), model));
  }
  function edit(changed) {
    image = changed;
    frame.replaceChildren(picture(observed(), model));
    onEdit();
  }
  const noise = button("Add noise", () => edit(mapValues(image, (value) => jitter(value, column))));
  return {
    nodes: [
      frame,
      el("div", { className: "controls" }, el("label", {}, "Rows observed", rows), noise),
      quiet("Hide the lower rows, then draw samples to see the model complete the image."),
    ],
    names: ["image"],
    columns,
    firstTarget: Math.floor(columns.length / 2),
    evidence: "given the pixels before it",
    read: () => ({ image: observed() }),
    around: (index) => [{ image: firstValues(observed(), index + 1) }, image.flat(2)[index]],
    write,
    mark() {},
  };
}

function pixelNames(prefix, [size, ...rest]) {
  if (size === undefined) return [prefix];
  return Array.from({ length: size }, (_, index) => pixelNames(`${prefix}[${index}]`, rest)).flat();
}

function hasShape(part, [size, ...rest]) {
  if (size === undefined) return !Array.isArray(part);
  return Array.isArray(part) && part.length === size && part.every((inner) => hasShape(inner, rest));
}

const mapValues = (part, change) =>
  Array.isArray(part) ? part.map((p) => mapValues(p, change)) : change(part);

function firstValues(image, count) {
  let seen = 0;
  return mapValues(image, (value) => (seen++ < count ? value : null));
}

function jitter(value, { min, max, step }) {
  if (value === null) return null;
  const moved = Math.min(Math.max(value + NOISE * (max - min) * (Math.random() - 0.5), min), max);
  return step ? Math.round(moved) : moved;
}
