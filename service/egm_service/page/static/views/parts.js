// What the views share. Text enters the page only as text nodes, so a label cannot become markup.

import { attempt, attemptAt } from "../actions.js";
import { download, imageAt } from "../api.js";
import htm from "../vendor/htm.js";
import { h } from "../vendor/preact.js";
import { explained, reworded } from "../wording.js";

export const html = htm.bind(h);

export function intoView(node) {
  opened(node?.closest("details"));
  node?.scrollIntoView({ block: "nearest" });
}

/** For the `ref` of a details element. It opens when this is set, and stays open after. */
export const opened = (details) => void (details && (details.open = true));

export const Problem = ({ id, text, error }) => {
  const words = text ?? (error && explained(error).text);
  return words && html`<p id=${id} key=${words} class="problem" role="alert" ref=${intoView}>${words}</p>`;
};

/** For a heading's `ref`: it takes the focus when it appears, unless the user is typing. */
export function arrive(heading) {
  if (!heading) return;
  queueMicrotask(() => {
    if (!document.activeElement.matches("textarea, input[type=search], dialog *")) heading.focus({ preventScroll: true });
    const section = heading.closest("section");
    const { top, bottom } = section.getBoundingClientRect();
    if (top < 0 || bottom > innerHeight) section.scrollIntoView();
  });
}

export const Notes = ({ notes }) =>
  notes.length > 0 && html`<ul class="notes">${notes.map(({ message }) => html`<li>${reworded(message).text}</li>`)}</ul>`;

export const Table = ({ label, headings, lines }) => html`
  <div class="scroll" tabindex="0" role="region" aria-label=${label}><table>
    <thead><tr>${headings.map((text) => html`<th scope="col">${text}</th>`)}</tr></thead>
    <tbody>${lines.map(([first, ...cells]) => html`<tr><th scope="row">${first}</th>${cells.map((cell) => html`<td>${cell}</td>`)}</tr>`)}</tbody>
  </table></div>`;

export const Options = ({ choices }) => choices.map(([value, text]) => html`<option key=${value} value=${value}>${text}</option>`);

/** A labelled control, with the refusal that concerns it. `children` is given its attributes. */
export function Field({ name, label, problem, check, children }) {
  const text = problem?.at === name && problem.text;
  const attributes = { name, "aria-invalid": text ? "true" : undefined, "aria-describedby": text ? `${name}-problem` : undefined };
  return html`
    <div class="field">
      ${check ? html`<label class="check">${children(attributes)}${label}</label>` : html`<label>${label}${children(attributes)}</label>`}
      <${Problem} id=${`${name}-problem`} text=${text} />
    </div>`;
}

/** For a select whose every change is acted on. An arrow opens it, and so does not choose on its way. */
export function openOnArrow(event) {
  if (!["ArrowUp", "ArrowDown"].includes(event.key) || event.altKey || !event.target.showPicker) return;
  event.preventDefault();
  event.target.showPicker();
}

export const TableName = ({ state: { source } }) => source?.name && html`<small class="of">${source.name}</small>`;

/** The input is emptied, or choosing the same file again would be no change. */
export const onFile = (take) => ({ target }) => {
  const [chosen] = target.files;
  if (chosen) take(chosen);
  target.value = "";
};

/** The room for a picture, if it is less than the usual one needs. A narrow one is laid out afresh, and not shrunk. */
export function narrowWidth() {
  const [least, usual, step, padding] = [300, 760, 20, 34];
  const room = (document.getElementById("output")?.clientWidth ?? usual + padding) - padding;
  return room < usual ? Math.max(least, step * Math.floor(room / step)) : null;
}

export function Picture({ path, alt }) {
  const { value, latest, error } = imageAt(path);
  if (error) return html`<${Problem} error=${error} />`;
  if (!latest) return html`<p class="waiting" role="status">Drawing…</p>`;
  return html`<img id="chart" alt=${alt} src=${latest} aria-busy=${!value} />`;
}

export function CopyButton({ place, text, children }) {
  const copy = () =>
    attempt(place, () => {
      if (!navigator.clipboard) throw new Error("The browser allows copying only over HTTPS. Select the text instead.");
      return navigator.clipboard.writeText(text);
    });
  const { done, error } = attemptAt(place);
  return html`<button type="button" onClick=${copy}>${children}</button><span role="status">${done ? "Copied" : ""}</span><${Problem} error=${error} />`;
}

/** `files` are [text, path, and a name if the service gives none]. */
export const Downloads = ({ files }) => html`
  <div id="downloads" class="buttons">
    Download
    ${files.map(([text, path, name]) => html`
      <button key=${text} type="button" aria-busy=${attemptAt(path).busy} onClick=${() => attempt(path, () => download(path, name))}>${text}</button>`)}
    <${CopyButton} place="link" text=${location.href}>Copy link<//>
    ${files.map(([, path]) => html`<${Problem} error=${attemptAt(path).error} />`)}
  </div>`;

export const Curl = ({ text }) => html`
  <details id="curl-box">
    <summary>The same with curl</summary>
    <pre id="curl" tabindex="0">${text}</pre>
    <div class="buttons"><${CopyButton} place="curl" text=${text}>Copy<//></div>
  </details>`;

export const Edited = ({ state }) =>
  state.edited && html`<p id="edited" class="notice" role="status">The form has changed since this was fitted. <a href=${`#${state.path}`}>Undo the changes</a></p>`;
