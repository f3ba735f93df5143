// From the form to a request, and to the curl commands that make the same.

import { withQuery } from "./address.js";
import { hasKey } from "./api.js";
import { hasLayers, KINDS, MODEL } from "./controls.js";
import { examplePath } from "./files.js";
import { offers } from "./state.js";

const GEOMETRIES = ["inner_product", "squared_distance", "distance"];
const [USUAL_DIMENSIONS, MOST_DIMENSIONS] = [3, 50];
// What another client may have asked for and the form has no control for, with the defaults.
const UNSHOWN = {
  model: {
    main_effect: true, dispersion: null, row_blocks: null, column_blocks: null, fixed_coordinates: null, fixed_effects: null,
    offsets: null, pattern: null, anchors: {}, split: null, reverse: [], unlisted: "missing",
  },
  options: { seed: 0, weighting: "marginal", replicates: 200, confidence: 0.95, overdispersion: "auto", positive_labels: [] },
};

function typed(name, text) {
  const control = MODEL[name];
  if (name === "clusters") return text.split(",");
  if (control.number) return text.trim() && Number.isFinite(+text.replace(",", ".")) ? +text.replace(",", ".") : text;
  return "ticked" in control || ["two_mode", "directed"].includes(name) ? text === "true" : text;
}

export function fitRequest({ form, fields, work }) {
  const request = { model: { family: form.family }, options: {} };
  for (const [part, usual] of work?.result?.model.family === form.family ? Object.entries(UNSHOWN) : []) {
    for (const [name, value] of Object.entries(work.result[part])) {
      if (name in usual && JSON.stringify(value) !== JSON.stringify(usual[name])) request[part][name] = value;
    }
  }
  for (const [name, { option }] of Object.entries(MODEL)) {
    if (name in form && (option || fields.includes(name))) request[option ? "options" : "model"][name] = typed(name, form[name]);
  }
  return request;
}

/** From no map up to the chosen dimensions. Null if the form leaves nothing to compare. */
export function comparisonRequest(state) {
  const { model: { dimensions, ...model }, options } = fitRequest(state);
  const request = { models: [model], options };
  if (!state.fields.includes("dimensions")) {
    const rivals = KINDS[model.family]?.rivals;
    return rivals && Object.keys(rivals).every((name) => offers(state, name)) ? { ...request, grid: rivals } : null;
  }
  const layered = state.source?.table && hasLayers(state.source.table);
  if (layered && dimensions === undefined) return request; // The service climbs its own ladder.
  const most = dimensions ?? USUAL_DIMENSIONS;
  if (!(Number.isInteger(most) && most >= 0 && most <= MOST_DIMENSIONS)) return { ...request, models: [{ ...model, dimensions }] };
  const grid = { dimensions: Array.from({ length: most + 1 }, (_, k) => k) };
  if (state.fields.includes("geometry") && !model.geometry && !layered) grid.geometry = GEOMETRIES;
  return { ...request, grid };
}

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** An example is fetched from the service, and any other file is taken from the current folder. */
export function curlFor(resource, request, { name, table, options, file }) {
  const key = hasKey() ? ' -H "Authorization: Bearer $EGM_API_KEY"' : "";
  const url = (path) => quote(new URL(path, location).href);
  const upload = `curl -s ${url(withQuery("v1/tables", { filename: table?.filename, ...options }))}${key} --data-binary`;
  const sent = file?.example ? `curl -s ${url(examplePath(file.example))} | ${upload} @-` : `${upload} ${quote(`@${name}`)}`;
  const ours = table.metadata?.read !== undefined;
  return [
    ours ? `table=$(${sent} | cut -d'"' -f4)` : `table=${table.id}`,
    `curl -s ${url(`v1/${resource}`)}${key} -H 'Content-Type: application/json' -H 'Prefer: wait=60' \\`,
    `  -d '{"table":{"id":"'"$table"${quote(`"},${JSON.stringify(request).slice(1)}`)}`,
  ].join("\n");
}

/** A CSV goes back as it came. Semicolons between whole numbers are a sign of decimal commas. */
export function csvOptions(reading) {
  const hasPoints = reading?.preview.some(({ holds, values }) => holds === "numbers" && values.some((value) => value.includes(".")));
  if (reading?.decimal === "comma" || (reading?.delimiter === ";" && !hasPoints)) return { decimal: "comma" };
  return reading?.delimiter === ";" ? { delimiter: ";" } : {};
}
