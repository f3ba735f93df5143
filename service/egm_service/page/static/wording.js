// The service's messages mark the options that they name. Here they name the page's controls instead.

import { KINDS, lookUp, MODEL, READING, ROLES, UNSHOWN } from "./controls.js";

const labelsOf = (controls) => Object.fromEntries(Object.entries(controls).map(([name, { label }]) => [name, label]));
export const LABELS = { ...UNSHOWN, ...labelsOf(READING), ...labelsOf(MODEL), ...ROLES, family: "The table holds" };
const CONTROLS = { ...READING, ...MODEL, family: { choices: labelsOf(KINDS) } };

// The API's fields that the page sets through another control.
const POINTED = {
  layers: "layer", row_covariates: "covariates", column_covariates: "covariates", cell_covariates: "covariates", grid: "dimensions",
  case_weights: "case_weight", groups: "group", times: "time", periods: "time", categories: "answer_order",
};

const MOST_NAMED = 3;

// Text in quotes, as Python writes it; a marked option; true or false; or the end of a sentence.
// Quotes come first, so that nothing in users' text is taken for a mark.
const TOKEN = /(?<![\p{L}\p{N}])(?<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|`(?<option>\w+)`|\b(?<flag>true|false)\b|\.\s/gu;

/** The page's words for a value of an option, if it has any. */
function valueWords(name, value) {
  const control = lookUp(CONTROLS, name) ?? {};
  if ("ticked" in control) return lookUp({ true: "on", false: "off" }, value);
  const isUsual = value === control.usual;
  const choices = typeof control.choices === "function" ? control.choices(null, {}) : control.choices;
  const label = lookUp(choices ?? {}, isUsual ? "" : value) ?? (isUsual && control.hint);
  return label && `“${label}”`;
}

/** The message in the page's words, and the controls that it names. */
export function reworded(message) {
  const names = [];
  let latest = null; // The values that follow an option in its sentence are that option's.
  const text = message.replace(TOKEN, (token, quoted, option, flag) => {
    if (quoted || flag) return valueWords(latest, flag ?? quoted.slice(1, -1)) || token;
    latest = option && (lookUp(POINTED, option) ?? option);
    if (!option) return token;
    if (!lookUp(LABELS, latest)) return option.replaceAll("_", " ");
    names.push(latest);
    return `“${LABELS[latest]}”`;
  });
  return { text, names };
}

/** One of a doubt's remedies, for its button. */
export function remedyWords(remedy) {
  const part = ([name, value]) => {
    const values = [value].flat().map(String);
    const named = values.slice(0, MOST_NAMED).map((text) => `“${text}”`).join(", ") + (values.length > MOST_NAMED ? ` and ${values.length - MOST_NAMED} more` : "");
    const { choices = {} } = lookUp(READING, name) ?? lookUp(CONTROLS, name) ?? {};
    return `${lookUp(LABELS, name) ?? name.replaceAll("_", " ")}: ${lookUp(choices, values[0]) ?? named}`;
  };
  return Object.entries(remedy).map(part).join("; ");
}

const GEOMETRIES = { IP: "Inner product", SD: "Squared distance", ND: "Distance" };
const EFFECTS = ["main", "row", "column"];

/** The papers' names of models, such as EGM-IP-(m1b), spelt out. */
export const withModelsNamed = (text) =>
  text.replace(/EGM-(IP|SD|ND)-\(([m1][a1][b1])\)/g, (_, geometry, letters) => {
    const lacking = EFFECTS.filter((_, k) => letters[k] === "1");
    return GEOMETRIES[geometry] + (lacking.length ? ` with no ${lacking.join(" or ")} effects` : "");
  });

/** A refusal's text, and the controls that it may stand beside, likeliest first. */
export function explained(error) {
  const faults = error.errors ?? [];
  const plain = error.code === "invalid_request" && faults.length;
  const { text, names } = reworded(plain ? faults.map(({ detail }) => detail).join(" ") : (error.detail ?? error.message));
  const steps = faults.flatMap(({ pointer, parameter }) => (pointer ?? parameter ?? "").split("/").reverse());
  const pointed = steps.map((step) => lookUp(POINTED, step) ?? step).filter((name) => lookUp(LABELS, name));
  return { text, names: [...pointed, ...names, ...(steps.includes("table") ? ["family"] : [])] };
}
