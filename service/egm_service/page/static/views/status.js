// Work that has not succeeded, and a service that does not answer.

import { attemptAt, cancel } from "../actions.js";
import { isAway, isOpen } from "../api.js";
import { count, number } from "../text.js";
import { html, intoView, Problem } from "./parts.js";

export const ServiceStatus = () =>
  isAway() && html`<p id="away" class="notice" role="status">The service is not answering. The page carries on when it is back.</p>`;

function progressOf(kind, { status, progress, replicates, counts, fits }) {
  if (counts) {
    const done = fits.length - counts.queued - counts.running;
    return [`Fitted ${done} of ${fits.length} ${kind === "batches" ? "parts" : "models"}`, done, fits.length];
  }
  if (replicates) return [`Replicate ${replicates.done} of ${replicates.planned}`, replicates.done, replicates.planned];
  if (!progress || status === "queued") return [status === "queued" ? "Waiting for a worker…" : "Fitting…"];
  const { starts_done: done, starts_planned: planned, iterations, deviance } = progress;
  return [`Start ${done} of ${planned}, iteration ${count(iterations)}, deviance ${number(deviance, 2)}`, done, planned];
}

export function Progress({ state: { kind, work, lost } }) {
  if (lost) return html`<${Problem} id="error" error=${lost} text=${lost.code === "not_found" ? "This is not there. It may have been deleted, or belong to another key." : undefined} />`;
  if (!work) return html`<p class="card waiting" role="status">Opening…</p>`;
  if (work.error) return html`<${Problem} id="error" error=${work.error} />`;
  if (!isOpen(work)) return html`<p id="canceled" class="card" role="status">This was canceled. The form still has its settings.</p>`;
  const [text, done, planned] = progressOf(kind, work);
  return html`
    <div id="working" class="card" ref=${intoView}>
      <p id="status">${text}</p>
      ${done ? html`<progress key="part" aria-labelledby="status" max=${planned} value=${done} />` : html`<progress key="busy" aria-labelledby="status" />`}
      <button id="cancel" type="button" onClick=${() => cancel(kind, work.id)}>Cancel</button>
      <${Problem} error=${attemptAt(`${kind}/${work.id}`).error} />
    </div>`;
}
