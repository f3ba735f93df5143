// Where a table comes from: a file, or an example.

import { attemptAt, chooseExample, chooseFile, fitExample } from "../actions.js";
import { EXAMPLES } from "../controls.js";
import { fileWith } from "../files.js";
import { html, onFile, openOnArrow, Options, Problem } from "./parts.js";

const CHOICES = [["", "Choose…"], ...Object.entries(EXAMPLES).map(([name, [text]]) => [name, text])];

export const Chooser = ({ state }) => html`
  <section id="table" aria-labelledby="table-title">
    <h2 id="table-title">1. Table</h2>
    <label id="drop">
      <span><strong>Choose a file</strong> or drop it here</span>
      <small id="file-name">${state.source?.name ?? "CSV, Excel, ods, SPSS, Stata, Parquet, 10x, h5ad, a network and more"}</small>
      <input id="file" type="file" onChange=${onFile((chosen) => chooseFile(state, chosen))} />
    </label>
    <label>Or try an example
      <select id="example" value=${state.source?.file?.example ?? ""} onKeyDown=${openOnArrow} onChange=${({ target }) => target.value && chooseExample(target.value)}>
        <${Options} choices=${CHOICES} />
      </select>
    </label>
  </section>`;

const SAMPLE = `eye,fair,red,medium,dark,black
blue,326,38,241,110,3
light,688,116,584,188,4
medium,343,84,909,412,26
dark,98,48,403,681,85`;

export const Welcome = () => html`
  <section id="welcome" class="card" aria-labelledby="welcome-title">
    <h2 id="welcome-title">Start with a table</h2>
    <p>It may hold counts, a survey’s answers, a test’s scores, matches or a network.${" "}
      Things that go together more than their totals explain are drawn together. A file can be as simple as this:</p>
    <pre>${SAMPLE}</pre>
    <button id="try" type="button" onClick=${() => fitExample(fileWith("caith"))}>Fit this table</button>
    <${Problem} error=${attemptAt("example").error} />
  </section>`;
