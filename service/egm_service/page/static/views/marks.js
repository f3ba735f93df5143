// A scene in one view, as SVG. As in the service's pictures, a crowd is drawn small and a throng as a density.

import { placeLabels } from "./names.js";
import { arrows, centroidsOf, chains, diamonds, head, short, tipsOf } from "./overlays.js";
import { html } from "./parts.js";

const [CROWD, DENSE, MOST_DOTS] = [110, 2000, 20_000];
const FEW = 40; // So many points in view have their ellipses, and are named even if they are quiet.
const MOST_FOUND = 40;
const SECTORS = 12;
const HEXAGON = 7; // Its radius in pixels.
const SHADES = 8;
const HEAD_AT = 0.75; // Of the way along an edge. At its end, it would hide the point.

export function projection({ x, y, scale }, { width, height }) {
  return {
    at: (place) => [width / 2 + (place[0] - x) * scale, height / 2 - (place[1] - y) * scale],
    inside: ([px, py]) => px > 0 && px < width && py > 0 && py < height,
  };
}

/** `isZoomed` brings the names and the ellipses that the whole scene has no room for. */
export function layersOf(scene, view, size, found, isZoomed) {
  const { at, inside } = projection(view, size);
  const visible = scene.sides.map(({ places }) => [...places.keys()].filter((k) => inside(at(places[k]))));
  const plain = visible.map((indices, k) => (scene.sides[k].groups || scene.edges ? 0 : indices.length));
  const dense = Math.max(...plain) > DENSE ? plain.indexOf(Math.max(...plain)) : -1;
  const [behind, marks, named, outermost, rings] = [[], [], [[], []], [], []];
  let nameable = 0;
  scene.sides.forEach((side, which) => {
    const inView = visible[which];
    const crowded = inView.length > (side.quiet ? FEW : CROWD) || (side.quiet && !isZoomed);
    const point = (k) => ({
      text: side.texts[k], xy: at(side.places[k]), kind: which ? "columns" : "rows",
      colour: side.groups ? scene.groups[side.groups[k]].colour : side.colour,
      radius: (crowded ? 2.3 : 4) * Math.sqrt(side.sizes?.[k] ?? 1),
    });
    const isInView = (k) => inside(at(side.places[k]));
    const sought = new Set(found[which].filter(isInView).slice(0, MOST_FOUND));
    rings.push(...[...sought].map((k) => ({ ...point(k), text: wholeText(side, k), radius: 9, found: true })));
    if (which === dense) behind.push(density(inView.map((k) => at(side.places[k])), side.colour));
    else (side.quiet ? behind : marks).push(markers(inView.filter((_, k) => k % Math.ceil(inView.length / MOST_DOTS) === 0).map(point), crowded, side.quiet));
    const outlined = new Set([...side.outlined.filter(isInView), ...sought, ...(isZoomed && inView.length <= FEW ? inView : [])]);
    behind.push([...outlined].filter((k) => side.ellipses?.[k][0]).map((k) => ellipse(point(k), side.ellipses[k], view.scale)));
    const deserving = new Set([...side.named.filter(isInView), ...(crowded ? [] : inView)]);
    named[which] = [...deserving].filter((k) => !sought.has(k)).map(point);
    if (crowded && isZoomed && !side.quiet) outermost.push(...rim(inView, side.places).filter((k) => !sought.has(k) && !deserving.has(k)).map(point));
    nameable += side.quiet && crowded ? sought.size : inView.length;
  });
  const leading = [...centroidsOf(scene, at), ...tipsOf(scene, at)].filter(({ xy }) => inside(xy));
  if (scene.sides[0].quiet || scene.arrows) named.reverse();
  const labels = placeLabels([...rings, ...leading, ...named.flat()], outermost, size);
  const circles = rings.map(({ xy: [cx, cy], radius }) => html`<circle class="found" cx=${cx} cy=${cy} r=${radius} />`);
  return {
    nodes: [grid(view, size, at, scene.origin), behind, scene.edges && edges(scene.edges, at), chains(scene, at), marks, arrows(scene, at), diamonds(scene, at), circles, labels.nodes],
    unnamed: nameable + leading.length - labels.placed,
    dense: dense >= 0,
  };
}

/** Along a chain, a point's text is only its answer. */
const wholeText = ({ labels, texts }, k) => (labels[k].endsWith(texts[k]) ? labels[k] : texts[k]);

