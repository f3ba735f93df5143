// The families that the page offers: those that it has words for, and any others that the service has.

import { answerAt } from "./api.js";
import { KINDS, lookUp, ROLES } from "./controls.js";

const EVERY_ROLE = Object.keys(ROLES).filter((role) => role !== "ignore");

/** As `KINDS`. A family that is not among those goes by the service's name and description. */
export function kinds() {
  const served = answerAt("v1/models").value?.families ?? [];
  const others = served.filter(({ name }) => !lookUp(KINDS, name));
  return { ...KINDS, ...Object.fromEntries(others.map(({ name, description }) => [name, { label: name, example: description, roles: EVERY_ROLE }])) };
}

/** The service's name for it. Some kinds are a family and a way to read its file. */
export const familyOf = (kind) => lookUp(KINDS, kind)?.family ?? kind;
