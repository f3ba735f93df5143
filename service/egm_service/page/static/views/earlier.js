// This key's fits, comparisons and tables, and those of them that are still running.

import { change, withQuery } from "../address.js";
import { attemptAt, cancel, remove } from "../actions.js";
import { askForKey, call, ended, isOpen, pause } from "../api.js";
import { MODEL } from "../controls.js";
import { kinds } from "../kinds.js";
import { formOf } from "../state.js";
import { resource } from "../store.js";
import { counted, matching } from "../text.js";
import { arrive, html, Problem } from "./parts.js";

const PAGE = 50;
const [BUSY_PAUSE, IDLE_PAUSE] = [1500, 15_000];
const MOST_RUNNING = 5;

async function listed(route, query, pages, signal) {
  const items = [];
  let cursor = null;
  do {
    const page = await call(withQuery(`v1/${route}`, { ...query, limit: PAGE, cursor }), { signal });
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && --pages);
  return { items, more: Boolean(cursor) };
}

/** Fits and comparisons together, newest first, and kept up to date. */
const workList = (name, query, pages) =>
  resource(`list:${name}:${pages}`, async (signal, report) => {
    for (;;) {
      const [fits, batches] = await Promise.all(["fits", "batches"].map((route) => listed(route, query, pages, signal)));
      const items = [
        ...fits.items.map((fit) => ({ ...fit, kind: "fits" })),
        ...batches.items.filter((batch) => batch.table).map((batch) => ({ ...batch, kind: "comparisons" })),
      ].sort((a, b) => b.created_at.localeCompare(a.created_at));
      report({ items, more: fits.more || batches.more });
      await pause(items.some(isOpen) ? BUSY_PAUSE : IDLE_PAUSE, signal);
    }
  }, name);

const nameOf = (work) => String(work.table?.filename ?? work.metadata?.name ?? `Unnamed (${work.id.slice(0, 6)})`);

function described(work) {
  const { family, dimensions, ...others } = formOf(work);
  const settings = Object.entries(others).map(([name, value]) => {
    const { label, ticked, choices } = MODEL[name];
    if (ticked !== undefined) return ticked ? `not: ${label.toLowerCase()}` : label.toLowerCase();
    return `${label.toLowerCase()}: ${((typeof choices === "function" ? choices(null, {}) : choices)?.[value] ?? value).toLowerCase()}`;
  });
  const compared = work.kind === "comparisons";
  const size = dimensions && (compared ? "up to " : "") + counted(+dimensions, "dimension");
  return [compared ? "Comparison" : !family && "Fit", kinds()[family]?.label, size, ...settings].filter(Boolean).join("; ");
}

export function Running({ state }) {
  const { latest, error } = workList("running", { status: ["queued", "running"] }, 1);
  if (error?.code === "unauthorized") return html`<p class="notice">${error.message} <button type="button" onClick=${askForKey}>Enter a key</button></p>`;
  const others = (state.kind === "work" ? [] : (latest?.items ?? [])).filter(({ id }) => id !== state.id && !ended.has(id));
  return others.length > 0 && html`
    <section id="running" class="notice" aria-label="Still running">
      ${others.slice(0, MOST_RUNNING).map((work) => html`
        <p key=${work.id}>
          <span>Still ${work.status === "queued" ? "waiting" : "running"}: <a href=${`#${work.kind}/${work.id}`}>${nameOf(work)}</a> <small>${described(work)}</small></span>
          <button type="button" aria-label=${`Cancel ${nameOf(work)}`} onClick=${() => cancel(work.kind, work.id)}>Cancel</button>
        </p>
        <${Problem} error=${attemptAt(`${work.kind}/${work.id}`).error} />`)}
      ${others.length > MOST_RUNNING && html`<p><a href="#work">There are more</a></p>`}
    </section>`;
}

const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
const STATUSES = { queued: "waiting", running: "running", failed: "failed", canceled: "canceled" };

function Line({ kind, id, name, about, time, status, again }) {
  const question = kind === "tables" ? `Delete the table ${name}? Its fits stay.` : `Delete this ${kind.slice(0, -1)} of ${name}?`;
  const erase = async ({ target }) => {
    const heading = target.closest("section").querySelector("h2, h3");
    if (!confirm(question)) return;
    await remove(kind, id);
    heading.focus({ preventScroll: true }); // The button goes with its line.
  };
  return html`
    <li data-id=${id}>
      <div><a href=${`#${kind}/${id}`}>${name}</a> ${STATUSES[status] && html`<em>${STATUSES[status]}</em>`}<small>${when(time)} · ${about}</small></div>
      <div class="buttons">
        ${again && html`<a class="button" href=${again} aria-label=${`Change and fit again: ${name}`}>Change</a>`}
        ${isOpen({ status }) && html`<button type="button" aria-label=${`Cancel ${name}`} onClick=${() => cancel(kind, id)}>Cancel</button>`}
        <button type="button" aria-label=${`Delete ${name}`} onClick=${erase}>Delete</button>
      </div>
      <${Problem} error=${attemptAt(`${kind}/${id}`).error} />
    </li>`;
}

function List({ id, title, list: { latest, error }, line, settings }) {
  const lines = (latest?.items ?? []).map(line);
  const shown = matching(lines.map(({ name }) => name), settings.find ?? "").sort((a, b) => a - b);
  const none = lines.length ? "None of these has that name." : "There are none yet.";
  return html`
    <section id=${id} aria-labelledby=${`${id}-title`}>
      <h3 id=${`${id}-title`} tabindex="-1">${title}</h3>
      <${Problem} error=${error} />
      ${latest && !shown.length && html`<p class="key" role="status">${none}</p>`}
      <ul class="work">${shown.map((k) => html`<${Line} key=${lines[k].id} ...${lines[k]} />`)}</ul>
      ${latest?.more && html`<button type="button" onClick=${() => change({ pages: pagesIn(settings) + 1 })}>Show older ones</button>`}
    </section>`;
}

const pagesIn = (settings) => Math.max(Number.parseInt(settings.pages) || 1, 1);

export function EarlierWork({ state: { settings } }) {
  const pages = pagesIn(settings);
  const tables = resource(`list:tables:${pages}`, (signal) => listed("tables", {}, pages, signal), "tables");
  const ofWork = (work) => ({
    ...work, name: nameOf(work), about: described(work), time: work.created_at,
    again: work.table && `#${work.metadata?.form ? withQuery(`tables/${work.table.id}`, formOf(work)) : `${work.kind}/${work.id}`}`,
  });
  const ofTable = ({ id, filename, shape, created_at: time }) =>
    ({ kind: "tables", id, name: filename ?? `Unnamed (${id.slice(0, 6)})`, about: `${counted(shape[0], "row")} by ${counted(shape[1], "column")}`, time });
  return html`
    <section id="earlier" class="card" aria-labelledby="earlier-title">
      <h2 id="earlier-title" tabindex="-1" ref=${arrive}>Earlier work</h2>
      <input type="search" placeholder="Find by name" aria-label="Find by name" value=${settings.find ?? ""} onInput=${({ target }) => change({ find: target.value || null })} />
      <${List} id="fits" title="Fits and comparisons" list=${workList("all", {}, pages)} line=${ofWork} settings=${settings} />
      <${List} id="tables" title="Tables" list=${tables} line=${ofTable} settings=${settings} />
    </section>`;
}
