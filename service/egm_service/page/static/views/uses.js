// The form's part on what the file's other columns are for: layers, time, parts, weights, groups and covariates.

import { giveRole, readAgain } from "../actions.js";
import { holdsDates, isTime } from "../guessing.js";
import { kinds } from "../kinds.js";
import { roleSaid, withRole } from "../said.js";
import { distinctive } from "../text.js";
import { Field, html, opened, openOnArrow, Options, Problem } from "./parts.js";

const MOST_COVARIATES = 20;
const COVARIATES = ["covariates", "factors", "log_covariates"];
const LISTS = ["long", "pairs"];
const CONTESTS = ["contests", "rankings"];

const isNumeric = ({ holds }) => holds === "numbers";
const isLabel = (column) => !isNumeric(column) || column.values.every((value) => !/[.,]\d*[1-9]/.test(value));

// For each role: its control's words, the layouts that take it, and the columns that could have it.
const USES = {
  layer: { label: "Layers to compare", layouts: LISTS, suits: isLabel },
  time: { label: "Follow change over time by", layouts: [...LISTS, ...CONTESTS, "records", "wide"], suits: isTime },
  group: { label: "Groups to compare", layouts: ["records"], suits: isLabel },
  case_weight: { label: "Sampling weights", layouts: [...CONTESTS, "records"], suits: isNumeric },
  by: { label: "A fit for each", layouts: [...LISTS, ...CONTESTS, "records", "wide"], suits: isLabel },
  covariates: { layouts: [...LISTS, "contests", "records", "wide"], suits: (column) => !holdsDates(column) },
};

const roleOf = ({ said }, { name, role }) => roleSaid(said, name) ?? role;
const useOf = (source, column) => (COVARIATES.includes(roleOf(source, column)) ? "covariates" : roleOf(source, column));
const layoutOf = (source) => (source.reading ?? source.file?.last?.reading)?.layout;

/** For each role that applies, the columns that have it, or are spare and could. Among answers, any could. */
export function candidatesFor({ source, form }) {
  if (!source?.columns?.length) return {};
  const roles = kinds()[form.family]?.roles ?? [];
  const layout = layoutOf(source);
  const isSpare = (column) => useOf(source, column) === "ignore" || (layout === "records" && !useOf(source, column) && form.family !== "discriminant");
  const columnsFor = (role, { layouts, suits }) =>
    source.columns.filter((column) => useOf(source, column) === role || (layouts.includes(layout) && isSpare(column) && suits(column)));
  return Object.fromEntries(Object.entries(USES).filter(([role]) => roles.includes(role)).map(([role, use]) => [role, columnsFor(role, use)]));
}

export function Uses({ state, candidates, problem }) {
  const { source } = state;
  const controls = Object.entries(candidates).filter(([, columns]) => columns.length).map(([role, columns]) =>
    html`<${role === "covariates" ? Covariates : OneColumn} key=${role} role=${role} state=${state} columns=${columns} problem=${problem} />`);
  if (!controls.length || layoutOf(source) !== "records") return controls;
  const isInUse = source.columns.some((column) => useOf(source, column) in USES || useOf(source, column) === "ignore");
  return html`<details id="uses" ref=${isInUse ? opened : null}><summary>Weights, groups and covariates</summary>${controls}</details>`;
}

const choicesOf = (columns, source) => columns.map(({ name }) => [name, distinctive(name, source.columns.map((other) => other.name))]);

function OneColumn({ role, state, columns, problem }) {
  const { source } = state;
  const chosen = columns.filter((column) => useOf(source, column) === role);
  const choose = ({ target: { value } }) => {
    const freed = chosen.reduce((said, { name }) => withRole(said, source.columns, name, "ignore"), source.said);
    readAgain(state, value ? withRole(freed, source.columns, value, role) : freed, role === "layer" && { layer_association: "" });
  };
  return html`
    <${Field} name=${role} label=${USES[role].label} problem=${problem}>${(attributes) => html`
      <select ...${attributes} value=${chosen[0]?.name ?? ""} disabled=${!source.file} onKeyDown=${openOnArrow} onChange=${choose}>
        <${Options} choices=${[["", "None"], ...choicesOf(columns, source)]} />
      </select>`}<//>`;
}

/** A box for each spare column, and a menu of the others. */
function Covariates({ state, columns, problem }) {
  const { source } = state;
  const spare = columns.filter((column) => ["covariates", "ignore"].includes(useOf(source, column))).slice(0, MOST_COVARIATES);
  const others = columns.filter((column) => !spare.includes(column));
  const box = ([name, text], k) => html`
    <label key=${name} class="check">
      <input type="checkbox" name="covariates" value=${name} disabled=${!source.file} checked=${useOf(source, spare[k]) === "covariates"}
        onChange=${({ target }) => giveRole(state, name, target.checked ? "covariates" : "ignore")} />
      ${text}
    </label>`;
  return spare.length + others.length > 0 && html`
    <fieldset class="field"><legend>Covariates, each with its test</legend>${choicesOf(spare, source).map(box)}
      ${others.length > 0 && html`
        <select key="menu" id="add-covariate" aria-label="Add a covariate" value="" disabled=${!source.file} onKeyDown=${openOnArrow} onChange=${({ target }) => giveRole(state, target.value, "covariates")}>
          <${Options} choices=${[["", "Add one…"], ...choicesOf(others, source)]} />
        </select>`}
      <${Problem} id="covariates-problem" text=${problem?.at === "covariates" && problem.text} />
    </fieldset>`;
}
