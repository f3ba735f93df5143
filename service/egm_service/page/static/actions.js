// What the user can do. An action changes the address or the service, and never the page itself.

import { address, change, go, queryOf } from "./address.js";
import { call, isOpen, submitted } from "./api.js";
import { EXAMPLES, ROLES } from "./controls.js";
import { fitting, keep, upload } from "./files.js";
import { comparisonRequest, fitRequest } from "./requests.js";
import { withKind } from "./roles.js";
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

/** A file of the same name is taken for a corrected one, and keeps the settings. */
export function chooseFile({ source, form }, chosen) {
  const file = keep(chosen);
  const again = source?.name === file.name && source.options && !source.file?.example;
  if (again && source.columns.length) file.follows = source.columns;
  go(`files/${file.key}`, again ? { ...form, read: queryOf(source.options) } : {});
}

export function chooseExample(name) {
  const form = { family: "egm", ...EXAMPLES[name][1] };
  go(`files/${name}`, { ...form, read: queryOf({ family: form.family }) });
}

export function readAgain({ source, form, work, settings: { columns } }, options, settings = form) {
  // A table that was never fitted was only one try at reading the file.
  if (source.table && source.file.unfitted === source.table.id && !work) source.file.replaced = source.table.id;
  // Until the answer comes, each column shows the role that was asked for, or else the one it had.
  const asked = ({ name }) => Object.keys(ROLES).find((role) => options[role]?.includes(name));
  source.file.shown = { reading: source.reading, columns: source.columns.map((column) => ({ ...column, role: asked(column) ?? column.role })) };
  go(`files/${source.file.key}`, { ...settings, columns, read: queryOf(options) }, { replace: !work });
}

export function chooseKind(state, family) {
  const { source, form, asFitted } = state;
  const next = { family, standard_errors: form.standard_errors };
  if (source?.file) return readAgain(state, withKind(source, family), next);
  const cleared = Object.fromEntries(Object.keys({ ...asFitted, ...form }).map((name) => [name, ""]));
  change({ ...cleared, ...next });
}

async function send(resource, table, request, form, isCurrent) {
  const json = { table: { id: table.id }, ...request, metadata: fitting({ form: queryOf(form) }) };
  const id = await submitted(`v1/${resource}`, json);
  if (isCurrent()) go(`${resource}/${id}`);
  refreshLists();
}

export function submit(state, resource) {
  const { source, form, work, kind, edited } = state;
  if (!state.ready) return;
  if (kind === resource && !edited && (isOpen(work) || work.status === "succeeded")) {
    return document.getElementById("output").scrollIntoView(); // The same request gives the same digits.
  }
  attempt("submit", async (isCurrent) => {
    if (!form.family) throw Object.assign(new Error("Say first what the table holds."), { errors: [{ parameter: "family" }] });
    if (source.file?.unfitted === source.table.id) source.file.unfitted = source.file.replaced = null;
    await send(resource, source.table, (resource === "fits" ? fitRequest : comparisonRequest)(state), form, isCurrent);
  });
}

export const fitExample = (file) =>
  attempt("example", async (isCurrent) => {
    const form = { family: "egm" };
    await send("fits", await upload(file, form), { model: form }, form, isCurrent);
  });

const ROUTES = { fits: "fits", comparisons: "batches", tables: "tables" };

export const cancel = (kind, id) =>
  attempt(`${kind}/${id}`, async () => {
    await call(`v1/${ROUTES[kind]}/${id}/cancel`, { method: "POST" });
    refreshLists();
  });

export const remove = (kind, id) =>
  attempt(`${kind}/${id}`, async () => {
    await call(`v1/${ROUTES[kind]}/${id}`, { method: "DELETE" });
    refreshLists();
  });

/** The first column has the labels, and any other may colour the points. */
export const colourByFile = (chosen) =>
  attempt("groups", async (isCurrent) => {
    const file = { name: chosen.name, data: () => chosen };
    const { id } = await upload(file, { layout: "records", row_labels: "true" });
    if (isCurrent()) change({ groups: id, group_by: null });
  });
