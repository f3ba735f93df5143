// Files that were chosen in this tab, and their reading by the service.

import { address, go, queryOf, withQuery } from "./address.js";
import { call, fileAt, newId } from "./api.js";
import { EXAMPLES, lookUp, READING, ROLES } from "./controls.js";
import { provide, refresh, resource } from "./store.js";

const MOST_FILES = 5;
const LONGEST_METADATA = 500;

// By key. Beside its name and data, a file has the ids of its `tables`, its `last` table, and the
// columns and reading that are `shown` while it is read again.
const files = new Map();

export const examplePath = (name) => `static/examples/${name}.csv`;
export const fitting = (metadata) => Object.fromEntries(Object.entries(metadata).filter(([, text]) => text?.length <= LONGEST_METADATA));

/** Its bytes are taken now, so that a later change on disk cannot mix with them. */
export function keep(chosen) {
  const bytes = chosen.arrayBuffer().catch(() => null);
  const data = async () => (await bytes) ?? Promise.reject(new Error("This is not a file that can be read. Zip a folder first."));
  const file = { key: newId(), name: chosen.name, data, tables: new Set() };
  files.set(file.key, file);
  if (files.size > MOST_FILES) files.delete(files.keys().next().value);
  return file;
}

export function fileWith(key) {
  if (lookUp(EXAMPLES, key) && !files.has(key)) {
    files.set(key, { key, name: `${key}.csv`, example: key, data: (signal) => fileAt(examplePath(key), signal), tables: new Set() });
  }
  return files.get(key);
}

export const fileOf = (table) => [...files.values()].find(({ tables }) => tables.has(table.id)) ?? fileWith(table.metadata?.example);

/** Reading options as `{ name: [values] }`. */
export function optionsIn(query) {
  const given = new URLSearchParams(query);
  return Object.fromEntries([...given.keys()].map((name) => [name, given.getAll(name)]));
}

/** Those that were given. For another client's upload, every choice that was made. */
export function optionsOf({ metadata, reading }) {
  if (metadata?.read !== undefined) return optionsIn(metadata.read);
  const names = ["family", "two_mode", ...Object.keys(ROLES), ...Object.keys(READING)];
  return optionsIn(queryOf(Object.fromEntries(names.map((name) => [name, reading[name]]))));
}

/** It is not broken off once it is sent, since only its answer says what there is to remove. */
export async function upload(file, options, wanted) {
  const metadata = Object.entries(fitting({ read: queryOf(options), example: file.example })).map((pair) => pair.join(":"));
  const path = withQuery("v1/tables", { filename: file.name.slice(0, 255), ...options, metadata });
  const headers = { "Content-Type": "application/octet-stream" };
  return call(path, { method: "POST", body: await file.data(wanted), headers, wanted });
}

const discard = (id) => call(`v1/tables/${id}`, { method: "DELETE" }).catch(() => {});
const headings = (columns) => JSON.stringify(columns?.map(({ name }) => name));

/** Once the service has read it, the address becomes its table's. */
export const reading = (file, query) =>
  resource(`files/${file.key}?${query}`, async (signal) => {
    const { table, error } = await upload(file, optionsIn(query), signal).then((table) => ({ table }), (error) => ({ error }));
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
    file.tables.add(table.id);
    provide(`v1/tables/${table.id}`, table);
    go(`tables/${table.id}`, { ...address().settings, read: null }, { replace: true });
  });
