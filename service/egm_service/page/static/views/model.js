// The form: the controls that apply to this table, and the buttons that send it.

import { change } from "../address.js";
import { attemptAt, chooseKind, submit } from "../actions.js";
import { MODEL } from "../controls.js";
import { lostRoles } from "../kept.js";
import { kinds } from "../kinds.js";
import { comparisonRequest, keptIn } from "../requests.js";
import { offers } from "../state.js";
import { counted } from "../text.js";
import { explained, LABELS } from "../wording.js";
import { Field, html, opened, openOnArrow, Options, Problem } from "./parts.js";
import { candidatesFor, Uses } from "./uses.js";

export function ModelForm({ state }) {
  const { source, form, fields } = state;
  const { busy, error } = attemptAt("submit");
  const families = Object.entries(kinds()).map(([name, { label }]) => [name, state.isKindGuessed && name === form.family ? `${label} (guessed)` : label]);
  const candidates = candidatesFor(state);
  const parts = source?.table?.parts;
  const problem = error && placed(error, (name) => name === "family" || candidates[name]?.length || MODEL[name]?.part || (name in MODEL && fields.includes(name)));
  const controls = (more) =>
    Object.keys(MODEL)
      .filter((name) => Boolean(MODEL[name].more) === more && (offers(state, name) || problem?.at === name))
      .map((name) => html`<${Control} key=${name} name=${name} state=${state} problem=${problem} />`);
  const send = (resource) => (event) => {
    event.preventDefault();
    submit(state, resource);
  };
  return html`
    <section id="model" aria-labelledby="model-title">
      <h2 id="model-title" tabindex="-1">2. Model</h2>
      <form id="model-form" onSubmit=${send(parts ? "batches" : "fits")}>
        <${Field} name="family" label="The table holds" problem=${problem}>${(attributes) => html`
          <select ...${attributes} value=${form.family ?? ""} class=${state.isKindGuessed ? "guess" : ""} disabled=${!source?.said} onKeyDown=${openOnArrow} onChange=${({ target }) => chooseKind(state, target.value)}>
            <${Options} choices=${form.family ? families : [["", "Choose…"], ...families]} />
          </select>`}<//>
        <${Uses} state=${state} candidates=${candidates} problem=${problem} />
        ${controls(false)}
        ${form.family && html`
          <details id="more" ref=${Object.keys(form).some((name) => MODEL[name]?.more) ? opened : null}>
            <summary>More settings</summary>${controls(true)}
          </details>`}
        <${Kept} state=${state} />
        <div class="buttons" aria-busy=${busy}>
          <button id="fit" class="primary" disabled=${!state.ready}>${parts ? `Fit ${counted(parts, "part")}` : "Fit"}</button>
          <button id="compare" type="button" hidden=${Boolean(parts)} disabled=${!state.ready || !form.family || !comparisonRequest(state)} onClick=${send("comparisons")}>Compare models</button>
        </div>
        ${problem && !problem.at && html`<${Problem} id="submit-problem" text=${problem.text} />`}
      </form>
    </section>`;
}

function placed(error, isOnForm) {
  const { text, names } = explained(error);
  return { text, at: names.find(isOnForm) };
}

function Control({ name, state: { form, source }, problem }) {
  const { label, choices, ticked, hint, keys = "decimal" } = MODEL[name];
  const value = form[name] ?? "";
  const set = ({ target }) => change({ [name]: target.value });
  const control = (attributes) => {
    if (ticked !== undefined) {
      return html`<input ...${attributes} type="checkbox" checked=${value ? value === "true" : ticked} onChange=${({ target }) => change({ [name]: target.checked })} />`;
    }
    if (!choices) return html`<input ...${attributes} inputmode=${keys} autocomplete="off" value=${value} placeholder=${hint} onInput=${set} />`;
    const labels = typeof choices === "function" ? choices(source?.table, form) : choices;
    return html`<select ...${attributes} value=${value} onChange=${set}><${Options} choices=${Object.entries(value in labels ? labels : { ...labels, [value]: value })} /></select>`;
  };
  return html`<${Field} name=${name} label=${label} problem=${problem} check=${ticked !== undefined}>${control}<//>`;
}

/** What goes on from an earlier fit with no control to show it, and what cannot. */
function Kept({ state }) {
  const { start, source } = state;
  const kept = keptIn(state).map(([, name]) => LABELS[name] ?? name.replaceAll("_", " "));
  const lost = lostRoles(start.holder?.result, source?.reading).map((role) => `“${LABELS[role]}”`);
  return [
    kept.length > 0 && html`
      <p id="kept" class="key">Kept from the earlier fit: ${kept.join("; ").toLowerCase()}.${" "}
        <button type="button" class="plain" onClick=${() => change({ kept: "none" })}>Drop these</button></p>`,
    lost.length > 0 && html`<p id="not-kept" class="notice">The earlier fit had ${lost.join(" and ")}, which this table does not hold. A new fit will go without.</p>`,
    start.isLost && html`<p id="not-kept" class="notice">The fit that this form began from has been deleted, so its settings are not kept.</p>`,
  ];
}
