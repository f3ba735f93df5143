// The file as it was read: what it holds, its first lines with their roles, and the other choices.

import { change } from "../address.js";
import { chooseKind, giveRole, readAgain } from "../actions.js";
import { lookUp, READING, ROLES } from "../controls.js";
import { likelyOfRefused } from "../guessing.js";
import { kinds } from "../kinds.js";
import { DATA_ROLES, roleSaid, withOption } from "../said.js";
import { count, counted, distinctive } from "../text.js";
import { explained } from "../wording.js";
import { Doubts, doubtsOf } from "./doubts.js";
import { arrive, Field, html, Notes, openOnArrow, Options, Table } from "./parts.js";

const FIRST_COLUMNS = 12;
const EMPTY = '""';

export function Data({ state }) {
  const { source, work, form, kind, id, settings } = state;
  const { name, table, refusal, busy, columns, reading } = source;
  if (source.forgotten) return html`<p id="data" class="card">A file is kept only until the page is loaded again. Choose it once more.</p>`;
  if (source.lost) {
    const text = source.lost.code === "not_found" && `${name ?? "This table"} has been deleted. To fit it again, choose its file.`;
    return html`<p id="data" class="card">${text || explained(source.lost).text}</p>`;
  }
  const doubts = refusal ? doubtsOf(refusal) : [];
  const named = new Set(doubts.flatMap(({ names }) => names));
  // What the data are may settle the roles and the layout.
  const isKindInDoubt = table || (columns.length > 0 && [...named].some((option) => option in ROLES || ["layout", "family"].includes(option)));
  // A table that has been fitted makes way for the form and the result.
  const wasFitted = Boolean(work || (settings.like && kind === "tables" && source.file?.unfitted !== id));
  const size = table && `: ${counted(table.shape[0], "row")} by ${counted(table.shape[1], "column")}, total ${count(table.total)}${table.parts ? `, in ${counted(table.parts, "part")}` : ""}`;
  return html`
    <details id="data" key=${wasFitted} class="card" open=${!wasFitted} aria-busy=${Boolean(busy)}>
      <summary><span id="data-summary" role="status">${name}${size ?? (busy ? ": reading…" : ": not read")}</span></summary>
      <${Doubts} state=${state} doubts=${doubts} />
      ${source.said && html`<${Choices} id="settling" state=${state} names=${Object.keys(READING).filter((option) => named.has(option))} />`}
      ${!form.family && !work && !busy && isKindInDoubt && html`<${Question} state=${state} isAlone=${!refusal} />`}
      ${columns?.length > 0 && html`<${Columns} state=${state} doubts=${doubts} />`}
      ${table && reading.layout === "pairs" && html`<p class="key">Each line counts once. If a column holds counts, give it the role “Count”.</p>`}
      ${table && !source.file && html`<p class="key">To read it in another way, choose its file again.</p>`}
      ${reading && html`<${Notes} notes=${reading.notes} />`}
      ${source.said && html`
        <details id="read-options">
          <summary>More about how the file is read</summary>
          <${Choices} state=${state} names=${Object.keys(READING).filter((option) => !named.has(option) && applies(option, source))} />
        </details>`}
      ${table && html`<${AsTable} table=${table} />`}
    </details>`;
}

const applies = (name, { reading, said }) => !reading || name in said || (READING[name].applies?.(reading) ?? !READING[name].applies);

function Question({ state, isAlone }) {
  const offered = kinds();
  const likely = state.guess?.likely ?? likelyOfRefused(state.source.columns);
  const button = (family) => html`
    <button key=${family} type="button" value=${family} onClick=${() => {
      chooseKind(state, family);
      document.querySelector("[name=family]").focus({ preventScroll: true });
    }}>
      <strong>${offered[family].label}</strong><small>${offered[family].example}</small>
    </button>`;
  return html`
    <section id="question" aria-labelledby="question-title">
      <h2 id="question-title" tabindex="-1" ref=${isAlone ? arrive : null}>${isAlone ? "What does this table hold?" : "Or say what this table holds"}</h2>
      <div class="kinds">${likely.map(button)}</div>
      <details><summary>Something else</summary>
        <div class="kinds">${Object.keys(offered).filter((family) => !likely.includes(family)).map(button)}</div>
      </details>
    </section>`;
}

/** A role that the user gave is the menu's value. A guess is only the words of its first choice. */
function RoleMenu({ state, column, isInDoubt }) {
  const { source: { said, reading, file }, form } = state;
  const role = roleSaid(said, column.name) ?? "";
  const guess = column.role ?? Object.keys(DATA_ROLES).find((name) => DATA_ROLES[name] === reading?.layout);
  const unsaid = role ? "(let it be guessed)" : guess ? `${ROLES[guess] ?? guess} (guessed)` : "(no role)";
  const offered = new Set([...(lookUp(kinds(), form.family)?.roles ?? Object.keys(ROLES)), role, "ignore"]);
  return html`
    <select value=${role} class=${role ? "" : "guess"} disabled=${!file} aria-label=${`Role of ${column.name}`} onKeyDown=${openOnArrow}
      aria-invalid=${isInDoubt ? "true" : undefined} aria-describedby=${isInDoubt ? "doubts" : undefined} onChange=${({ target }) => giveRole(state, column.name, target.value)}>
      <${Options} choices=${[["", unsaid], ...Object.entries(ROLES).filter(([name]) => offered.has(name))]} />
    </select>`;
}

