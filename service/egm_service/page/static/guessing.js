// What a table may hold, for the question that is asked of a new file.

import { isSquare } from "./controls.js";

const HIGHEST_CODE = 10;
const SENDER = /^(from|source|sender)/i;
const SCORE = /:(0|1|true|false)$/i;
const NO_ANSWER = [88, 98, 99, 999];

/** The kinds that are likely, best first, and whether the first can be taken without asking. */
export function guessed({ reading, rows, columns, preview, shape }) {
  if (reading.family) return { likely: [reading.family], sure: true };
  if (["contests", "rankings"].includes(reading.layout)) return { likely: ["bradley_terry"], sure: true };
  if (!reading.preview.length) return { likely: ["egm"], sure: true };
  const square = isSquare({ rows, columns });
  if (reading.layout === "records") return { likely: ofRecords(reading, columns), sure: false };
  if (reading.layer) return { likely: ["egm", "unidiff"], sure: true };
  if (reading.layout !== "wide") return square ? { likely: ["network", "bradley_terry", "egm"], sure: false } : { likely: ["egm"], sure: reading.layout === "long" };
  const isCode = (most) => (value) => value === null || NO_ANSWER.includes(value) || (Number.isInteger(value) && value <= most);
  const binary = preview.flat().every(isCode(1));
  // A survey may have an age or an income among its codes.
  const coded = 2 * preview[0].filter((_, k) => preview.map((line) => line[k]).every(isCode(HIGHEST_CODE))).length >= preview[0].length;
  const hollow = square && shape[0] === shape[1] && preview.every((line, k) => !line[k]);
  if (hollow) return { likely: binary ? ["network", "bradley_terry", "egm"] : ["bradley_terry", "network", "egm"], sure: false };
  if (coded) return { likely: binary ? ["rasch", "categorical", "egm"] : ["categorical", "rasch", "egm"], sure: false };
  return { likely: ["egm"], sure: true };
}

function ofRecords(reading, categories) {
  const variables = reading.preview.filter(({ role }) => !role);
  const texts = variables.filter(({ holds }) => holds === "text");
  const answers = texts.map(({ name }) => categories.filter((category) => category.startsWith(`${name}:`)).map((category) => category.slice(name.length + 1)));
  // Players and nodes stand in two columns. So do a survey's answers, but in all its others too.
  const sharing = answers.filter((levels) => levels.length > 2 && answers.some((other) => other !== levels && 2 * levels.filter((one) => other.includes(one)).length > levels.length));
  if ([2, 3].includes(sharing.length)) {
    const pairs = variables.some(({ name }) => SENDER.test(name)) ? ["network", "bradley_terry"] : ["bradley_terry", "network"];
    return reading.id ? ["categorical", ...pairs] : [...pairs, "categorical"];
  }
  if (categories.every((category) => SCORE.test(category))) return ["rasch", "categorical", "egm"];
  if (texts.length === 1 && variables.length > 2) return ["discriminant", "categorical", "egm"];
  return ["categorical", "rasch", "egm"];
}
