// A fit that has succeeded: the answer, its pictures, its estimates and its downloads.

import { change, withQuery } from "../address.js";
import { attemptAt, colourByFile } from "../actions.js";
import { answerAt } from "../api.js";
import { PICTURES, variablesOf } from "../controls.js";
import { csvOptions, curlFor, fitRequest } from "../requests.js";
import { capital, count, counted, matching, number } from "../text.js";
import { arrive, Curl, Downloads, Edited, html, Notes, onFile, Options, Picture, Problem, Table, TableName } from "./parts.js";
import { Plane } from "./plane.js";

const MOST_LINES = 200;
const MOST_NAMED = 4;
const MOST_PATHS = 10; // Of those that match what is looked for.
const COLOURED = ["map", "network", "skew", "ranking", "wright", "history"];
const GROUPINGS = { groups: "group", blocks: "variable or block", layers: "layer" };

export function Result({ state }) {
  const { work: { id, result, metadata }, source, settings } = state;
  const path = `v1/fits/${id}`;
  const { value: overview, error } = answerAt(`${path}/overview`);
  if (!overview) return error ? html`<${Problem} id="error" error=${error} />` : html`<p class="card waiting" role="status">Opening…</p>`;
  // Beside a ranking, the chart of the estimates would be the same again.
  const pictures = overview.pictures.filter((name) => name !== "map" || !overview.pictures.includes("ranking"));
  const picture = pictures.includes(settings.picture) ? settings.picture : pictures[0];
  const isPlane = overview.planes.includes(picture);
  const dimensions = isPlane && picture !== "skew" ? result.rows.coordinates.find(Boolean).length : 0;
  const find = settings.find?.trim() ?? "";
  const look = {
    ...(picture === "history" && find && { labels: pathsMatching(result.history, find) }),
    ...(dimensions > 0 && { x: settings.x, y: settings.y }),
    ...(COLOURED.includes(picture) && { groups: settings.groups, group_by: settings.group_by }),
  };
  const image = (format) => withQuery(`${path}/${picture}.${format}`, look);
  const scene = isPlane && answerAt(withQuery(`${path}/scenes/${picture}`, look), `${path}/scenes/${picture}`);
  const files = [
    ["Picture (SVG)", image("svg")], ["Picture (PNG)", image("png")], ["Excel", `${path}/result.xlsx`],
    ["CSV", withQuery(`${path}/result.csv`, csvOptions(source?.reading))],
    ["JSON", path, [source?.name?.replace(/\.\w+$/, ""), "fit.json"].filter(Boolean).join("-")],
  ];
  const request = metadata?.form ? fitRequest({ ...state, form: state.asFitted, fields: state.fittedFields }) : { model: result.model, options: result.options };
  return html`
    <section id="result" class="card" aria-labelledby="result-title">
      <${Edited} state=${state} />
      <${TableName} state=${state} />
      <h2 id="result-title" tabindex="-1" ref=${arrive}>${overview.title}</h2>
      <p id="brief">${overview.brief.join(" ")}</p>
      ${id.includes("-") && source && html`<p class="key"><a href=${`#comparisons/${id.split("-")[0]}`}>Back to the comparison</a></p>`}
      <div id="pictures" role="group" aria-label="Pictures">
        ${pictures.map((name) => html`
          <button key=${name} type="button" value=${name} aria-pressed=${name === picture} onClick=${() => change({ picture: name })}>${PICTURES[name][0]}</button>`)}
      </div>
      <div id="toolbar">
        <input id="search" type="search" placeholder="Find a label" aria-label="Find a label" value=${settings.find ?? ""} onInput=${({ target }) => change({ find: target.value || null })} />
        ${dimensions > 2 && html`<${Axes} dimensions=${dimensions} settings=${settings} />`}
        ${COLOURED.includes(picture) && html`<${Colours} overview=${overview} settings=${settings} />`}
      </div>
      <p id="found" role="status">${find && found(find, overview, scene && scene.latest)}</p>
      <${Problem} error=${attemptAt("groups").error ?? (scene ? scene.error : null)} />
      ${!scene ? html`<${Picture} path=${image("svg")} alt=${`${PICTURES[picture][1]}. The estimates below have its numbers.`} />`
        : scene.error ? html`<p><a href=${`#${state.path}`}>Show the plain picture</a></p>`
        : scene.latest ? html`<${Plane} key=${picture} scene=${scene.latest} find=${find} busy=${!scene.value} />`
        : html`<p class="waiting" role="status">Drawing…</p>`}
      <${Downloads} files=${files} />
      <${Notes} notes=${result.notes} />
      <details id="estimates" open=${!isPlane || Boolean(find)}>
        <summary>Estimates</summary>
        ${overview.estimates.map((listing) => html`<${Listing} listing=${listing} find=${find} level=${result.options.confidence} />`)}
      </details>
      <details id="statistics">
        <summary>Statistics and method</summary>
        <dl>${overview.facts.map(({ name, text }) => html`<div><dt>${name}</dt><dd>${text}</dd></div>`)}</dl>
        <p class="key">${result.methods}</p>
      </details>
      ${source?.table && html`<${Curl} text=${curlFor("fits", request, source)} />`}
    </section>`;
}

