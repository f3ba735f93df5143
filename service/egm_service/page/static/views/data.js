// The file as it was read: what it holds, its first lines with their roles, and the other choices.

import { change } from "../address.js";
import { chooseKind, readAgain } from "../actions.js";
import { lookUp, READING, ROLES } from "../controls.js";
import { kinds } from "../kinds.js";
import { roleOf, withRole } from "../roles.js";
import { count, counted } from "../text.js";
import { explained } from "../wording.js";
import { arrive, Field, html, Notes, openOnArrow, Options, Problem, Table } from "./parts.js";

const FIRST_COLUMNS = 12;
const UNNAMED = { records: "Answers", rankings: "Ranked item", wide: "Counts" };
const EMPTY = '""';

export function Data({ state }) {
  const { source, work, form } = state;
  const { name, table, refusal, busy, columns, reading } = source;
  if (source.forgotten) return html`<p id="data" class="card">A file is kept only until the page is loaded again. Choose it once more.</p>`;
  if (source.lost) {
    const text = source.lost.code === "not_found" && `${name ?? "This table"} has been deleted. To fit it again, choose its file.`;
    return html`<p id="data" class="card">${text || explained(source.lost).text}</p>`;
  }
  const problem = refusal && placed(refusal, columns);
  const size = table && `: ${counted(table.shape[0], "row")} by ${counted(table.shape[1], "column")}, total ${count(table.total)}`;
  return html`
    <details id="data" key=${Boolean(work)} class="card" open=${!work} aria-busy=${Boolean(busy)}>
      <summary><span id="data-summary" role="status">${name}${size ?? (busy ? ": reading…" : ": not read")}</span></summary>
      ${!form.family && !work && !busy && (table || problem.doubt) && html`<${Question} state=${state} />`}
      ${problem?.at === "roles" && html`<${Problem} id="roles-problem" text=${problem.text} />`}
      ${columns?.length > 0 && html`<${Columns} state=${state} problem=${problem} />`}
      ${table && reading.layout === "pairs" && html`<p class="key">Each line counts once. If a column holds counts, give it the role “Count”.</p>`}
      ${table && !source.file && html`<p class="key">To read it in another way, choose its file again.</p>`}
      ${reading && html`<${Notes} notes=${reading.notes} />`}
      ${source.options && html`<${Choices} state=${state} problem=${problem} />`}
      ${table && html`<${AsTable} table=${table} />`}
    </details>`;
}

/** Beside the roles, unless it is about one of the other choices. */
function placed(refusal, columns) {
  const { text, names } = explained(refusal);
  const at = names.find((name) => name in READING || (name in ROLES && columns.length));
  // What the data are may settle the roles and the layout.
  return { text, at: at in READING ? at : "roles", doubt: columns.length > 0 && (at in ROLES || at === "layout") };
}

function Question({ state }) {
  const offered = kinds();
  const likely = state.guess?.likely ?? Object.keys(offered).slice(0, 5);
  const button = (family) => html`
    <button key=${family} type="button" value=${family} onClick=${() => {
      chooseKind(state, family);
      document.querySelector("[name=family]").focus({ preventScroll: true });
    }}>
      <strong>${offered[family].label}</strong><small>${offered[family].example}</small>
    </button>`;
  return html`
    <section id="question" aria-labelledby="question-title">
      <h2 id="question-title" tabindex="-1" ref=${arrive}>What does this table hold?</h2>
      <div class="kinds">${likely.map(button)}</div>
      <details><summary>Something else</summary>
        <div class="kinds">${Object.keys(offered).filter((family) => !likely.includes(family)).map(button)}</div>
      </details>
    </section>`;
}

function Columns({ state, problem }) {
  const { source, form, settings } = state;
  const shown = settings.columns ? source.columns : source.columns.slice(0, FIRST_COLUMNS);
  const offered = [...(lookUp(kinds(), form.family)?.roles ?? Object.keys(ROLES)), "ignore"];
  const unnamed = source.reading ? UNNAMED[source.reading.layout] : "(no role)";
  const select = (column) => {
    const role = roleOf(source, column);
    const roles = [...new Set([...offered, role])].filter(Boolean).map((name) => [name, ROLES[name]]);
    const choose = ({ target }) => readAgain(state, withRole(source, column, target.value));
    return html`
      <select value=${role} disabled=${!source.file} aria-label=${`Role of ${column.name}`} onChange=${choose} onKeyDown=${openOnArrow}
        aria-describedby=${problem?.at === "roles" ? "roles-problem" : undefined}>
        <${Options} choices=${[["", unnamed ?? "(no role)"], ...roles]} />
      </select>`;
  };
  const style = (column) => `${column.holds} ${column.role === "ignore" ? "unused" : ""}`;
  return html`
    <div class="scroll" role="region" aria-label="The file’s first lines" tabindex="0"><table id="preview">
      <thead>
        <tr>${shown.map((column) => html`<td key=${column.name}>${select(column)}</td>`)}</tr>
        <tr>${shown.map((column) => html`<th scope="col" class=${style(column)}>${column.name}</th>`)}</tr>
      </thead>
      <tbody>${shown[0].values.map((_, k) => html`<tr>${shown.map((column) => html`<td class=${style(column)}>${column.values[k]}</td>`)}</tr>`)}</tbody>
    </table></div>
    ${source.columns.length > FIRST_COLUMNS && html`
      <button type="button" class="plain" onClick=${() => change({ columns: settings.columns ? null : "all" })}>
        ${settings.columns ? "Show fewer columns" : "Show more columns"}
      </button>`}`;
}

function Choices({ state, problem }) {
  const { options, reading, file } = state.source;
  const control = (name, { choices, several, hint }) => (attributes) => {
    const given = options[name] ?? [];
    const found = [reading?.[name] ?? []].flat().map(String);
    const set = (values) => readAgain(state, { ...options, [name]: values });
    const common = { ...attributes, disabled: !file };
    if (choices) {
      const usual = !given.length && lookUp(choices, found[0]) ? `(found: ${choices[found[0]]})` : "(as found)";
      const all = [["", usual], ...Object.entries({ ...Object.fromEntries(given.map((value) => [value, value])), ...choices })];
      return html`<select ...${common} value=${given[0] ?? ""} onChange=${({ target }) => set(target.value || null)}><${Options} choices=${all} /></select>`;
    }
    const lines = ({ target }) => set(target.value.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => (line === EMPTY ? "" : line)));
    const placeholder = found.join(", ").replaceAll("_", name === "encoding" ? "-" : "_") || hint || (several ? "one to a line" : "");
    const text = { ...common, placeholder, defaultValue: given.map((value) => value || EMPTY).join("\n"), onChange: lines };
    return several ? html`<textarea rows="1" ...${text} />` : html`<input ...${text} />`;
  };
  const shown = Object.entries(READING).filter(([name, { applies }]) => !reading || !applies || applies(reading) || options[name]);
  return html`
    <details id="read-options">
      <summary>More about how the file is read</summary>
      <div class="fields" key=${file?.key ?? state.source.table?.id}>
        ${shown.map(([name, definition]) => html`<${Field} key=${name} name=${name} label=${definition.label} problem=${problem}>${control(name, definition)}<//>`)}
      </div>
    </details>`;
}

const AsTable = ({ table: { rows, columns, preview, reading } }) => html`
  <details id="as-table" open=${!reading.preview.length}>
    <summary>The table that this makes</summary>
    <${Table} label="The table’s first rows and columns" headings=${["", ...columns.slice(0, preview[0].length)]}
      lines=${preview.map((line, k) => [rows[k], ...line.map(count)])} />
  </details>`;
