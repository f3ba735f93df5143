// A fit that has succeeded: the answer, its pictures, its estimates and its downloads.

import { withQuery } from "../address.js";
import { answerAt } from "../api.js";
import { asSent, csvOptions, curlFor, fitRequest } from "../requests.js";
import { Listing } from "./estimates.js";
import { Forecast } from "./forecast.js";
import { Naming } from "./naming.js";
import { arrive, Curl, Downloads, Edited, html, Notes, Problem, TableName } from "./parts.js";
import { Pictures, viewOf } from "./pictures.js";

export function Result({ state }) {
  const { work: { id, result, metadata }, source } = state;
  const path = `v1/fits/${id}`;
  const { value: overview, error } = answerAt(`${path}/overview`);
  if (!overview) return error ? html`<${Problem} id="error" error=${error} />` : html`<p class="card waiting" role="status">Opening…</p>`;
  const view = viewOf(state, overview);
  const files = [
    ["Picture (SVG)", view.image("svg")], ["Picture (PNG)", view.image("png")], ["Excel", `${path}/result.xlsx`],
    ["CSV", withQuery(`${path}/result.csv`, csvOptions(source?.reading))],
    ["JSON", path, [source?.name?.replace(/\.\w+$/, ""), "fit.json"].filter(Boolean).join("-")],
  ];
  const request = metadata?.form ? fitRequest(asSent(state)) : { model: result.model, options: result.options };
  const level = result.options.confidence;
  return html`
    <section id="result" class="card" aria-labelledby="result-title">
      <${Edited} state=${state} />
      <${TableName} state=${state} />
      <h2 id="result-title" tabindex="-1" ref=${arrive}>${overview.title}</h2>
      ${id.includes("-") && source && html`<${Membership} work=${state.work} />`}
      <p id="brief">${overview.brief.map((sentence) => html`<span>${sentence} </span>`)}</p>
      <${Pictures} state=${state} overview=${overview} view=${view} />
      <${Downloads} files=${files} />
      <${Notes} notes=${result.notes} />
      ${overview.asked.length > 0 && html`
        <details id="asked" open>
          <summary>What the model adds, and its tests</summary>
          ${overview.asked.map((listing) => html`<${Listing} listing=${listing} level=${level} />`)}
        </details>`}
      ${result.model.family === "bradley_terry" && html`<${Forecast} state=${state} overview=${overview} />`}
      <details id="estimates" open=${!view.isPlane || Boolean(view.find)}>
        <summary>Estimates</summary>
        ${overview.estimates.map((listing) => html`<${Listing} listing=${listing} find=${view.find} level=${level} />`)}
      </details>
      <details id="statistics">
        <summary>Statistics and method</summary>
        <dl>${overview.facts.map(({ name, text }) => html`<div><dt>${name}</dt><dd>${text}</dd></div>`)}</dl>
        <p class="key">${result.methods}</p>
      </details>
      <${Naming} id=${id} />
      ${source?.table && !source.table.parts && html`<${Curl} text=${curlFor("fits", request, source)} />`}
    </section>`;
}

/** A part's metadata says which it is. A comparison's members have none. */
function Membership({ work: { id, metadata } }) {
  const [whole] = id.split("-");
  const part = Object.entries(metadata).map((pair) => pair.join(": ")).join(", ");
  return html`
    <p id="membership" class="key">
      ${part ? html`<strong>${part}.</strong> <a href=${`#batches/${whole}`}>Back to all the parts</a>` : html`<a href=${`#comparisons/${whole}`}>Back to the comparison</a>`}
    </p>`;
}
