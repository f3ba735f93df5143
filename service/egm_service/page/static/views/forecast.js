// The chances of a contest between any two players.

import { change } from "../address.js";
import { call } from "../api.js";
import { resource } from "../store.js";
import { numberIn, percent } from "../text.js";
import { Field, html, Notes, Options, Problem } from "./parts.js";

const MOST_IN_A_MENU = 1000;

/** The address holds the fixture. At first it is between the two best players. */
export function Forecast({ state: { work: { id, result }, settings }, overview }) {
  const { estimates: [{ labels: ranking }], contest_covariates: covariates } = overview;
  const { first = ranking[0], second = ranking[1], neutral, when } = settings;
  const valueOf = (name) => settings[`with.${name}`] ?? "0";
  const json = {
    cells: [[first, second]],
    ...(result.model.order_effect && { neutral: Boolean(neutral) }),
    ...(result.history && when && { time: numberIn(when) }),
    ...(covariates.length > 0 && { cell_covariates: { names: covariates, values: [covariates.map((name) => numberIn(valueOf(name)))] } }),
  };
  const path = `v1/fits/${id}/predict`;
  const { value, latest, error } = first === second ? {} : resource(path + JSON.stringify(json), (signal) => call(path, { json, signal }).then((answer) => ({ ...answer, json })), path);
  const text = (name, label, current, hint) => html`
    <${Field} key=${name} name=${name} label=${label}>${(attributes) => html`
      <input ...${attributes} defaultValue=${current} placeholder=${hint} autocomplete="off" onChange=${({ target }) => change({ [name]: target.value.trim() || null })} />`}<//>`;
  const players = ranking.length <= MOST_IN_A_MENU && ranking.toSorted((a, b) => a.localeCompare(b)).map((label) => [label, label]);
  const player = (name, label, current) => (!players ? text(name, label, current) : html`
    <${Field} name=${name} label=${label}>${(attributes) => html`
      <select ...${attributes} value=${current} onChange=${({ target }) => change({ [name]: target.value })}><${Options} choices=${players} /></select>`}<//>`);
  return html`
    <details id="forecast" open>
      <summary>Forecast a contest</summary>
      <div class="fields">
        ${player("first", result.model.order_effect ? "First, or at home" : "One player", first)}
        ${player("second", "Against", second)}
        ${result.history && text("when", "When", when, "the latest")}
        ${covariates.map((name) => text(`with.${name}`, name.includes(":") ? `${name} (1 if so, else 0)` : name, valueOf(name), "0"))}
        ${result.model.order_effect && html`
          <${Field} name="neutral" label="On neutral ground" check>${(attributes) => html`
            <input ...${attributes} type="checkbox" checked=${Boolean(neutral)} onChange=${({ target }) => change({ neutral: target.checked || null })} />`}<//>`}
      </div>
      <p id="chances" role="status" aria-busy=${!value}>${first === second ? "Choose two different players." : latest && !error && chances(latest)}</p>
      <${Problem} error=${error} />
      <${Notes} notes=${value?.notes ?? []} />
    </details>`;
}

function chances({ json: { cells: [[first, second]] }, details: { win, draw, loss } }) {
  if (win[0] === null) return "These two cannot be compared.";
  const outcomes = [[`${first} wins`, win[0]], ...(draw?.[0] ? [["A tie", draw[0]]] : []), [`${second} wins`, loss[0]]];
  return outcomes.map(([outcome, chance]) => html`<span>${outcome}: <strong>${percent(chance)}</strong></span> `);
}
