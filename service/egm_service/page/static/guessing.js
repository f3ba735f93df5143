// What a table may hold, for the question that is asked of a new file.

import { isSquare } from "./controls.js";

const HIGHEST_CODE = 10;
const FEWEST_PLACES = 3;
const SENDER = /^(from|source|sender)/i;
const SCORE = /:(0|1|true|false)$/i;
export const COUNT = /^(n|counts?|freq(uency)?|weight|flow)$/i;
const TIME = /date|time|year|season|period|wave|week|month|day|term|round|session/i;
const DATE = /^\d{1,4}[-/.]\d{1,2}[-/.]\d|^\d{4}-\d\d$/;
const YEAR = /^(1[5-9]|20)\d\d$/;
const NO_ANSWER = [88, 98, 99, 999];
const COMMONEST = ["egm", "categorical", "rasch", "bradley_terry", "network"];

/** The kinds that are likely, best first, and whether the first can be taken without asking. */
export function guessed({ reading, rows, columns, preview, shape }) {
  if (reading.layout === "rankings") return { likely: ["rankings"], sure: true };
  if (reading.family) return { likely: [reading.family], sure: true };
  if (reading.layout === "contests") return { likely: ["bradley_terry"], sure: true };
  if (!reading.preview.length) return { likely: ["egm"], sure: true };
  if (areRankings(reading.preview)) return { likely: ["rankings", "categorical", "egm"], sure: false };
  const square = isSquare({ rows, columns });
  if (reading.layout === "records") return { likely: ofRecords(reading, columns), sure: false };
  if (reading.layer) return { likely: ["egm", "unidiff"], sure: true };
  if (reading.layout !== "wide") return square ? { likely: ["network", "bradley_terry", "egm"], sure: false } : { likely: ["egm", "two_mode"], sure: reading.layout === "long" };
  const isCode = (most) => (value) => value === null || NO_ANSWER.includes(value) || (Number.isInteger(value) && value <= most);
  const binary = preview.flat().every(isCode(1));
  // A survey may have an age or an income among its codes.
  const coded = 2 * preview[0].filter((_, k) => preview.map((line) => line[k]).every(isCode(HIGHEST_CODE))).length >= preview[0].length;
  const hollow = square && shape[0] === shape[1] && preview.every((line, k) => !line[k]);
  if (hollow) return { likely: binary ? ["network", "bradley_terry", "egm"] : ["bradley_terry", "network", "egm"], sure: false };
  if (coded) return { likely: binary ? ["rasch", "categorical", "two_mode", "egm"] : ["categorical", "rasch", "egm"], sure: false };
  return { likely: ["egm"], sure: true };
}

/** For a file that was refused, and so has only its first lines to go by. */
export function likelyOfRefused(columns) {
  if (areRankings(columns)) return ["rankings", ...COMMONEST];
  return columns.length === 2 && columns.every(({ holds }) => holds === "text") ? ["egm", "two_mode", "network", "bradley_terry"] : COMMONEST;
}

export const holdsDates = ({ values }) => values.every((value) => DATE.test(value));
export const isTime = (column) => TIME.test(column.name) || holdsDates(column) || column.values.every((value) => YEAR.test(value));

/** No line has an item or a rank twice, and the columns have theirs in common. */
function areRankings(columns) {
  return ["text", "numbers"].some((kind) => {
    const candidates = columns.filter(({ name, holds, role }) => holds === kind && !role && !COUNT.test(name));
    const sharesValues = (one) => candidates.some((other) => other !== one && one.values.some((value) => value && other.values.includes(value)));
    const places = candidates.filter(sharesValues);
    if (places.length < FEWEST_PLACES || 2 * places.length <= columns.length) return false;
    const lines = places[0].values.map((_, k) => places.map(({ values }) => values[k]).filter(Boolean));
    const areRanks = (line) => line.every((value) => Number.isInteger(+value) && value >= 1 && value <= line.length);
    return lines.every((line) => new Set(line).size === line.length && (kind === "text" || areRanks(line)));
  });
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
  if (categories.every((category) => SCORE.test(category))) return ["rasch", "categorical", "two_mode", "egm"];
  if (reading.preview.length === 2) return ["egm", "two_mode", "categorical"];
  if (texts.length === 1 && variables.length > 2) return ["discriminant", "categorical", "rasch", "egm"];
  return ["categorical", "rasch", "egm"];
}
