// The page: each part is a function of the state.

import { chooseFile } from "./actions.js";
import { askForKey, hasKey } from "./api.js";
import { current, WORK } from "./state.js";
import { redraw, start } from "./store.js";
import { Batch } from "./views/batch.js";
import { Comparison } from "./views/comparison.js";
import { Data } from "./views/data.js";
import { EarlierWork, Running } from "./views/earlier.js";
import { ModelForm } from "./views/model.js";
import { html } from "./views/parts.js";
import { Result } from "./views/result.js";
import { Chooser, Welcome } from "./views/source.js";
import { Progress, ServiceStatus } from "./views/status.js";

const ANSWERS = { fits: Result, comparisons: Comparison, batches: Batch };
const keyButton = document.getElementById("to-key");

let state = null;

start(() => {
  state = current();
  const { kind, path, source, work } = state;
  const ended = work?.status === "succeeded";
  keyButton.hidden = !hasKey();
  document.title = [source?.name ?? (kind === "work" && "Earlier work"), "egm"].filter(Boolean).join(" – ");
  return html`
    <div id="controls" class=${kind === "work" ? "aside" : ""}><${Chooser} state=${state} /><${ModelForm} state=${state} /></div>
    <div id="shown">
      <div id="alerts"><${ServiceStatus} /><${Running} state=${state} /></div>
      ${!kind && html`<${Welcome} />`}
      ${source && html`<${Data} state=${state} />`}
      <div id="output">
        ${kind === "work" && html`<${EarlierWork} state=${state} />`}
        ${WORK.includes(kind) && !ended && html`<${Progress} key=${path} state=${state} />`}
        ${ended && html`<${ANSWERS[kind]} key=${path} state=${state} />`}
      </div>
    </div>`;
});

keyButton.addEventListener("click", () => askForKey());
addEventListener("resize", redraw); // A picture is laid out for its width.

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
