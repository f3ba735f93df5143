// What the user has said of a file, as `{ name: [values] }`, and the reading options that follow.
// A statement replaces only an earlier answer to the same question, and a guess is never kept as
// one. So the reading does not depend on the order in which things were said.

import { lookUp, ROLES } from "./controls.js";
import { COUNT } from "./guessing.js";
import { familyOf, kinds } from "./kinds.js";

// The other roles are each for one column.
const SHARED = ["covariates", "factors", "log_covariates", "ticked", "ignore", "id", "row", "column", "layer", "by", "group"];
// The service has no option for these roles. They say that a column is data, and so of what layout.
export const DATA_ROLES = { counts: "wide", answers: "records", ranked: "rankings" };

const tidy = (said) => Object.fromEntries(Object.entries(said).filter(([, values]) => values?.length).sort(([a], [b]) => (a < b ? -1 : 1)));
const roleIn = (said, name) => Object.keys(ROLES).find((role) => said[role]?.includes(name));

export const withOption = (said, name, values) => tidy({ ...said, [name]: [values ?? []].flat() });

/** With no role, the column is left to the service's guess. A role's columns are in the file's order. */
export function withRole(said, columns, name, role) {
  const before = roleIn(said, name);
  const rest = before ? withOption(said, before, said[before].filter((other) => other !== name)) : said;
  if (!role) return rest;
  const place = (wanted) => columns.findIndex((column) => column.name === wanted);
  const others = SHARED.includes(role) || role in DATA_ROLES ? (rest[role] ?? []) : [];
  return withOption(rest, role, [...others, name].sort((a, b) => place(a) - place(b)));
}

/** One of a doubt's remedies. A list extends what was said, and any other value replaces it. */
export function withRemedy(said, columns, remedy) {
  let next = said;
  for (const [name, value] of Object.entries(remedy)) {
    const values = [value ?? []].flat().map(String);
    if (name in ROLES) for (const column of values) next = withRole(next, columns, column, name);
    else next = withOption(next, name, Array.isArray(value) ? [...new Set([...(next[name] ?? []), ...values])] : values);
  }
  return next;
}

/** A role that this kind of data lacks is set aside, and comes back with a kind that has it. */
function inForce(said) {
  const roles = lookUp(kinds(), said.family?.[0])?.roles;
  return Object.fromEntries(Object.entries(said).filter(([name]) => !roles || !(name in ROLES) || name === "ignore" || roles.includes(name)));
}

export const roleSaid = (said, name) => roleIn(inForce(said), name);

/** The options of an upload. */
export function optionsFor(said) {
  const [kind] = said.family ?? [];
  const statements = Object.entries(inForce(said));
  const layout = statements.map(([name]) => lookUp(DATA_ROLES, name)).find(Boolean);
  const given = Object.fromEntries(statements.filter(([name]) => !(name in DATA_ROLES)));
  return { layout, ...lookUp(kinds(), kind)?.read, ...given, family: kind && familyOf(kind) };
}

/** Options that overrule the guesses that go against what was said. A refused file has no `layout`. */
export function corrections(said, { layout, preview = [] }) {
  const overruled = preview.filter(({ name }) => roleSaid(said, name) in DATA_ROLES).map(({ role }) => role);
  // Given a row and a column alone, the service counts each line once.
  const counts = preview.filter(({ name, holds, role }) => role === "ignore" && holds === "numbers" && COUNT.test(name) && !roleSaid(said, name));
  // This family takes any layout, so to say that these are counts is to rule some out.
  const ofCounts = said.family?.[0] === "egm" && layoutOfCounts(said, preview);
  const areNoCounts = layout ? ["records", "contests", "rankings"].includes(layout) : ofCounts === "pairs";
  const given = optionsFor(said);
  const needed = {
    row_labels: overruled.includes("id") && "false",
    totals: overruled.includes("ignore") && "keep",
    count: layout === "pairs" && !given.layout && counts.length === 1 && counts[0].name,
    layout: areNoCounts && ofCounts,
  };
  return Object.fromEntries(Object.entries(needed).filter(([name, value]) => value && !given[name]));
}

function layoutOfCounts(said, columns) {
  const used = columns.filter(({ name, role }) => role !== "ignore" && ["row", "column", "count", undefined].includes(roleSaid(said, name)));
  if (used.filter(({ holds }) => holds === "text").length < 2) return "wide";
  return used.some(({ holds, role }) => holds === "numbers" && role !== "id") ? "long" : "pairs";
}
