// A result's pictures: which one, how it looks, and what is looked for in it.

import { change, withQuery } from "../address.js";
import { attemptAt, colourByFile } from "../actions.js";
import { answerAt } from "../api.js";
import { colourSettings, ITEMS_AT_ONCE, lookOf } from "../look.js";
import { capital, count, matching } from "../text.js";
import { html, narrowWidth, onFile, Options, Picture, Problem } from "./parts.js";
import { Plane } from "./plane.js";

const MOST_NAMED = 4;
const MOST_OUTLINED = 2000; // A scene has every ellipse of a side of up to so many points.
const GROUPINGS = { groups: "group", blocks: "variable or block", layers: "layer" };
const ELLIPSES = [["", "if they are few"], ["true", "for all"], ["false", "for none"]];

/** The picture that is shown, and all that follows from that. */
export function viewOf({ work, settings }, overview) {
  const { id, result } = work;
  // Beside a ranking, the chart of the estimates would be the same again.
  const names = overview.pictures.filter((name) => name !== "map" || !overview.pictures.includes("ranking"));
  const picture = names.includes(settings.picture) ? settings.picture : names[0];
  const look = lookOf(work, overview, picture, settings);
  const isPlane = overview.planes.includes(picture);
  const scenePath = `v1/fits/${id}/scenes/${picture}`;
  // The page itself finds labels in a scene.
  const lacksEllipses = result.standard_errors && Math.max(result.rows.labels.length, result.columns.labels.length) > MOST_OUTLINED;
  const sceneQuery = look.query && { ...look.query, labels: lacksEllipses ? look.query.labels : null };
  const scene = isPlane && sceneQuery && answerAt(withQuery(scenePath, sceneQuery), scenePath);
  const image = (format, more) => withQuery(`v1/fits/${id}/${picture}.${format}`, { ...look.query, ...more });
  return { names, picture, look, isPlane, scene, image, find: settings.find?.trim() ?? "" };
}

export function Pictures({ state, overview, view }) {
  const { work: { result }, settings } = state;
  const { names, picture, look, isPlane, scene, image, find } = view;
  const about = overview.about_pictures;
  const dimensions = isPlane && look.takes.includes("x") ? result.rows.coordinates.find(Boolean).length : 0;
  const waiting = html`<p class="waiting" role="status">Drawing…</p>`;
  return html`
    <div id="pictures" role="group" aria-label="Pictures">
      ${names.map((name) => html`
        <button key=${name} type="button" value=${name} aria-pressed=${name === picture} onClick=${() => change({ picture: name })}>${about[name].title}</button>`)}
    </div>
    <div id="toolbar">
      <input id="search" type="search" placeholder="Find a label" aria-label="Find a label" value=${settings.find ?? ""} onInput=${({ target }) => change({ find: target.value || null })} />
      ${dimensions > 2 && html`<${Axes} dimensions=${dimensions} settings=${settings} />`}
      ${look.takes.includes("items") && overview.items.length > ITEMS_AT_ONCE && html`<${Items} items=${overview.items} settings=${settings} />`}
      ${look.takes.includes("group_by") && html`<${Grouping} grouping=${look.grouping} />`}
      <button id="style" type="button" aria-expanded=${Boolean(settings.styling)} onClick=${() => change({ styling: settings.styling ? null : "open" })}>Title and colours</button>
    </div>
    ${settings.styling && html`<${Styling} look=${look} settings=${settings} hasEllipses=${isPlane && result.standard_errors} />`}
    <p id="found" role="status">${find && found(find, overview, scene && scene.latest)}</p>
    ${look.grouping.isLost && html`<p id="no-colours" class="notice">The file of colours has been deleted, so this is drawn without it.</p>`}
    <${Problem} error=${attemptAt("groups").error ?? (scene ? scene.error : null)} />
    ${!look.query ? waiting
      : !scene ? html`<${Picture} path=${image("svg", { width: narrowWidth() })} alt=${`${capital(about[picture].shows)}. The estimates below have its numbers.`} />`
      : scene.error ? html`<p><a href=${`#${state.path}`}>Show the plain picture</a></p>`
      : scene.latest ? html`<${Plane} key=${picture} scene=${scene.latest} find=${find} busy=${!scene.value} />`
      : waiting}`;
}

