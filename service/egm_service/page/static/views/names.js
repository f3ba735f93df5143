// Put labels beside their points, clear of each other. Zooming in makes room for more.

import { html } from "./parts.js";

const NUDGES = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]];
const AROUND = Array.from({ length: 16 }, (_, k) => [Math.cos, Math.sin].map((wave) => +wave((k * Math.PI) / 8).toFixed(2)));
const REACHES = [0, 12, 26, 42, 60]; // Pixels between a point and its label, nearest first.
const [LINE, TICK_ROOM] = [14, 16];

const ruler = document.createElement("canvas").getContext("2d");

/**
 * Earlier points choose first, and `extras` take what room is left. Those in bold choose before all others,
 * and may cover a marker. One that was found is always named.
 */
export function placeLabels(points, extras, { width, height }) {
  const boxOf = ({ xy: [x, y], radius: r }) => [x - r, y - r, x + r, y + r];
  const [bold, plain] = [true, false].map((wanted) => points.filter(({ found, isBold = found }) => Boolean(isBold) === wanted));
  const taken = bold.map(boxOf);
  const inside = ([left, top, right, bottom]) => left > 0 && top > 0 && right < width && bottom < height - TICK_ROOM;
  const free = (box) => inside(box) && taken.every((other) => box[0] >= other[2] || box[2] <= other[0] || box[1] >= other[3] || box[3] <= other[1]);
  const [leaders, texts] = [[], []];

  const place = (reach) => ({ text, kind, colour, found, isBold = found, radius, xy: [x, y] }) => {
    const lines = text.split("\n");
    ruler.font = `${kind === "columns" ? "italic " : ""}${isBold ? "bold " : ""}12px system-ui, sans-serif`;
    const [wide, high] = [Math.max(...lines.map((line) => ruler.measureText(line).width)) / 2 + 1, (LINE * lines.length) / 2];
    const boxes = (reach ? AROUND : NUDGES)
      .map(([dx, dy]) => [x + Math.sign(dx) * (wide + radius + 2) + dx * reach, y + dy * (high + radius + 2 + reach)])
      .map(([cx, cy]) => [cx - wide, cy - high, cx + wide, cy + high]);
    const box = boxes.find(free) ?? (found && (boxes.find(inside) ?? boxes[0]));
    if (!box) return true;
    taken.push(box);
    const [x2, y2] = [Math.min(Math.max(x, box[0]), box[2]), Math.min(Math.max(y, box[1]), box[3])];
    if (reach) leaders.push(html`<line color=${colour} x1=${x} y1=${y} x2=${x2} y2=${y2} />`);
    texts.push(html`
      <text class=${kind} color=${colour} font-weight=${isBold ? 700 : 400}>
        ${lines.map((line, k) => html`<tspan x=${box[0] + wide} y=${box[1] + LINE * (k + 1) - 3}>${k ? " " : ""}${line}</tspan>`)}
      </text>`);
    return false;
  };

  const placeAll = (some) => REACHES.reduce((waiting, reach) => waiting.filter(place(reach)), some);
  placeAll(bold);
  taken.push(...plain.map(boxOf));
  placeAll(plain);
  extras.forEach(place(0));
  return { nodes: [leaders, texts], placed: texts.length };
}
