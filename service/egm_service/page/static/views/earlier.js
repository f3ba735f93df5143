// This key's fits, comparisons and tables, and those of them that are still running.

import { change, go, withQuery } from "../address.js";
import { attemptAt, cancel, remove } from "../actions.js";
import { askForKey, ended, isOpen } from "../api.js";
import { MODEL } from "../controls.js";
import { kinds } from "../kinds.js";
import { everyName, tableList, workList } from "../lists.js";
import { formOf } from "../state.js";
import { counted, matching } from "../text.js";
import { arrive, html, Problem } from "./parts.js";

const PAGE = 50;
const SEARCHED = 40; // A search looks through so many times the lines that are shown.
const MOST_RUNNING = 5;
const NOUNS = { fits: "fit", comparisons: "comparison", batches: "set of fits" };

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
  return [compared ? "Comparison" : work.kind === "batches" ? "A fit for each part" : !family && "Fit", kinds()[family]?.label, size, ...settings].filter(Boolean).join("; ");
}

export function Running({ state }) {
  const { latest, error } = workList("running", { status: ["queued", "running"] }, PAGE);
  if (error?.code === "unauthorized") return html`<p class="notice">${error.message} <button type="button" onClick=${() => askForKey()}>Enter a key</button></p>`;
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

function Line({ kind, id, name, names = [], about, time, status, again, question }) {
  const changeIt = (event) => {
    event.preventDefault();
    go(...again);
    arrive(document.getElementById("model-title"));
  };
  return html`
    <li data-id=${id}>
      <div>
        <a href=${`#${kind}/${id}`}>${name}</a> <strong>${names.join(" ")}</strong> ${STATUSES[status] && html`<em>${STATUSES[status]}</em>`}
        <small>${when(time)} · ${about}</small>
      </div>
      <div class="buttons">
        ${again && html`<a class="button" href=${`#${withQuery(...again)}`} onClick=${changeIt} aria-label=${`Change and fit again: ${name}`}>Change</a>`}
        ${isOpen({ status }) && html`<button type="button" aria-label=${`Cancel ${name}`} onClick=${() => cancel(kind, id)}>Cancel</button>`}
        <button type="button" aria-label=${`Delete ${name}`} onClick=${() => confirm(question) && remove(kind, id)}>Delete</button>
      </div>
      <${Problem} error=${attemptAt(`${kind}/${id}`).error} />
    </li>`;
}

function List({ id, title, list: { value, latest, error }, lines, settings }) {
  const find = settings.find ?? "";
  const found = matching(lines.map(({ name, names = [] }) => [name, ...names].join(" ")), find).sort((a, b) => a - b);
  const shown = found.slice(0, PAGE * pagesIn(settings));
  const none = !value ? "Looking…" : !find ? "There are none yet." : `None ${latest.more ? "of the newest " : ""}has that name.`;
  return html`
    <section id=${id} aria-labelledby=${`${id}-title`}>
      <h3 id=${`${id}-title`} tabindex="-1">${title}</h3>
      <${Problem} error=${error} />
      ${latest && !shown.length && html`<p class="key" role="status">${none}</p>`}
      <ul class="work">${shown.map((k) => html`<${Line} key=${lines[k].id} ...${lines[k]} />`)}</ul>
      ${(latest?.more || found.length > shown.length) && html`<button type="button" onClick=${() => change({ pages: pagesIn(settings) + 1 })}>Show older ones</button>`}
    </section>`;
}

const pagesIn = (settings) => Math.max(Number.parseInt(settings.pages) || 1, 1);

const lineOfWork = (work, names) => ({
  ...work, name: nameOf(work), about: described(work), time: work.created_at,
  names: names.filter(({ fit }) => fit === work.id).map(({ name }) => `@${name}`),
  again: work.table && [`tables/${work.table.id}`, { like: `${work.kind}/${work.id}` }],
  question: `Delete this ${NOUNS[work.kind]} of ${nameOf(work)}?`,
});

function lineOfTable({ id, filename, shape, created_at: time, metadata }) {
  const name = filename ?? `Unnamed (${id.slice(0, 6)})`;
  const isOfColours = metadata?.use === "colours";
  return {
    kind: "tables", id, name, time, isOfColours,
    about: isOfColours ? counted(shape[0], "label") : `${counted(shape[0], "row")} by ${counted(shape[1], "column")}`,
    question: isOfColours ? `Delete ${name}? Links that use it will lose their colours.` : `Delete the table ${name}? Its fits stay.`,
  };
}

export function EarlierWork({ state: { settings } }) {
  const most = PAGE * pagesIn(settings) * (settings.find ? SEARCHED : 1);
  const [work, tables, names] = [workList("all", {}, most), tableList(most), everyName()];
  const uploads = (tables.latest?.items ?? []).map(lineOfTable);
  const colours = uploads.filter(({ isOfColours }) => isOfColours);
  return html`
    <section id="earlier" class="card" aria-labelledby="earlier-title">
      <h2 id="earlier-title" tabindex="-1" ref=${arrive}>Earlier work</h2>
      <input type="search" placeholder="Find by name" aria-label="Find by name" value=${settings.find ?? ""} onInput=${({ target }) => change({ find: target.value || null })} />
      <${List} id="fits" title="Fits and comparisons" list=${work} lines=${(work.latest?.items ?? []).map((item) => lineOfWork(item, names))} settings=${settings} />
      <${List} id="tables" title="Tables" list=${tables} lines=${uploads.filter(({ isOfColours }) => !isOfColours)} settings=${settings} />
      ${colours.length > 0 && html`<${List} id="colour-files" title="Files of colours" list=${tables} lines=${colours} settings=${settings} />`}
    </section>`;
}
