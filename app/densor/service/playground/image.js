// Image models: pictures of pixel arrays, and an editor whose record is { image: [[...]] }.

import { el, quiet } from "./dom.js";

const UNOBSERVED = [190, 222, 225];

export const isImageModel = (model) => Array.isArray(model.example.image);

export function picture(image, model) {
  const { min: low, max: high } = model.columns[0];
  const shade = (value) => (255 * (value - low)) / (high - low || 1);
  const colours = image.flat().flatMap((pixel) => {
    const channels = [pixel].flat();
    if (channels.includes(null)) return [...UNOBSERVED, 255];
    return [...[0, 1, 2].map((index) => shade(channels[index] ?? channels[0])), 255];
  });
  const [width, height] = [image[0].length, image.length];
  const canvas = el("canvas", { width, height, role: "img", ariaLabel: `An image of ${width} by ${height} pixels` });
  canvas.className = "picture";
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(colours), width, height), 0, 0);
  return canvas;
}

export function imageEditor(model, onEdit) {
  const height = model.example.image.length;
  const frame = el("div", { className: "frame" });
  const shown = el("input", { type: "range", min: 1, max: height, value: height });
  let image;
  const hide = (part) => (Array.isArray(part) ? part.map(hide) : null);
  const read = () => ({ image: image.map((row, index) => (index < shown.valueAsNumber ? row : hide(row))) });
  const paint = () => frame.replaceChildren(picture(read().image, model));
  shown.oninput = () => {
    paint();
    onEdit();
  };
  return {
    nodes: [
      frame,
      el("label", { className: "controls" }, "Rows observed", shown),
      quiet("Hide the lower rows, then draw samples to see the model complete the image."),
    ],
    read,
    write(record) {
      image = record.image;
      paint();
    },
    mark() {},
  };
}
