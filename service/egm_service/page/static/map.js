// The map to explore: equal scales, zoom, hover and search.

import { byId, number, svg } from "./dom.js";

const CROWD = 110;
const MOST_LABELS = 160;
const NUDGES = [[1, 0], [-1, 0], [0, -1], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]];
const AROUND = Array.from({ length: 16 }, (_, k) => [+Math.cos((k * Math.PI) / 8).toFixed(2), Math.sin((k * Math.PI) / 8)]);
const REACHES = [0, 12, 26, 42, 60]; // Pixels between a point and its label, nearest first.
const TICK_ROOM = 16;

const frame = byId("map");
let scene = null; // { sides: [{ kind, points: [{ label, at, covariance }] }], edges, confidence }
let axes = [0, 1];
let view = null; // The centre, and pixels for one unit.
let wanted = "";
let drawn = [];

export function showMap(next) {
  scene = next;
  setAxes(0, 1);
}

export function setEdges(edges) {
  scene.edges = edges;
  draw();
}

export function setAxes(x, y) {
  axes = [x, y];
  reset();
}

export function find(text) {
  wanted = text.trim().toLowerCase();
  draw();
}

export function reset() {
  const { width, height } = frame.getBoundingClientRect();
  const points = scene.sides.flatMap((side) => side.points);
  const [across, up] = axes.map((k) =>
    points.reduce(([low, high], { at }) => [Math.min(low, at[k]), Math.max(high, at[k])], [Infinity, -Infinity]));
  const fits = ([low, high], room) => room / Math.max(high - low, 1e-3);
  view = {
    x: (across[0] + across[1]) / 2,
    y: (up[0] + up[1]) / 2,
    scale: Math.min(fits(across, 0.82 * width), fits(up, 0.86 * height)),
  };
  draw();
}

export function zoom(factor, dx = 0, dy = 0) {
  const kept = (1 - 1 / factor) / view.scale; // The point under the pointer stays there.
  view = { x: view.x + dx * kept, y: view.y - dy * kept, scale: view.scale * factor };
  draw();
}

function pan(dx, dy) {
  view = { ...view, x: view.x - dx / view.scale, y: view.y + dy / view.scale };
  draw();
}

function draw() {
  const { width, height } = frame.getBoundingClientRect();
  if (!scene || !width) return;
  const toX = (value) => width / 2 + (value - view.x) * view.scale;
  const toY = (value) => height / 2 - (value - view.y) * view.scale;
  const place = (at) => [toX(at[axes[0]]), toY(at[axes[1]])];
  const layers = grid(width, height, toX, toY);
  const edges = (scene.edges ?? []).map(([from, to]) => `M${place(from)}L${place(to)}`);
  layers.push(svg("path", { class: "edges", d: edges.join("") }));
  drawn = [];
  for (const { kind, points } of scene.sides) {
    const visible = points
      .map((point) => ({ ...point, kind, xy: place(point.at) }))
      .filter(({ xy: [x, y] }) => x > 0 && x < width && y > 0 && y < height);
    const crowded = visible.length > CROWD;
    for (const point of visible) {
      Object.assign(point, { crowded, found: wanted !== "" && point.label.toLowerCase().includes(wanted) });
      if (point.covariance && !crowded) layers.push(ellipse(point));
    }
    const d = visible.map(({ xy }) => marker(kind, xy, crowded ? 2.3 : 4)).join("");
    layers.push(svg("path", { class: crowded ? `${kind} crowd` : kind, d }));
    drawn = drawn.concat(visible);
  }
  const rings = drawn.filter((point) => point.found).slice(0, MOST_LABELS);
  layers.push(...rings.map(({ xy }) => svg("circle", { class: "found", cx: xy[0], cy: xy[1], r: 9 })));
  frame.replaceChildren(...layers, ...labels(width, height));
}

function grid(width, height, toX, toY) {
  const rough = 90 / view.scale;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const ticks = (centre, room) => {
    const first = Math.ceil((centre - room / 2 / view.scale) / step);
    return Array.from({ length: room / view.scale / step + 1 }, (_, k) => +((first + k) * step).toPrecision(9));
  };
  const line = (value, d) => svg("path", { class: value ? "grid" : "zero", d });
  const text = (value, x, y) => svg("text", { class: "tick", x, y }, String(value));
  return [
    ...ticks(view.x, width).filter((x) => toX(x) < width - 30).flatMap((x) => [line(x, `M${toX(x)} 0V${height}`), text(x, toX(x) + 3, height - 6)]),
    ...ticks(view.y, height - 40).flatMap((y) => [line(y, `M0 ${toY(y)}H${width}`), text(y, 4, toY(y) - 3)]),
  ];
}

