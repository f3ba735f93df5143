// The page is drawn whole from its address. Drawing asks here for whatever it needs from the
// service, and what the latest drawing did not ask for is dropped, with any answer still to come.

import { keepingFocus } from "./focus.js";
import { render } from "./vendor/preact.js";

const entries = new Map();
let wanted = new Set();
let view = null;
let due = false;

export function start(draw) {
  view = draw;
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    wanted = new Set();
    keepingFocus(() => render(view(), document.getElementById("page")));
    for (const [key, entry] of entries) {
      if (wanted.has(key)) continue;
      entry.stop.abort();
      entries.delete(key);
    }
  });
}

/**
 * `{ value, error }`, with neither while it loads. `load(signal, report)` may report values on the way.
 * Keys that share a `slot` are versions of one thing: `latest` has the last of them to have loaded.
 */
export function resource(key, load, slot = key) {
  wanted.add(key);
  const known = entries.get(key);
  if (known && !known.stop.signal.aborted) return known;
  const latest = [...entries.values()].find((other) => other.slot === slot)?.latest;
  const entry = { slot, latest, stop: new AbortController() };
  const settle = (fields) => {
    if (entry.stop.signal.aborted) return;
    Object.assign(entry, fields);
    redraw();
  };
  const report = (value) => settle({ value, latest: value });
  entries.set(key, entry);
  load(entry.stop.signal, report).then(report, (error) => settle({ error }));
  return entry;
}

/** For the next drawing, which would otherwise have to ask. */
export function provide(key, value) {
  entries.get(key)?.stop.abort();
  entries.set(key, { value, latest: value, slot: key, stop: new AbortController() });
}

/** Have those that pass the test loaded again. */
export function refresh(test) {
  for (const [key, entry] of entries) if (test(key, entry)) entry.stop.abort();
  redraw();
}
