// A fit that has succeeded: its map, statistics, notes and downloads.

import { answer, curlFor, downloadButton, fileUrl } from "./api.js";
import { byId, guarded, html, noteItems, number, percent, picture, pValue, table, words } from "./dom.js";
import * as map from "./map.js";

const MOST_LINES = 200;
const MOST_NODES_WITH_EDGES = 300;

let shown = null; // { path, result, dimensions, tied }

export async function showResult(job, upload) {
  const { result } = job;
  const { rows, columns, model } = result;
  const dimensions = rows.coordinates.find(Boolean)?.length ?? 0;
  const same = (field) => JSON.stringify(rows[field]) === JSON.stringify(columns[field]);
  shown = { path: `v1/fits/${job.id}`, result, dimensions, tied: same("labels") && same("coordinates") };

  const parts = [model.family !== "egm" && model.family, dimensions && model.geometry].filter(Boolean).map(words);
  parts.push(dimensions ? `${dimensions} dimension${dimensions > 1 ? "s" : ""}` : "no map");
  byId("result-title").textContent = parts.join(", ").replace(/^./, (letter) => letter.toUpperCase());
  byId("statistics").replaceChildren(...statistics(result).map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))));
  byId("notes").replaceChildren(...noteItems(result.notes));
  byId("curl").textContent = curlFor(upload?.request ?? { model, options: result.options }, upload);
  byId("search").value = "";
  byId("diagnostics").open = false;
  byId("diagnostics-body").replaceChildren();
  byId("result").hidden = false;
  const flat = dimensions < 2 || model.family === "rasch";
  byId("plane").hidden = byId("plane-tools").hidden = byId("chart").hidden = true;
  byId("estimates").open = flat;
  listEstimates();
  await (flat ? showChart() : showPlane());
  offerDownloads();
}

const ESTIMATORS = { maximum_likelihood: "max. likelihood", penalized: "penalised", marginal: "marginal", conditional: "conditional" };

function statistics(result) {
  const errors = result.standard_errors;
  const strength = (value, k) => number(value) + (errors?.association?.[k] ? ` ± ${number(errors.association[k])}` : "");
  return [
    ["Estimator", ESTIMATORS[result.estimator] + (result.penalty ? ` (ρ = ${number(result.penalty, 2)})` : "")],
    ["Deviance", number(result.deviance, 2)],
    ["Degrees of freedom", number(result.df)],
    ["p-value", pValue(result.p_value)],
    ...(result.aic === null ? [] : [["AIC", number(result.aic, 1)], ["BIC", number(result.bic, 1)]]),
    ...(result.overdispersion ? [["Pearson over df", number(result.overdispersion.ratio, 2)]] : []),
    ["Counts misplaced", percent(result.dissimilarity)],
    ...(result.association ?? []).map((value, k) => [`Association, axis ${k + 1}`, strength(value, k)]),
    ...Object.entries(result.details ?? {})
      .filter(([, value]) => typeof value === "number")
      .map(([name, value]) => [words(name).replace(/^./, (letter) => letter.toUpperCase()), number(value)]),
    ["Search", words(result.convergence.status)],
    ["Starts tried", number(result.convergence.starts.length)],
    ["Time", `${number(result.convergence.seconds, 2)} s`],
  ];
}

async function showChart() {
  byId("chart").src = await fileUrl(`${shown.path}/map.svg`);
  byId("chart").hidden = false;
}

async function showPlane() {
  const { result, dimensions, tied, path } = shown;
  const errors = result.standard_errors;
  const sides = (tied ? ["rows"] : ["rows", "columns"]).map((kind) => ({
    kind,
    points: result[kind].labels
      .map((label, k) => ({ label, at: result[kind].coordinates[k], covariance: errors?.[`${kind.slice(0, -1)}_covariances`][k] }))
      .filter((point) => point.at),
  }));
  ["axis-x", "axis-y"].forEach((id, chosen) => {
    byId(id).replaceChildren(...Array.from({ length: dimensions }, (_, k) => html("option", { value: k }, `Axis ${k + 1}`)));
    byId(id).value = chosen;
  });
  const legend = tied ? [] : [html("span", { class: "rows" }, "● rows "), html("span", { class: "columns" }, " △ columns. ")];
  byId("caption").replaceChildren(...legend, howToRead(), errors ? ` Ellipses are ${100 * errors.confidence}% confidence regions.` : "");
  byId("plane").hidden = byId("plane-tools").hidden = false;
  map.showMap({ sides, confidence: errors?.confidence });
  map.find("");
  if (result.model.family === "network" && result.rows.labels.length <= MOST_NODES_WITH_EDGES) {
    const at = new Map(sides[0].points.map((point) => [point.label, point.at]));
    const { items } = await answer(`${path}/cells?limit=100000`);
    if (shown.path === path) map.setEdges(items.filter((cell) => cell.observed).map((cell) => [at.get(cell.row), at.get(cell.column)]));
  }
}