function grid(view, { width, height }, at, origin) {
  const rough = 90 / view.scale;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const ticks = (centre, room) => {
    const first = Math.ceil((centre - room / 2 / view.scale) / step);
    return Array.from({ length: room / view.scale / step + 1 }, (_, k) => +((first + k) * step).toPrecision(9));
  };
  const tick = (value, d, x, y) => html`<path class=${origin && !value ? "zero" : "grid"} d=${d} /><text class="tick" x=${x} y=${y}>${value}</text>`;
  return [
    ticks(view.x, width - 60).map((value) => [value, at([value, 0])[0]]).map(([value, x]) => tick(value, `M${x} 0V${height}`, x + 3, height - 6)),
    ticks(view.y, height - 40).map((value) => [value, at([0, value])[1]]).map(([value, y]) => tick(value, `M0 ${y}H${width}`, 4, y - 3)),
  ];
}

/** One path for each value of `by`, since thousands of elements would be slow. */
function joined(items, by, shape) {
  const paths = new Map();
  for (const item of items) paths.set(by(item), (paths.get(by(item)) ?? "") + shape(item));
  return [...paths];
}

function markers(points, crowded, quiet) {
  const shape = ({ kind, xy: [x, y], radius: r }) =>
    kind === "columns"
      ? `M${short([x, y - 1.2 * r])}l${short([1.1 * r, 2 * r])}h${short([-2.2 * r])}z`
      : `M${short([x - r, y])}a${short([r, r])} 0 1 0 ${short([2 * r, 0])}a${short([r, r])} 0 1 0 ${short([-2 * r, 0])}`;
  return joined(points, ({ colour }) => colour, shape).map(([colour, d]) => html`<path class=${`${points[0].kind} ${crowded ? "crowd" : ""} ${quiet && crowded ? "quiet" : ""}`} color=${colour} d=${d} />`);
}

function density(places, colour) {
  const [across, down] = [Math.sqrt(3) * HEXAGON, 3 * HEXAGON];
  const counts = new Map();
  for (const [x, y] of places) {
    // Hexagons' centres are two grids, one shifted by half a cell. The nearer centre has the point.
    const [a, b] = [[Math.round(x / across), Math.round(y / down)], [Math.floor(x / across) + 0.5, Math.floor(y / down) + 0.5]];
    const gap = ([i, j]) => (i * across - x) ** 2 + (j * down - y) ** 2;
    const [i, j] = gap(a) < gap(b) ? a : b;
    counts.set(i * 2e4 + j, (counts.get(i * 2e4 + j) ?? 0) + 1);
  }
  const most = Math.log(Math.max(2, ...counts.values()));
  const [w, h] = [across / 2, HEXAGON / 2];
  const outline = `l${w} ${h}v${HEXAGON}l${-w} ${h}l${-w} ${-h}v${-HEXAGON}z`;
  const shape = ([key]) => `M${(Math.floor(key / 1e4) / 2) * across} ${(key % 1e4) * down - HEXAGON}${outline}`;
  return joined(counts, ([, size]) => Math.round((SHADES * Math.log(size)) / most), shape).map(([shade, d]) =>
    html`<path class="density" fill=${colour} opacity=${0.1 + (0.45 * shade) / SHADES} d=${d} />`);
}

const ellipse = ({ xy: [cx, cy], colour, kind }, [long, wide, angle], scale) =>
  html`<ellipse class=${kind} color=${colour} cx=${cx} cy=${cy} rx=${long * scale} ry=${wide * scale} transform=${`rotate(${-angle} ${cx} ${cy})`} />`;

function edges({ ends, widths, arrows: hasHeads }, at) {
  const lines = ends.map((edge, k) => ({ from: at(edge), to: at(edge.slice(2)), width: Math.round(2 * widths[k]) / 2 }));
  const headOf = ({ from, to }) => head(from, from.map((start, k) => start + HEAD_AT * (to[k] - start)));
  return html`
    <g opacity=${Math.min(Math.max(7 / Math.sqrt(ends.length), 0.12), 0.6)}>
      ${joined(lines, ({ width }) => width, ({ from, to }) => `M${short(from)}L${short(to)}`).map(([width, d]) => html`<path class="edges" stroke-width=${width} d=${d} />`)}
      ${hasHeads && html`<path class="arrows" d=${lines.map(headOf).join("")} />`}
    </g>`;
}

/** The outermost in each direction. */
function rim(chosen, places) {
  const centre = [0, 1].map((axis) => chosen.reduce((sum, k) => sum + places[k][axis], 0) / chosen.length);
  const best = new Map();
  for (const k of chosen) {
    const [dx, dy] = [places[k][0] - centre[0], places[k][1] - centre[1]];
    const [sector, gap] = [Math.floor((SECTORS * Math.atan2(dy, dx)) / (2 * Math.PI)), dx * dx + dy * dy];
    if (!(best.get(sector)?.gap >= gap)) best.set(sector, { k, gap });
  }
  return [...best.values()].map(({ k }) => k);
}
