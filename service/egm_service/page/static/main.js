// The page: each part is a function of the state.

import { chooseFile } from "./actions.js";
import { current } from "./state.js";
import { start } from "./store.js";
import { Comparison } from "./views/comparison.js";
import { Data } from "./views/data.js";
import { EarlierWork, Running } from "./views/earlier.js";
import { ModelForm } from "./views/model.js";
import { html } from "./views/parts.js";
import { Result } from "./views/result.js";
import { Chooser, Welcome } from "./views/source.js";
import { Progress, ServiceStatus } from "./views/status.js";

let state = null;

start(() => {
  state = current();
  const { kind, path, source, work } = state;
  const ended = work?.status === "succeeded";
  document.title = [source?.name ?? (kind === "work" && "Earlier work"), "egm"].filter(Boolean).join(" – ");
  return html`
    <div id="controls" class=${kind === "work" ? "aside" : ""}><${Chooser} state=${state} /><${ModelForm} state=${state} /></div>
    <div id="shown">
      <div id="alerts"><${ServiceStatus} /><${Running} state=${state} /></div>
      ${!kind && html`<${Welcome} />`}
      ${source && html`<${Data} state=${state} />`}
      <div id="output">
        ${kind === "work" && html`<${EarlierWork} state=${state} />`}
        ${["fits", "comparisons"].includes(kind) && !ended && html`<${Progress} key=${path} state=${state} />`}
        ${ended && html`<${kind === "fits" ? Result : Comparison} key=${path} state=${state} />`}
      </div>
    </div>`;
});

// The page moves once a fit is sent, so the second half of a double click would hit something else.
let pressed = null;
for (const type of ["mousedown", "click"]) {
  addEventListener(type, (event) => {
    if (event.detail < 2) pressed = event.target;
    else if (pressed?.matches("#fit, #compare, #try")) {
      event.preventDefault();
      event.stopPropagation();
    }
  }, { capture: true });
}

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop" && event.dataTransfer.files[0]) chooseFile(state, event.dataTransfer.files[0]);
  });
}
