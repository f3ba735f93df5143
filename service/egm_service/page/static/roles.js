// The reading options that follow from one change to a column's role, or to the kind of data.

import { ROLES, TOGETHER } from "./controls.js";
import { kinds } from "./kinds.js";

const ANYWHERE = ["covariates", "factors", "ignore"];
const COUNTS = /^(n|counts?|freq(uency)?|weight|flow)$/i;
const MANY = [...ANYWHERE, "id", "row", "column", "layer"];

export const roleOf = ({ options }, { name, role }) => (options.factors?.includes(name) ? "factors" : (role ?? ""));

const withoutRoles = (options) => Object.fromEntries(Object.entries(options).filter(([name]) => !(name in ROLES)));

export function withRole(source, column, role) {
  const { options, columns } = source;
  const before = roleOf(source, column);
  // What the reader left out unasked may have a use once another role has changed.
  const isChosen = (other) => other.role && (other.role !== "ignore" || options.ignore?.includes(other.name));
  const roles = new Map(columns.filter(isChosen).map((other) => [other.name, roleOf(source, other)]));
  const holders = [...roles.keys()].filter((name) => roles.get(name) === role);
  const exchanged = before && !ANYWHERE.includes(before) && !ANYWHERE.includes(role);
  for (const name of holders) {
    if (exchanged) roles.set(name, before);
    else if (!MANY.includes(role)) roles.delete(name);
  }
  if (role) roles.set(column.name, role);
  else roles.delete(column.name);

  const size = (group) => [...roles.values()].filter((held) => group.includes(held)).length;
  const [group] = TOGETHER.filter((roleSet) => roleSet.includes(role)).sort((a, b) => size(b) - size(a));
  const next = withoutRoles(options);
  for (const [name, held] of roles) {
    if (!group || group.includes(held) || ANYWHERE.includes(held)) (next[held] ??= []).push(name);
  }
  // Given a row and a column alone, the service counts each line once.
  const counts = columns.filter(({ name, holds }) => holds === "numbers" && COUNTS.test(name) && !roles.has(name));
  if (group && next.row && next.column && !next.count && !next.answer && counts.length === 1) next.count = [counts[0].name];
  if (group && role !== "count") delete next.layout;
  if (role === "id") delete next.row_labels;
  else if (before === "id" && !next.id && !role) next.row_labels = ["false"];
  return next;
}

export function withKind({ options, reading, columns }, family) {
  const next = { ...withoutRoles(options), family: [family] };
  for (const role of [...kinds()[family].roles, "ignore"]) if (options[role]) next[role] = options[role];
  delete next.layout;
  // This family takes any layout, so to say that these are counts is to name one.
  if (family === "egm" && ["records", "contests"].includes(reading?.layout) && !reading.family) {
    const texts = columns.filter(({ holds, role }) => holds === "text" && role !== "ignore");
    next.layout = [texts.length < 2 ? "wide" : texts.length === columns.length ? "pairs" : "long"];
  }
  return next;
}
