// What a scene lays over its points: covariates' arrows, groups' centroids, and lines through ordered answers.

import { html } from "./parts.js";

const HEAD = 9; // An arrow's, in pixels.
const DIAMOND = 8;

export const short = (values) => values.map((value) => value.toFixed(1)).join(" ");

/** As points to be named. */
export const tipsOf = ({ arrows: all }, at) =>
  (all?.ends ?? []).map((ends, k) => ({ text: all.texts[k], xy: at(ends.slice(2)), kind: "leading", colour: all.colour, radius: 3, isBold: true }));

export const centroidsOf = ({ centroids }, at) =>
  (centroids?.places ?? []).map((place, k) => ({ text: centroids.texts[k], xy: at(place), kind: "leading", colour: centroids.colours[k], radius: DIAMOND - 1, isBold: true }));

export const diamonds = (scene, at) =>
  centroidsOf(scene, at).map(({ xy: [x, y], colour }) => html`
    <path class="centroid" color=${colour} d=${`M${short([x, y - DIAMOND])}l${DIAMOND} ${DIAMOND}l${-DIAMOND} ${DIAMOND}l${-DIAMOND} ${-DIAMOND}z`} />`);

/** A triangle whose point is at `tip`, and that points away from `from`. */
export function head(from, tip) {
  const [dx, dy] = [tip[0] - from[0], tip[1] - from[1]];
  const [ux, uy] = [dx, dy].map((step) => (HEAD * step) / (Math.hypot(dx, dy) || 1));
  return `M${short(tip)}l${short([-ux + uy / 3, -uy - ux / 3])}l${short([(-2 * uy) / 3, (2 * ux) / 3])}z`;
}

export function arrows({ arrows: all }, at) {
  const shapes = all?.ends.map((ends) => [at(ends), at(ends.slice(2))]).map(([from, tip]) => `M${short(from)}L${short(tip)}${head(from, tip)}`);
  return all && html`<path class="covariates" color=${all.colour} d=${shapes.join("")} />`;
}

export const chains = ({ chains: all, sides }, at) =>
  all.map(({ colour, points }) => html`<path class="chain" color=${colour} d=${`M${points.map((k) => short(at(sides.at(-1).places[k]))).join("L")}`} />`);