function pathsMatching(history, text) {
  const labels = [...new Set(history.labels)];
  return matching(labels, text).slice(0, MOST_PATHS).map((k) => labels[k]);
}

function found(text, { estimates }, scene) {
  const among = (lists) => new Set(lists.flatMap(({ labels }) => matching(labels, text).map((k) => labels[k])));
  const drawn = among(scene ? scene.sides : []);
  const labels = [...new Set([...drawn, ...among(estimates)])];
  if (!labels.length) return `No label matches “${text}”.`;
  const more = labels.length > MOST_NAMED ? ` and ${count(labels.length - MOST_NAMED)} more` : "";
  const where = !scene ? " See the estimates below." : drawn.size ? "" : " It has no point in this picture.";
  return `Found: ${labels.slice(0, MOST_NAMED).join(", ")}${more}.${where}`;
}

function Axes({ dimensions, settings }) {
  const chosen = { x: settings.x ?? "1", y: settings.y ?? "2" };
  const choices = Array.from({ length: dimensions }, (_, k) => [String(k + 1), `Axis ${k + 1}`]);
  return [["x", "y", "Across"], ["y", "x", "Up"]].map(([axis, other, label]) => {
    const choose = ({ target: { value } }) => change({ [axis]: value, [other]: value === chosen[other] ? chosen[axis] : chosen[other] });
    return html`<label>${label} <select id=${`axis-${axis}`} value=${chosen[axis]} onChange=${choose}><${Options} choices=${choices} /></select></label>`;
  });
}

function Colours({ overview, settings }) {
  const given = settings.groups && answerAt(`v1/tables/${encodeURIComponent(settings.groups)}`).value;
  const names = [...new Set([...(given ? variablesOf(given.reading) : []), ...overview.group_by])];
  const choices = [["", "(as usual)"], ["none", "nothing"], ...names.map((name) => [name, Object.hasOwn(GROUPINGS, name) ? GROUPINGS[name] : name])];
  return html`
    ${names.length > 0 && html`
      <label>Colour by <select id="group-by" value=${settings.group_by ?? ""} onChange=${({ target }) => change({ group_by: target.value || null })}>
        <${Options} choices=${choices} />
      </select></label>`}
    <label class="button upload" title="A file with a header, and then a label and its group on each line">
      Colour by a file…<input id="groups" type="file" onChange=${onFile(colourByFile)} />
    </label>`;
}

const whole = new WeakMap();

/** A column's numbers all have the same decimals. */
function shownIn(values) {
  if (!whole.has(values)) whole.set(values, values.every((value) => typeof value !== "number" || Number.isInteger(value)));
  return (k) => number(values[k], whole.get(values) ? 0 : 3);
}

function Listing({ listing: { title, labels, columns }, find, level }) {
  const chosen = find ? matching(labels, find) : [...labels.keys()];
  const cells = Object.entries(columns).flatMap(([name, values]) => {
    const [, of, part] = name.match(/^(.*) (se|lower|upper)$/s) ?? [];
    if (!Object.hasOwn(columns, of)) return [[capital(name), shownIn(values)]];
    if (part === "se") return [["Std. error", shownIn(values)]];
    const ends = [shownIn(values), shownIn(columns[`${of} upper`] ?? [])];
    return part === "lower" ? [[`${+(100 * level).toFixed(2)}% interval`, (k) => ends.map((end) => end(k)).join(" to ").replace("– to –", "–")]] : [];
  });
  return chosen.length > 0 && html`
    <${Table} label=${`Estimates: ${title}`} headings=${[capital(title), ...cells.map(([name]) => name)]}
      lines=${chosen.slice(0, MOST_LINES).map((k) => [labels[k], ...cells.map(([, text]) => text(k))])} />
    ${chosen.length > MOST_LINES && html`<p class="key">${counted(chosen.length - MOST_LINES, "more line")}: search, or download them.</p>`}`;
}
