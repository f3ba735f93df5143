// Why a file was refused, with a button for each way to settle it.

import { readAgain } from "../actions.js";
import { isTime } from "../guessing.js";
import { withRemedy } from "../said.js";
import { explained, remedyWords, reworded } from "../wording.js";
import { html, intoView } from "./parts.js";

const MOST_REMEDIES = 8;

/** Each with its `text` in the page's words, and the `names` of the controls that bear on it. */
export function doubtsOf(refusal) {
  if (!refusal.doubts) return [{ ...explained(refusal), columns: [], remedies: [] }];
  return refusal.doubts.map((doubt) => ({ ...doubt, text: reworded(doubt.message).text, names: doubt.options }));
}

export function Doubts({ state, doubts }) {
  const { said, columns } = state.source;
  const button = (remedy) => {
    const follow = () => readAgain(state, withRemedy(said, columns, remedy), remedy.family && { family: remedy.family });
    return html`<button type="button" onClick=${follow}>${remedyWords(remedy)}</button>`;
  };
  // The reader offers only what leaves one table that stands still.
  const remediesOf = ({ remedies, columns: [name, ...others] }) => {
    const column = columns.find((own) => own.name === name);
    const isOfTime = column && !others.length && isTime(column) && remedies.some(({ ignore }) => ignore);
    return [...remedies, ...(isOfTime ? [{ time: name }, { by: name }] : [])].slice(0, MOST_REMEDIES);
  };
  return doubts.length > 0 && html`
    <div id="doubts" key=${doubts[0].text} class="problem" role="alert" ref=${intoView}>
      ${doubts.map((doubt) => html`
        <p>${doubt.text}</p>
        ${doubt.remedies.length > 0 && html`<div class="buttons">${remediesOf(doubt).map(button)}</div>`}`)}
    </div>`;
}
