// What the user can do. An action changes the address or the service, and never the page itself.

import { address, change, go, queryOf } from "./address.js";
import { call, isOpen, submitted } from "./api.js";
import { EXAMPLES } from "./controls.js";
import { keep, upload } from "./files.js";
import { lookIn } from "./look.js";
import { packed } from "./metadata.js";
import { batchRequest, comparisonRequest, fitRequest, keptIn } from "./requests.js";
import { withOption, withRole } from "./said.js";
import { redraw, refresh } from "./store.js";

const attempts = new Map(); // By the place on the page that shows it.
const here = () => JSON.stringify(address());

/** `{ busy, error, done }` of what was last tried there, until the address changes. */
export const attemptAt = (place) => (attempts.get(place)?.at === here() ? attempts.get(place) : {});

/** `action(isCurrent)` can ask whether the user has moved on. A second press while it runs does nothing. */
export async function attempt(place, action) {
  if (attemptAt(place).busy) return;
  const latest = { at: here(), busy: true };
  attempts.set(place, latest);
  redraw();
  try {
    await action(() => latest.at === here());
    latest.done = true;
  } catch (error) {
    latest.error = error;
  }
  latest.busy = false;
  redraw();
}

const refreshLists = () => refresh((key) => key.startsWith("list:"));

/** The settings that go on to another reading of the file. Only the user's own are among them. */
const carried = ({ kind, work, settings }) => ({ ...settings, find: null, x: null, y: null, ...(work && { like: `${kind}/${work.id}` }) });

/** A file of the same name is taken for a corrected one, and keeps the settings. */
export function chooseFile(state, chosen) {
  const { source } = state;
  const file = keep(chosen);
  const again = source?.name === file.name && source.said && !source.file?.example;
  if (again && source.columns.length) file.follows = source.columns;
  go(`files/${file.key}`, again ? { ...carried(state), read: queryOf(source.said) } : {});
}

export function chooseExample(name) {
  const [, { family = "egm", ...form }, said] = EXAMPLES[name];
  go(`files/${name}`, { ...form, read: queryOf({ family, ...said }) });
}

export function readAgain(state, said, changes = {}) {
  const { source, work } = state;
  // A table that was never fitted was only one try at reading the file.
  if (source.table && source.file.unfitted === source.table.id && !work) source.file.replaced = source.table.id;
  source.file.shown = { reading: source.reading, columns: source.columns };
  go(`files/${source.file.key}`, { ...carried(state), ...changes, read: queryOf(said) }, { replace: !work });
}

export const giveRole = (state, name, role) => readAgain(state, withRole(state.source.said, state.source.columns, name, role));

export function chooseKind(state, family) {
  if (state.source?.file) readAgain(state, withOption(state.source.said, "family", family), { family });
  else change({ family });
}

async function send(resource, table, request, metadata, isCurrent) {
  const id = await submitted(`v1/${resource}`, { table: { id: table.id }, ...request, metadata });
  if (isCurrent()) go(`${resource}/${id}`, lookIn(address().settings));
  refreshLists();
}

export const REQUESTS = { fits: fitRequest, comparisons: comparisonRequest, batches: batchRequest };

export function submit(state, resource) {
  const { source, form, work, kind, edited, start } = state;
  if (!state.ready) return;
  if (kind === resource && !edited && (isOpen(work) || work.status === "succeeded")) {
    return document.getElementById("output").scrollIntoView(); // The same request gives the same digits.
  }
  attempt("submit", async (isCurrent) => {
    if (!form.family) throw Object.assign(new Error("Say first what the table holds."), { errors: [{ parameter: "family" }] });
    if (source.file?.unfitted === source.table.id) source.file.unfitted = source.file.replaced = null;
    const metadata = { ...packed("form", queryOf(form)), ...(keptIn(state).length > 0 && { like: start.holder.id }) };
    await send(resource, source.table, REQUESTS[resource](state), metadata, isCurrent);
  });
}

export const fitExample = (file) =>
  attempt("example", async (isCurrent) => {
    const table = await upload(file, { family: "egm" }, { read: "family=egm" });
    await send("fits", table, { model: { family: "egm" } }, { form: "family=egm" }, isCurrent);
  });

const routeOf = (kind, id) => `v1/${kind === "comparisons" ? "batches" : kind}/${id}`;

export const cancel = (kind, id) =>
  attempt(`${kind}/${id}`, async () => {
    await call(`${routeOf(kind, id)}/cancel`, { method: "POST" });
    refreshLists();
  });

export const remove = (kind, id) =>
  attempt(`${kind}/${id}`, async () => {
    await call(routeOf(kind, id), { method: "DELETE" });
    refreshLists();
  });

/** Programs may be calling a name that is in use, so it moves only if the user says so. */
export const giveName = (name, fit) =>
  attempt("name", async () => {
    const point = (headers) => call(`v1/names/${encodeURIComponent(name)}`, { method: "PUT", json: { fit }, headers });
    await point({ "If-None-Match": "*" }).catch((error) => {
      if (error.status !== 412) throw error;
      return confirm(`Another fit is called @${name}. Move the name to this one?`) && point({});
    });
    refreshLists();
  });

/** The first column has the labels, and any other may colour the points. */
export const colourByFile = (chosen) =>
  attempt("groups", async (isCurrent) => {
    const file = { name: chosen.name, data: () => chosen };
    const { id } = await upload(file, { layout: "records", row_labels: "true" }, { use: "colours" });
    if (isCurrent()) change({ groups: id, group_by: null });
  });