function marker(kind, [x, y], r) {
  if (kind === "columns") return `M${x} ${y - 1.2 * r}l${1.1 * r} ${2 * r}h${-2.2 * r}z`;
  return `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
}

function ellipse({ covariance, kind, xy: [cx, cy] }) {
  const [a, b, c] = [covariance[axes[0]][axes[0]], covariance[axes[0]][axes[1]], covariance[axes[1]][axes[1]]];
  const gap = Math.hypot((a - c) / 2, b);
  const radius = (variance) => view.scale * Math.sqrt(-2 * Math.log(1 - scene.confidence) * Math.max(variance, 0));
  const transform = `rotate(${(-Math.atan2(2 * b, a - c) * 90) / Math.PI} ${cx} ${cy})`;
  return svg("ellipse", { class: kind, cx, cy, rx: radius((a + c) / 2 + gap), ry: radius((a + c) / 2 - gap), transform });
}

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "italic 12px system-ui, sans-serif";

/** Each beside its point, or else further off at the end of a line. Zooming in makes room for more. */
function labels(width, height) {
  const named = drawn.filter((point) => point.found || !point.crowded).sort((a, b) => b.found - a.found);
  const taken = named.slice(0, 2 * MOST_LABELS).map(({ xy: [x, y] }) => [x - 4, y - 4, x + 4, y + 4]);
  const free = ([left, top, right, bottom]) =>
    left > 0 && top > 0 && right < width && bottom < height - TICK_ROOM &&
    taken.every((box) => left >= box[2] || right <= box[0] || top >= box[3] || bottom <= box[1]);
  const nodes = [];
  let waiting = named.slice(0, MOST_LABELS);
  let placed = 0;
  for (const reach of REACHES) {
    waiting = waiting.filter(({ label, kind, found, xy: [x, y] }) => {
      const text = label.length > 32 ? `${label.slice(0, 31)}…` : label;
      const half = ruler.measureText(text).width / 2 + 1;
      const boxes = (reach ? AROUND : NUDGES)
        .map(([dx, dy]) => [x + Math.sign(dx) * (half + (found ? 11 : 6)) + dx * reach, y + dy * (13 + reach)])
        .map(([cx, cy]) => [cx - half, cy - 7, cx + half, cy + 7]);
      const box = boxes.find(free) ?? (found && boxes[0]);
      if (!box) return true;
      taken.push(box);
      placed += 1;
      if (reach) nodes.unshift(leader(kind, x, y, box));
      nodes.push(svg("text", { class: kind, x: box[0] + 1, y: box[3] - 3, "font-weight": found ? 700 : 400 }, text));
      return false;
    });
  }
  const left = drawn.length - placed;
  byId("unlabelled").textContent = left ? `No room for ${number(left)} of the labels: zoom in, or search for one.` : "";
  return nodes;
}

function leader(kind, x, y, [left, top, right, bottom]) {
  const [x2, y2] = [Math.min(Math.max(x, left), right), Math.min(Math.max(y, top), bottom)];
  return svg("line", { class: kind, x1: x, y1: y, x2, y2 });
}

function pointer(event) {
  const { left, top } = frame.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

frame.addEventListener("pointermove", (event) => {
  if (event.buttons) pan(event.movementX, event.movementY);
  const [x, y] = pointer(event);
  const distance = ({ xy }) => Math.hypot(xy[0] - x, xy[1] - y);
  const near = drawn.filter((point) => distance(point) < 12).sort((a, b) => distance(a) - distance(b));
  const tooltip = byId("tooltip");
  tooltip.hidden = !near.length;
  tooltip.textContent = near.slice(0, 4).map(({ label, at }) => `${label}  (${number(axes.map((k) => at[k]))})`).join("\n");
  Object.assign(tooltip.style, { left: `${x + 14}px`, top: `${y + 14}px` });
});
frame.addEventListener("pointerleave", () => (byId("tooltip").hidden = true));
frame.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [x, y] = pointer(event);
  zoom(Math.exp(-Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 200, 0.3)), x - frame.clientWidth / 2, y - frame.clientHeight / 2);
}, { passive: false });
frame.addEventListener("keydown", (event) => {
  const action = {
    ArrowLeft: () => pan(40, 0), ArrowRight: () => pan(-40, 0), ArrowUp: () => pan(0, 40), ArrowDown: () => pan(0, -40),
    "+": () => zoom(1.4), "=": () => zoom(1.4), "-": () => zoom(1 / 1.4), 0: reset,
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  action();
});
new ResizeObserver(() => scene && frame.clientWidth && reset()).observe(frame);
