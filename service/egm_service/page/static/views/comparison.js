// A comparison that has ended.

import { withQuery } from "../address.js";
import { asSent, comparisonRequest, csvOptions, curlFor } from "../requests.js";
import { count, number, percent, pValue } from "../text.js";
import { reworded, withModelsNamed } from "../wording.js";
import { arrive, Curl, Downloads, Edited, html, narrowWidth, Notes, Picture, Table, TableName } from "./parts.js";

const HEADINGS = ["Model", "Deviance", "df", "p", "AIC", "BIC", "Explained", "Held-out deviance", "Last axis"];
const VERDICTS = { true: "real", false: "noise" };

export function Comparison({ state }) {
  const { work: { id, fits, summary, metadata }, source } = state;
  const lines = [...new Set([...summary.ranking, ...summary.models.keys()])].map((k) => {
    const line = summary.models[k];
    const name = withModelsNamed(line.name);
    if (line.error) return [name, "not fitted"];
    const link = html`<a href=${`#fits/${fits[line.fit]}`}>${name}</a>`;
    return [
      k === summary.recommended ? html`<strong>${link} ★</strong>` : link,
      number(line.deviance, 1), count(line.df), pValue(line.p_value), number(line.aic, 1), number(line.bic, 1),
      percent(line.explained), number(line.held_out_deviance, 1), VERDICTS[line.last_axis_is_real] ?? "",
    ];
  });
  const causes = [...new Set(summary.models.map(({ error }) => error).filter(Boolean))].map((message) => ({ message }));
  const path = (format) => `v1/comparisons/${id}/summary.${format}`;
  const request = metadata?.form && source?.table && comparisonRequest(asSent(state));
  const files = [["Chart (SVG)", path("svg")], ["Chart (PNG)", path("png")], ["Excel", path("xlsx")], ["CSV", withQuery(path("csv"), csvOptions(source?.reading))]];
  return html`
    <section id="comparison" class="card" aria-labelledby="comparison-title">
      <${Edited} state=${state} />
      <${TableName} state=${state} />
      <h2 id="comparison-title" tabindex="-1" ref=${arrive}>Models compared</h2>
      <p id="brief">${withModelsNamed(reworded(summary.reason).text)}</p>
      <${Table} label="The models" headings=${HEADINGS} lines=${lines} />
      <p class="key">★ is recommended, and a name opens its fit. A last axis is real if it is stronger than noise would show. Lower AIC, BIC and held-out deviance are better.</p>
      <${Notes} notes=${causes} />
      <${Picture} path=${withQuery(path("svg"), { width: narrowWidth() })} alt="A chart of the BIC and held-out deviance in the table" />
      <${Downloads} files=${files} />
      ${request && html`<${Curl} text=${curlFor("comparisons", request, source)} />`}
    </section>`;
}
