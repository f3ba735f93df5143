// A fit's names. Programs call it by one, and so follow it through refits.

import { attemptAt, giveName, remove } from "../actions.js";
import { everyName } from "../lists.js";
import { html, opened, Problem } from "./parts.js";

export function Naming({ id }) {
  const own = everyName().filter(({ fit }) => fit === id).map(({ name }) => name);
  const give = (event) => {
    event.preventDefault();
    const name = event.target.elements.given.value.trim().replace(/^@/, "");
    if (!own.includes(name)) giveName(name, id);
  };
  const line = (name) => html`
    <p key=${name} class="name">
      It is called <a href=${`#fits/@${name}`}>@${name}</a>.${" "}
      <button type="button" class="plain" aria-label=${`Remove the name ${name}`} onClick=${() => confirm(`Remove the name @${name}? Programs that use it will fail.`) && remove("names", name)}>Remove the name</button>
    </p>
    <${Problem} error=${attemptAt(`names/${name}`).error} />`;
  return html`
    <details id="naming" ref=${own.length ? opened : null}>
      <summary>Name this fit</summary>
      <div role="status">${own.map(line)}</div>
      <form class="buttons" onSubmit=${give}>
        <input name="given" aria-label="A name for this fit" placeholder="league" autocomplete="off" autocapitalize="none" required pattern="\\s*@?\\w[\\w.\\-]{0,99}\\s*" title="Letters, digits, and the marks _ . -" />
        <button>Give the name</button>
      </form>
      <p class="key">A link or a program can then use the name in place of the id, and follows it when you give it to a later fit. A named fit cannot be deleted.</p>
      <${Problem} error=${attemptAt("name").error} />
    </details>`;
}
