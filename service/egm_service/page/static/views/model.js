// The form: the controls that apply to this table, and the buttons that send it.

import { change } from "../address.js";
import { attemptAt, chooseKind, readAgain, submit } from "../actions.js";
import { MODEL } from "../controls.js";
import { kinds } from "../kinds.js";
import { comparisonRequest } from "../requests.js";
import { roleOf, withRole } from "../roles.js";
import { offers } from "../state.js";
import { explained } from "../wording.js";
import { Field, html, opened, openOnArrow, Options, Problem } from "./parts.js";

const MOST_COVARIATES = 20;

export function ModelForm({ state }) {
  const { source, form, fields } = state;
  const { busy, error } = attemptAt("submit");
  const families = Object.entries(kinds()).map(([name, { label }]) => [name, label]);
  const spare = spareColumns(state);
  const problem = error && placed(error, (name) => name === "family" || spare[name]?.length || MODEL[name]?.option || (name in MODEL && fields.includes(name)));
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
      <h2 id="model-title">2. Model</h2>
      <form id="model-form" onSubmit=${send("fits")}>
        <${Field} name="family" label="The table holds" problem=${problem}>${(attributes) => html`
          <select ...${attributes} value=${form.family ?? ""} disabled=${!source?.options} onKeyDown=${openOnArrow} onChange=${({ target }) => chooseKind(state, target.value)}>
            <${Options} choices=${form.family ? families : [["", "Choose…"], ...families]} />
          </select>`}<//>
        ${spare.layer.length > 0 && html`<${Layers} state=${state} columns=${spare.layer} problem=${problem} />`}
        ${spare.covariates.length > 0 && html`<${Covariates} state=${state} columns=${spare.covariates} problem=${problem} />`}
        ${controls(false)}
        ${form.family && html`
          <details id="more" ref=${Object.keys(form).some((name) => MODEL[name]?.more) ? opened : null}>
            <summary>More settings</summary>${controls(true)}
          </details>`}
        <div class="buttons" aria-busy=${busy}>
          <button id="fit" class="primary" disabled=${!state.ready}>Fit</button>
          <button id="compare" type="button" disabled=${!state.ready || !form.family || !comparisonRequest(state)} onClick=${send("comparisons")}>Compare models</button>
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
  const { label, choices, ticked, hint } = MODEL[name];
  const value = form[name] ?? "";
  const set = ({ target }) => change({ [name]: target.value });
  const control = (attributes) => {
    if (ticked !== undefined) {
      return html`<input ...${attributes} type="checkbox" checked=${value ? value === "true" : ticked} onChange=${({ target }) => change({ [name]: target.checked })} />`;
    }
    if (!choices) return html`<input ...${attributes} inputmode="decimal" autocomplete="off" value=${value} placeholder=${hint} onInput=${set} />`;
    const labels = typeof choices === "function" ? choices(source?.table, form) : choices;
    return html`<select ...${attributes} value=${value} onChange=${set}><${Options} choices=${Object.entries(value in labels ? labels : { ...labels, [value]: value })} /></select>`;
  };
  return html`<${Field} name=${name} label=${label} problem=${problem} check=${ticked !== undefined}>${control}<//>`;
}

/** The file's columns that are layers or covariates, or are unused and could be. */
function spareColumns({ source, form }) {
  const roles = kinds()[form.family]?.roles ?? [];
  const having = (role, applies) =>
    (applies && roles.includes(role) ? (source?.columns ?? []) : []).filter((column) => [role, "ignore"].includes(column.role) || (!column.role && listed && !source.table));
  const listed = source?.columns?.some(({ role }) => role === "row");
  return { layer: having("layer", listed), covariates: having("covariates", true).slice(0, MOST_COVARIATES) };
}

function Layers({ state, columns, problem }) {
  const { source } = state;
  const chosen = columns.find(({ role }) => role === "layer");
  const choose = ({ target }) => {
    const before = chosen ? withRole(source, chosen, "ignore") : source.options;
    const next = columns.find(({ name }) => name === target.value);
    const others = source.columns.map((column) => (column === chosen ? { ...column, role: "ignore" } : column));
    readAgain(state, next ? withRole({ options: before, columns: others }, next, "layer") : before, { ...state.form, layer_association: null });
  };
  return html`
    <${Field} name="layer" label="Layers to compare" problem=${problem}>${(attributes) => html`
      <select ...${attributes} value=${chosen?.name ?? ""} disabled=${!source.file} onChange=${choose}>
        <${Options} choices=${[["", "None"], ...columns.map(({ name }) => [name, name])]} />
      </select>`}<//>`;
}

function Covariates({ state, columns, problem }) {
  const { source } = state;
  const box = (column) => html`
    <label key=${column.name} class="check">
      <input type="checkbox" name="covariates" value=${column.name} disabled=${!source.file} checked=${["covariates", "factors"].includes(roleOf(source, column))}
        onChange=${({ target }) => readAgain(state, withRole(source, column, target.checked ? "covariates" : "ignore"))} />
      ${column.name}
    </label>`;
  return html`
    <fieldset class="field"><legend>Covariates</legend>${columns.map(box)}
      <${Problem} id="covariates-problem" text=${problem?.at === "covariates" && problem.text} />
    </fieldset>`;
}