function howToRead() {
  const conventional = shown.result.notes.some((note) => note.code === "distances_are_conventional");
  return conventional || shown.result.model.geometry === "inner_product"
    ? "Points go together more when they lie far out in the same direction from the origin."
    : "Points go together more the closer they are.";
}

function listEstimates() {
  const { result, dimensions, tied } = shown;
  const { details, standard_errors: errors } = result;
  const wanted = byId("search").value.trim().toLowerCase();
  const withErrors = (name, values, own) => (values ? [[name, values], ...(own ? [[`${name} se`, own]] : [])] : []);
  const fromDetails = (...names) => names.flatMap((name) => withErrors(words(name), details?.[name], errors?.details?.[name]));
  const fromSide = (kind) => [
    ...withErrors("coordinates", dimensions && result[kind].coordinates, errors?.[kind].coordinates),
    ...withErrors("effect", result[kind].effects, errors?.[kind].effects),
  ];
  const own = fromDetails("abilities", "ranks", "positions", "asymmetry", "biases");
  const listings = [["Row", result.rows.labels, own.length && dimensions < 2 ? own : [...own, ...fromSide("rows")]]];
  if (details?.items) listings.unshift(["Item", details.items, fromDetails("difficulties", "infit", "outfit")]);
  else if (details?.word_weights) listings.push(["Word", result.columns.labels, fromDetails("word_weights", "word_effects")]);
  else if (!(tied && own.length)) listings.push(["Column", result.columns.labels, fromSide("columns")]);
  const strengths = details?.strengths
    ? fromDetails("strengths")
    : withErrors("association", dimensions && result.layers?.association, errors?.layers?.association);
  if (strengths.length) listings.unshift(["Layer", result.layers.labels, strengths]);
  byId("estimates-body").replaceChildren(...listings.flatMap(([title, labels, fields]) => {
    const chosen = [...labels.keys()].filter((k) => labels[k].toLowerCase().includes(wanted));
    const lines = chosen.slice(0, MOST_LINES).map((k) => [labels[k], ...fields.map(([, values]) => number(values[k]))]);
    const more = chosen.length > MOST_LINES ? [html("p", {}, `${number(chosen.length - MOST_LINES)} more: search, or download them.`)] : [];
    return [table([title, ...fields.map(([name]) => name)], lines), ...more];
  }));
}

function offerDownloads() {
  const { path } = shown;
  const axes = byId("plane").hidden ? "" : `?x=${+byId("axis-x").value + 1}&y=${+byId("axis-y").value + 1}`;
  const files = { "Map (SVG)": "map.svg", "Map (PNG)": "map.png", Excel: "result.xlsx", CSV: "result.csv" };
  byId("downloads").replaceChildren(
    "Download",
    ...Object.entries(files).map(([text, name]) => downloadButton(text, `${path}/${name}${name.startsWith("map") ? axes : ""}`, name)),
    downloadButton("JSON", path, "fit.json"),
    html("button", { type: "button", click: copying(() => location.href) }, "Copy link"),
  );
}

const copying = (text) => guarded(async ({ target }) => {
  if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS. Select the text instead.");
  await navigator.clipboard.writeText(text());
  const before = target.textContent;
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = before), 1200);
});

byId("copy-curl").addEventListener("click", copying(() => byId("curl").textContent));
byId("search").addEventListener("input", ({ target }) => {
  map.find(target.value);
  listEstimates();
});
for (const [id, other] of [["axis-x", "axis-y"], ["axis-y", "axis-x"]]) {
  byId(id).addEventListener("change", () => {
    if (byId(id).value === byId(other).value) byId(other).value = byId(id).value === "0" ? 1 : 0;
    map.setAxes(+byId("axis-x").value, +byId("axis-y").value);
    offerDownloads();
  });
}
byId("zoom-in").addEventListener("click", () => map.zoom(1.4));
byId("zoom-out").addEventListener("click", () => map.zoom(1 / 1.4));
byId("zoom-reset").addEventListener("click", map.reset);
byId("diagnostics").addEventListener("toggle", guarded(async ({ target }) => {
  if (!target.open || byId("diagnostics-body").childElementCount) return;
  const pictures = { residuals: "A heat map of the residuals", trace: "The deviance at each iteration and of each start" };
  for (const [name, alt] of Object.entries(pictures)) {
    byId("diagnostics-body").append(picture(alt, await fileUrl(`${shown.path}/${name}.svg`)));
  }
}));
