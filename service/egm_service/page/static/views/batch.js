// A fit for each part, once all have ended.

import { change, withQuery } from "../address.js";
import { answerAt } from "../api.js";
import { asSent, batchRequest, csvOptions, curlFor } from "../requests.js";
import { count, counted, matching, number } from "../text.js";
import { reworded } from "../wording.js";
import { arrive, Curl, Downloads, Edited, html, Problem, Table, TableName } from "./parts.js";

const MOST_LINES = 200;
const OWN = ["id", "status", "deviance", "df", "estimator", "notes", "error"]; // A summary's other columns tell the parts apart.
const FRAMES = { points: "Points", coefficients: "Coefficients", details: "Details" };

const partNames = new WeakMap();

export function Batch({ state }) {
  const { work: { id, counts, metadata }, source, settings } = state;
  const path = `v1/batches/${id}`;
  const { value: summary, error } = answerAt(`${path}/summary.json`);
  if (!summary) return error ? html`<${Problem} id="error" error=${error} />` : html`<p class="card waiting" role="status">Opening…</p>`;
  const keys = Object.keys(summary[0]).filter((name) => !OWN.includes(name));
  if (!partNames.has(summary)) partNames.set(summary, summary.map((line, k) => keys.map((key) => line[key]).join(", ") || String(k + 1)));
  const names = partNames.get(summary);
  const chosen = matching(names, settings.find ?? "");
  const lineOf = (k) => {
    const { id: member, deviance, df, notes, error: cause, status } = summary[k];
    const remark = html`<span class="remark">${cause ? reworded(cause).text : status === "succeeded" ? notes.replaceAll(" ", ", ").replaceAll("_", " ") : status}</span>`;
    return status === "succeeded" ? [html`<a href=${`#fits/${member}`}>${names[k]}</a>`, number(deviance, 1), count(df), remark] : [names[k], "not fitted", "", remark];
  };
  const csv = (frame) => withQuery(`${path}/${frame}.csv`, csvOptions(source?.reading));
  const files = [["Summary (Excel)", `${path}/summary.xlsx`], ["Summary (CSV)", csv("summary")], ...Object.entries(FRAMES).map(([frame, text]) => [`${text} (CSV)`, csv(frame)])];
  return html`
    <section id="batch" class="card" aria-labelledby="batch-title">
      <${Edited} state=${state} />
      <${TableName} state=${state} />
      <h2 id="batch-title" tabindex="-1" ref=${arrive}>A fit for each ${keys.join(" and ") || "part"}</h2>
      <p id="brief">
        ${count(counts.succeeded)} of ${counted(summary.length, "part")} ${counts.succeeded === 1 ? "was" : "were"} fitted${counts.failed > 0 && `, and ${count(counts.failed)} could not be`}. A part’s name opens its fit.
      </p>
      <input id="search" type="search" placeholder="Find a part" aria-label="Find a part" value=${settings.find ?? ""} onInput=${({ target }) => change({ find: target.value || null })} />
      <${Table} label="The parts" headings=${[keys.join(", ") || "Part", "Deviance", "df", "Notes"]} lines=${chosen.slice(0, MOST_LINES).map(lineOf)} />
      ${chosen.length > MOST_LINES && html`<p class="key">${counted(chosen.length - MOST_LINES, "more part")}: search, or download them.</p>`}
      <${Downloads} files=${files} />
      ${metadata?.form && source?.table && html`<${Curl} text=${curlFor("batches", batchRequest(asSent(state)), source)} />`}
    </section>`;
}
