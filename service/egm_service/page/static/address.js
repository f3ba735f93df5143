// The address is the page's state: #KIND/ID?SETTINGS, where KIND is files, tables, fits,
// comparisons, batches or work. The settings are the form's changes and how the result is viewed.

import { redraw } from "./store.js";

const KNOWN = /^#(?:(files|tables|fits|comparisons|batches)\/([\w-]+|@\w[\w.-]*)|(work))(?:\?(.*))?$/s;

let hash = location.hash;

export function address() {
  const [, kind, id, list, query] = hash.match(KNOWN) ?? [];
  return { kind: kind ?? list, id, path: kind ? `${kind}/${id}` : (list ?? ""), settings: parsed(query) };
}

export const parsed = (query) => Object.fromEntries(new URLSearchParams(query ?? ""));

/** A list is repeated, and null is left out. */
export const queryOf = (values) =>
  String(new URLSearchParams(Object.entries(values).flatMap(([name, value]) => [value ?? []].flat().map((one) => [name, one]))));

export const withQuery = (path, values) => [path, queryOf(values)].filter(Boolean).join("?");

export function go(path, settings = {}, { replace = false } = {}) {
  hash = `#${withQuery(path, settings)}`;
  try {
    history[replace ? "replaceState" : "pushState"](null, "", hash);
  } catch {
    // Browsers ration changes of address. The next one carries this one's settings too.
  }
  redraw();
}

export function change(settings) {
  go(address().path, { ...address().settings, ...settings }, { replace: true });
}

addEventListener("hashchange", () => {
  hash = location.hash;
  redraw();
});
