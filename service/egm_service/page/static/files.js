// Files that were chosen in this tab, and their reading by the service.

import { address, go, queryOf, withQuery } from "./address.js";
import { call, fileAt, newId } from "./api.js";
import { EXAMPLES, lookUp, READING, ROLES } from "./controls.js";
import { packed, unpacked } from "./metadata.js";
import { corrections, optionsFor } from "./said.js";
import { provide, refresh, resource } from "./store.js";

const MOST_FILES = 5;

// By key. Beside its name and data, a file has what was said for each of its `tables`, its `last`
// table, and the columns and reading that are `shown` while it is read again.
const files = new Map();

export const examplePath = (name) => `static/examples/${name}.csv`;

/** Its bytes are taken now, so that a later change on disk cannot mix with them. */
export function keep(chosen) {
  const bytes = chosen.arrayBuffer().catch(() => null);
  const data = async () => (await bytes) ?? Promise.reject(new Error("This is not a file that can be read. Zip a folder first."));
  const file = { key: newId(), name: chosen.name, data, tables: new Map() };
  files.set(file.key, file);
  if (files.size > MOST_FILES) files.delete(files.keys().next().value);
  return file;
}

export function fileWith(key) {
  if (lookUp(EXAMPLES, key) && !files.has(key)) {
    files.set(key, { key, name: `${key}.csv`, example: key, data: (signal) => fileAt(examplePath(key), signal), tables: new Map() });
  }
  return files.get(key);
}

export const fileOf = (table) => [...files.values()].find(({ tables }) => tables.has(table.id)) ?? fileWith(table.metadata?.example);

/** As said.js has it. */
export function saidIn(query) {
  const given = new URLSearchParams(query);
  return Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name)]));
}

/** For another client's upload, every choice that was made. */
export function saidOf(table) {
  const query = fileOf(table)?.tables.get(table.id) ?? unpacked(table.metadata, "read");
  if (query !== undefined) return saidIn(query);
  const names = ["family", ...Object.keys(ROLES), ...Object.keys(READING)];
  return saidIn(queryOf(Object.fromEntries(names.map((name) => [name, table.reading[name]]))));
}

/** It is not broken off once it is sent, since only its answer says what there is to remove. */
export async function upload(file, options, metadata, wanted) {
  const pairs = Object.entries({ ...metadata, ...(file.example && { example: file.example }) }).map((pair) => pair.join(":"));
  const path = withQuery("v1/tables", { filename: file.name.slice(0, 255), ...options, metadata: pairs });
  const headers = { "Content-Type": "application/octet-stream" };
  return call(path, { method: "POST", body: await file.data(wanted), headers, wanted });
}

/** `{ table }` or `{ error }`. It is sent a second time if a guess went against what was said. */
async function uploadAsSaid(file, query, wanted) {
  const said = saidIn(query);
  const send = (more, metadata) =>
    upload(file, { ...optionsFor(said), ...more }, { ...packed("read", query), ...metadata }, wanted).then((table) => ({ table }), (error) => ({ error }));
  const { table, error } = await send();
  const corrected = corrections(said, table?.reading ?? error);
  if (!Object.keys(corrected).length) return { table, error };
  if (table) discard(table.id);
  return send(corrected, { corrected: queryOf(corrected) });
}

const discard = (id) => call(`v1/tables/${id}`, { method: "DELETE" }).catch(() => {});
const headings = (columns) => JSON.stringify(columns?.map(({ name }) => name));

/** Once the service has read it, the address becomes its table's. */
export const reading = (file, query) =>
  resource(`files/${file.key}?${query}`, async (signal) => {
    const { table, error } = await uploadAsSaid(file, query, signal);
    const columns = table?.reading.preview ?? error.preview;
    // A file of an earlier one's name takes over its settings only if it has its columns too.
    const another = file.follows && columns && headings(columns) !== headings(file.follows);
    if (table && (signal.aborted || another)) discard(table.id);
    signal.throwIfAborted();
    file.follows = null;
    if (another) {
      go(`files/${file.key}`, {}, { replace: true });
      return refresh((key) => key.startsWith("files/"));
    }
    file.shown = { columns: columns ?? [], reading: table?.reading };
    if (error) throw error;
    if (file.replaced) discard(file.replaced);
    Object.assign(file, { last: table, unfitted: table.id, replaced: null });
    file.tables.set(table.id, query);
    provide(`v1/tables/${table.id}`, table);
    go(`tables/${table.id}`, { ...address().settings, read: null }, { replace: true });
  });