function found(text, { estimates }, scene) {
  const among = (lists) => new Set(lists.flatMap(({ labels }) => matching(labels, text).map((k) => labels[k])));
  const drawn = among(scene ? [...scene.sides, scene.arrows, scene.centroids].filter(Boolean) : []);
  const labels = [...new Set([...drawn, ...among(estimates)])];
  if (!labels.length) return `No label matches “${text}”.`;
  const more = labels.length > MOST_NAMED ? ` and ${count(labels.length - MOST_NAMED)} more` : "";
  const where = !scene ? " See the estimates below." : drawn.size ? "" : " It has no point in this picture.";
  return `Found: ${labels.slice(0, MOST_NAMED).join(", ")}${more}.${where}`;
}

const Menu = ({ id, label, value, choices, choose }) => html`
  <label>${label} <select id=${id} value=${value ?? ""} onChange=${({ target }) => choose(target.value || null)}><${Options} choices=${choices} /></select></label>`;

function Axes({ dimensions, settings }) {
  const chosen = { x: settings.x ?? "1", y: settings.y ?? "2" };
  const choices = Array.from({ length: dimensions }, (_, k) => [String(k + 1), `Axis ${k + 1}`]);
  return [["x", "y", "Across"], ["y", "x", "Up"]].map(([axis, other, label]) => {
    const choose = (value) => change({ [axis]: value, [other]: value === chosen[other] ? chosen[axis] : chosen[other] });
    return html`<${Menu} id=${`axis-${axis}`} label=${label} value=${chosen[axis]} choices=${choices} choose=${choose} />`;
  });
}

function Items({ items, settings }) {
  const firsts = [...items.keys()].filter((k) => k % ITEMS_AT_ONCE === 0);
  const choices = firsts.map((k) => [k ? String(k) : "", `${count(k + 1)} to ${count(Math.min(k + ITEMS_AT_ONCE, items.length))}`]);
  return html`<${Menu} id="items" label="Items" value=${settings.items} choices=${choices} choose=${(first) => change({ items: first })} />`;
}

function Grouping({ grouping: { choices, query } }) {
  const all = [["", "(as usual)"], ["none", "nothing"], ...choices.map((name) => [name, Object.hasOwn(GROUPINGS, name) ? GROUPINGS[name] : name])];
  return html`
    ${choices.length > 0 && html`<${Menu} id="group-by" label="Colour by" value=${query.group_by} choices=${all} choose=${(name) => change({ group_by: name })} />`}
    <label class="button upload" title="A file with a header, and then a label and its group on each line">
      Colour by a file…<input id="groups" type="file" onChange=${onFile(colourByFile)} />
    </label>`;
}

function Styling({ look, settings, hasEllipses }) {
  const colours = colourSettings(settings);
  return html`
    <div id="styling" role="group" aria-label="Title and colours">
      <label>Title <input id="title" maxlength="1000" placeholder="the usual one" defaultValue=${settings.title ?? ""} onChange=${({ target }) => change({ title: target.value || null })} /></label>
      ${hasEllipses && look.takes.includes("ellipses") && html`
        <${Menu} id="ellipses" label="Ellipses" value=${settings.ellipses} choices=${ELLIPSES} choose=${(value) => change({ ellipses: value })} />`}
      ${look.groups.map(({ name, colour }) => html`
        <label key=${name}><input type="color" name=${name} value=${colour} onChange=${({ target }) => change({ [`colour.${name}`]: target.value })} /> ${name}</label>`)}
      ${colours.length > 0 && html`<button type="button" class="plain" onClick=${() => change(Object.fromEntries(colours.map((name) => [name, null])))}>The usual colours</button>`}
    </div>`;
}
