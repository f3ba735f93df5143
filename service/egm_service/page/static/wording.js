// The service's messages name its options. Here they name the page's controls instead.

import { KINDS, lookUp, MODEL, READING, ROLES } from "./controls.js";

const labelsOf = (controls) => Object.fromEntries(Object.entries(controls).map(([name, { label }]) => [name, label]));
const LABELS = { ...labelsOf(READING), ...labelsOf(MODEL), ...ROLES, family: "The table holds" };

const NAME = `\\b(?:${Object.keys(LABELS).join("|")})\\b`;
const LIST = `${NAME}(?:(?:, | and | or )${NAME})*`;
const FAMILY = `\\b(?:${Object.keys(KINDS).join("|")})\\b`;
// The service quotes users' text as Python does. It is held aside, so that no rule can touch it.
const QUOTED = /(?<![\p{L}\p{N}])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")/gu;
const HELD = "\uE000(\\d+)\uE001";

const rule = (pattern, replacement) => [new RegExp(pattern, "g"), replacement];
const marked = (list) => list.replace(new RegExp(NAME, "g"), "«$&»");
const isRole = (list) => list.match(NAME)[0] in ROLES;

// Each puts «» round the names of options, which plain words such as row and count also are.
const RULES = [
  rule(`(The|This) ${FAMILY} (family|model)`, "This model"),
  rule("or the value in missing", "or list the value in «missing»"),
  rule("or only row and column", "or only «row» and «column»"),
  rule(`, as absent: (${HELD}) does`, ": set «absent» to $1"),
  rule(`robust errors\\. Use (${HELD})`, "robust errors. Set «standard_errors» to $1"),
  rule(`Use fewer bootstrap replicates, or (${HELD})`, "Set «standard_errors» to $1"),
  rule("Leave method and split out", "Reset «method»"),
  rule(`does not apply to the layout (${HELD})`, (_, held) => `does not apply with «layout» set to ${held}`),
  rule(`is no row's\\. Use ${HELD}`, (_, k) => `is no row's. Set «clusters» to \uE000${k}\uE001`),
  rule("Set the options winner and loser;.*?second_wins\\.", "Choose the roles «winner» and «loser»; or «first» and «second», with «outcome», their scores or their wins."),
  rule("Set the options row to the case, column to the variable and answer to the answer", "Give the case the role «row», the variable «column» and the answer «answer»"),
  rule("id once for each column of labels", "«id» for each column of labels"),
  rule("name in row or column the further", "give the role «row» or «column» to the further"),
  rule("Set the option tie to an empty text", 'Put "" in «tie»'),
  rule(`([Nn]ame) (it|the column) in the option (${LIST})`, (_, verb, what, list) => `${verb === "Name" ? "Give" : "give"} ${what} the role ${marked(list)}`),
  rule("name ((?:(?!name )[^.])*?) in the option (id|layer)", "give $1 the role «$2»"),
  rule(`Set the options (${LIST})`, (_, list) => `${isRole(list) ? "Choose the roles" : "Set"} ${marked(list)}`),
  rule(`\\b([Tt]he) option(s?) (${LIST})`, (_, the, s, list) => `${isRole(list) ? `${the} role${s} ` : ""}${marked(list)}`),
  rule(`\\b([Ll])eave (${LIST}) out`, (_, l, list) => `${l === "L" ? "R" : "r"}eset ${marked(list)}`),
  rule(`\\b([Ss]et|which takes|both by|and by|model's) (${LIST})(?=[.,]| to| and by| needs)`, (_, verb, list) => `${verb} ${marked(list)}`),
  rule(`(?<!«)(${NAME})(?= to (?:be )?(?:\uE000|true|false)| needs )`, "«$1»"),
  rule("\\b(estimator|penalty)(?= \uE000)", "«$1»"),
  rule("\\bin missing\\b", "in «missing»"),
  rule("or in ignore", "or «ignore»"),
  rule("^(discriminations|geometry and diagonal)", marked),
  rule("(?<!«)\\b[a-z]+(?:_[a-z]+)+\\b", (name) => (name in LABELS ? `«${name}»` : name)),
  rule(`use (${FAMILY}(?: or ${FAMILY})?)`, (_, list) => `set «family» to ${list.replace(new RegExp(FAMILY, "g"), (name) => `“${KINDS[name].label}”`)}`),
  rule("use another family", "change «family»"),
  rule("\\b(?:row|column|cell)_covariates\\b", "covariates"),
];

function valueWords(name, value) {
  const control = MODEL[name] ?? READING[name] ?? {};
  if ("ticked" in control) return value === "true" ? "on" : "off";
  const label = lookUp(control.choices ?? {}, value === control.usual ? "" : value) ?? (value === control.usual && control.hint);
  return label && `“${label}”`;
}

/** The message in the page's words, and the controls that it names. */
export function reworded(message) {
  const held = [];
  let text = message.replace(QUOTED, (quoted) => `\uE000${held.push(quoted) - 1}\uE001`);
  for (const [pattern, replacement] of RULES) text = text.replace(pattern, replacement);
  const names = [...text.matchAll(/«(\w+)»/g)].map(([, name]) => name).filter((name) => lookUp(LABELS, name));
  const value = `(?:${HELD}|true|false)`;
  text = text.replace(new RegExp(`«(\\w+)»( to be | set to | to | needs | )(${value}(?: or ${value})*)`, "g"), (_, name, to, values) =>
    `«${name}»${to === " " ? " left at " : to}${values.replace(new RegExp(value, "g"), (own, k) => valueWords(name, k ? held[k].slice(1, -1) : own) || own)}`);
  text = text.replace(/([Ss])et («\w+») to (on|off)\b/g, (_, s, name, way) => `${s === "S" ? "T" : "t"}urn ${way} ${name}`);
  text = text.replace(/«(\w+)»/g, (own, name) => (lookUp(LABELS, name) ? `“${LABELS[name]}”` : own));
  return { text: text.replace(new RegExp(HELD, "g"), (_, k) => held[k] ?? ""), names };
}

const POINTED = { layers: "layer", row_covariates: "covariates", column_covariates: "covariates", cell_covariates: "covariates", grid: "dimensions" };

/** A refusal's text, and the controls that it may stand beside, likeliest first. */
export function explained(error) {
  const faults = error.errors ?? [];
  const plain = error.code === "invalid_request" && faults.length;
  const { text, names } = reworded(plain ? faults.map(({ detail }) => detail).join(" ") : (error.detail ?? error.message));
  const steps = faults.flatMap(({ pointer, parameter }) => (pointer ?? parameter ?? "").split("/").reverse());
  const pointed = steps.map((step) => lookUp(POINTED, step) ?? step).filter((name) => lookUp(LABELS, name));
  return { text, names: [...pointed, ...names, ...(steps.includes("table") ? ["family"] : [])] };
}