function Columns({ state, doubts }) {
  const { source: { columns, said }, settings } = state;
  const inDoubt = new Set(doubts.flatMap((doubt) => doubt.columns));
  const shown = columns.filter(({ name, role }, k) => settings.columns || k < FIRST_COLUMNS || role || inDoubt.has(name) || roleSaid(said, name));
  const names = columns.map(({ name }) => name);
  const style = ({ name, holds, role }) => `${holds} ${role === "ignore" ? "unused" : ""} ${inDoubt.has(name) ? "doubted" : ""}`;
  const badLine = ({ line, values, columns: bad }) => html`
    <tr><td colspan=${shown.length} class="text unused">Line ${count(line)}:</td></tr>
    <tr>${shown.map((column) => html`<td class=${style(column)}>${bad.includes(column.name) ? html`<mark>${values[columns.indexOf(column)] || "(empty)"}</mark>` : values[columns.indexOf(column)]}</td>`)}</tr>`;
  return html`
    <div class="scroll" role="region" aria-label="The file’s first lines" tabindex="0"><table id="preview">
      <thead>
        <tr>${shown.map((column) => html`<td key=${column.name}><${RoleMenu} state=${state} column=${column} isInDoubt=${inDoubt.has(column.name)} /></td>`)}</tr>
        <tr>${shown.map((column) => html`
          <th key=${column.name} scope="col" class=${style(column)} title=${column.name} ref=${column.name === [...inDoubt][0] ? acrossTo : null}>${distinctive(column.name, names)}</th>`)}</tr>
      </thead>
      <tbody>${shown[0].values.map((_, k) => html`<tr>${shown.map((column) => html`<td class=${style(column)}>${column.values[k]}</td>`)}</tr>`)}</tbody>
      <tfoot>${doubts.filter(({ values }) => values?.length).map(badLine)}</tfoot>
    </table></div>
    ${(settings.columns || shown.length < columns.length) && html`
      <button type="button" class="plain" onClick=${() => change({ columns: settings.columns ? null : "all" })}>
        ${settings.columns ? "Show fewer columns" : `Show ${counted(columns.length - shown.length, "more column")}`}
      </button>`}`;
}

/** For a heading's `ref`: its table scrolls sideways until it is in the middle. */
function acrossTo(heading) {
  queueMicrotask(() => {
    const frame = heading?.closest(".scroll");
    frame?.scrollTo(heading.offsetLeft - (frame.clientWidth - heading.offsetWidth) / 2, 0);
  });
}

function Choices({ id, state, names }) {
  const { source } = state;
  const { said, reading, file } = source;
  const control = (name) => (attributes) => {
    const { several, hint, among } = READING[name];
    const given = said[name] ?? [];
    const found = [reading?.[name] ?? []].flat().map(String);
    const listed = among?.(source) ?? [];
    const choices = READING[name].choices ?? (listed.length > 0 && Object.fromEntries(listed.map((value) => [value, value])));
    const set = (values) => readAgain(state, withOption(said, name, values));
    const common = { ...attributes, disabled: !file };
    if (choices) {
      const unsaid = given.length ? "(let it be guessed)" : lookUp(choices, found[0]) ? `${choices[found[0]]} (guessed)` : "(not set)";
      const all = [["", unsaid], ...Object.entries({ ...Object.fromEntries(given.map((value) => [value, value])), ...choices })];
      return html`
        <select ...${common} class=${given.length ? "" : "guess"} value=${given[0] ?? ""} onKeyDown=${openOnArrow} onChange=${({ target }) => set(target.value || null)}>
          <${Options} choices=${all} />
        </select>`;
    }
    const lines = ({ target }) => set(target.value.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => (line === EMPTY ? "" : line)));
    const placeholder = found.join(", ").replaceAll("_", name === "encoding" ? "-" : "_") || hint || (several ? "one to a line" : "");
    const text = { ...common, placeholder, defaultValue: given.map((value) => value || EMPTY).join("\n"), onChange: lines };
    return several ? html`<textarea key=${given.join()} rows="1" ...${text} />` : html`<input key=${given.join()} ...${text} />`;
  };
  return names.length > 0 && html`
    <div id=${id} class="fields" key=${file?.key ?? source.table?.id}>
      ${names.map((name) => html`<${Field} key=${name} name=${name} label=${READING[name].label}>${control(name)}<//>`)}
    </div>`;
}

const AsTable = ({ table: { rows, columns, preview, reading } }) => html`
  <details id="as-table" open=${!reading.preview.length}>
    <summary>The table that this makes</summary>
    <${Table} label="The table’s first rows and columns" headings=${["", ...columns.slice(0, preview[0].length)]}
      lines=${preview.map((line, k) => [rows[k], ...line.map(count)])} />
  </details>`;
