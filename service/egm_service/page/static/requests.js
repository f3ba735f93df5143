// From the form to a request, and to the curl commands that make the same.

import { parsed, withQuery } from "./address.js";
import { hasKey } from "./api.js";
import { hasLayers, KINDS, MODEL } from "./controls.js";
import { examplePath } from "./files.js";
import { keptOf } from "./kept.js";
import { familyOf } from "./kinds.js";
import { optionsFor } from "./said.js";
import { offers } from "./state.js";
import { numberIn } from "./text.js";

const GEOMETRIES = ["inner_product", "squared_distance", "distance"];
const [USUAL_DIMENSIONS, MOST_DIMENSIONS] = [3, 50];

function typed(name, text) {
  const control = MODEL[name];
  if (name === "clusters") return text.split(",");
  if (control.number) return numberIn(text);
  return "ticked" in control || control.choices?.true ? text === "true" : text;
}

/** [part, name, value] for each setting that is kept from an earlier fit, and that this family has. */
export const keptIn = ({ kept, fields }) =>
  Object.entries(kept).flatMap(([part, settings]) => Object.entries(settings).map((entry) => [part, ...entry]))
    .filter(([part, name]) => part === "options" || fields.includes(name));

export function fitRequest(state) {
  const { form, fields, source } = state;
  const request = { model: { family: familyOf(form.family) }, options: {} };
  for (const [part, name, value] of keptIn(state)) request[part][name] = value;
  if (fields.includes("two_mode") && (KINDS[form.family]?.read?.two_mode || source?.reading?.two_mode)) request.model.two_mode = true;
  for (const [name, { part = fields.includes(name) && "model" }] of Object.entries(MODEL)) {
    if (name in form && part in request) request[part][name] = typed(name, form[name]);
  }
  return request;
}

/** The state without the changes that were made after its work was sent. */
export const asSent = (state) => ({ ...state, form: state.asFitted, fields: state.fittedFields, kept: keptOf(state.start.holder) });

/** A fit for each part. */
export const batchRequest = (state) => ({ ...fitRequest(state), ...(state.form.align && { align: true }) });

/** From no map up to the chosen dimensions. Null if the form leaves nothing to compare. */
export function comparisonRequest(state) {
  if (state.source?.table?.parts) return null;
  const { model: { dimensions, ...model }, options } = fitRequest(state);
  const request = { models: [model], options };
  if (!state.fields.includes("dimensions")) {
    const rivals = KINDS[state.form.family]?.rivals;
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
export function curlFor(resource, request, { name, table, said, file }) {
  const options = { ...optionsFor(said), ...parsed(table.metadata?.corrected) };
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
