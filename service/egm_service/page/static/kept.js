// The settings of an earlier fit that the form has no control for. A fit made from it keeps them.

import { answerAt } from "./api.js";
import { MODEL } from "./controls.js";

// Any other is usual when it is null, false or empty. So a new setting is kept with no line here.
const USUAL = { main_effect: true, threads: "auto", overdispersion: "auto" };
const BY_CASE = ["bradley_terry", "categorical", "discriminant", "rasch"]; // Their rows' totals are usually fixed.

/** `{ value }` is the fit whose result has every setting of this work, if its form does not. */
export function holderOf(work) {
  const { form, like } = work.metadata ?? {};
  if (form && !like) return { value: null };
  if (work.result) return { value: work };
  const id = like ?? work.fits?.[0];
  return id ? answerAt(`v1/fits/${encodeURIComponent(id)}`) : { value: null };
}

/** Whether a control can show it. A split may be a word, or each person's group. */
export const isShown = (name, value) => name in MODEL && (typeof value !== "object" || name === "clusters");

function isUsual(name, value, { family }) {
  if (name === "sampling") return value === (BY_CASE.includes(family) ? "rows" : "poisson");
  if (name in USUAL) return value === USUAL[name];
  return value === null || value === false || (typeof value === "object" && !Object.keys(value).length);
}

/** `{ model, options }` */
export function keptOf(holder) {
  const isMember = holder?.id.includes("-"); // A comparison sets `nested` and `folds` itself.
  const unshown = (settings = {}) =>
    Object.entries(settings).filter(([name, value]) =>
      name !== "family" && !isShown(name, value) && !isUsual(name, value, holder.result.model) && !(isMember && ["nested", "folds"].includes(name)));
  return { model: Object.fromEntries(unshown(holder?.result?.model)), options: Object.fromEntries(unshown(holder?.result?.options)) };
}

/** The roles that a fit had from its request and not from its table. No other fit can have them. */
export function lostRoles(result, reading) {
  if (!result || !reading?.preview.length) return [];
  const had = {
    covariates: result.coefficients ?? result.law?.weights ?? result.columns.weights ?? (!result.model.target && result.rows.weights),
    group: result.law?.groups && !result.model.forms,
    case_weight: result.case_weights,
  };
  return Object.keys(had).filter((role) => had[role] && !reading[role]?.length);
}
