// The service's lists of this key's work, tables and names.

import { withQuery } from "./address.js";
import { call, isOpen, pause } from "./api.js";
import { resource } from "./store.js";

const [BUSY_PAUSE, IDLE_PAUSE] = [1500, 15_000];
const LONGEST_PAGE = 250;
const MOST_NAMES = 2000;

/** The newest, up to `most`, and whether there are `more`. */
async function listed(route, query, most, signal) {
  const items = [];
  let cursor = null;
  do {
    const page = await call(withQuery(`v1/${route}`, { ...query, limit: Math.min(most - items.length, LONGEST_PAGE), cursor }), { signal });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return { items, more: Boolean(cursor) };
}

/** Fits, comparisons and batches of parts together, newest first, and kept up to date. */
export const workList = (name, query, most) =>
  resource(`list:${name}:${most}`, async (signal, report) => {
    for (;;) {
      const [fits, batches] = await Promise.all(["fits", "batches"].map((route) => listed(route, query, most, signal)));
      const items = [
        ...fits.items.map((fit) => ({ ...fit, kind: "fits" })),
        ...batches.items.filter((batch) => batch.table).map((batch) => ({ ...batch, kind: batch.kind === "batch" ? "batches" : "comparisons" })),
      ].sort((a, b) => b.created_at.localeCompare(a.created_at));
      report({ items, more: fits.more || batches.more });
      await pause(items.some(isOpen) && items.length <= LONGEST_PAGE ? BUSY_PAUSE : IDLE_PAUSE, signal);
    }
  }, name);

export const tableList = (most) => resource(`list:tables:${most}`, (signal) => listed("tables", {}, most, signal), "tables");

/** Empty until it has loaded. */
export const everyName = () => resource("list:names", (signal) => listed("names", {}, MOST_NAMES, signal)).latest?.items ?? [];
