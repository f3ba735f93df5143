// How a result's picture is to look. These settings stay through a refit, so each is checked against the fit.

import { withQuery } from "./address.js";
import { answerAt } from "./api.js";
import { variablesOf } from "./controls.js";
import { matching } from "./text.js";

const LOOK = /^(picture|title|ellipses|groups|group_by|styling|colour\..*)$/s;
const MOST_MARKED = 10; // Of the labels that match what is looked for.
export const ITEMS_AT_ONCE = 24;

export const lookIn = (settings) => Object.fromEntries(Object.entries(settings).filter(([name]) => LOOK.test(name)));
export const colourSettings = (settings) => Object.keys(settings).filter((name) => name.startsWith("colour."));

/** The user's file of groups, and all that can colour this fit. */
export function groupingOf(overview, settings) {
  const { value: file, error } = settings.groups ? answerAt(`v1/tables/${encodeURIComponent(settings.groups)}`) : {};
  const choices = [...new Set([...(file ? variablesOf(file.reading) : []), ...overview.group_by])];
  const by = [...choices, "none"].includes(settings.group_by) ? settings.group_by : null;
  return { query: { groups: file?.id, group_by: by }, choices, isLost: Boolean(error), busy: Boolean(settings.groups && !file && !error) };
}

/** The picture's `query`, which is null while it cannot be told yet, and the groups that it colours. */
export function lookOf({ id, result }, overview, picture, settings) {
  const { takes } = overview.about_pictures[picture];
  const taken = (options) => Object.fromEntries(Object.entries(options).filter(([name]) => takes.includes(name)));
  const grouping = groupingOf(overview, settings);
  const needsLegend = takes.includes("colours") && !grouping.busy && (settings.styling || colourSettings(settings).length > 0);
  const find = settings.find?.trim();
  const labels = find && takes.includes("labels") ? found(labelsOf(result, picture), find, MOST_MARKED) : null;
  const legendPath = `v1/fits/${id}/legends/${picture}`;
  const legend = needsLegend ? answerAt(withQuery(legendPath, taken({ ...grouping.query, labels: picture === "history" ? labels : null })), legendPath) : { value: [] };
  const colourOf = (name) => settings[`colour.${name}`];
  const query = taken({
    ...grouping.query, x: settings.x, y: settings.y, title: settings.title, ellipses: settings.ellipses, labels,
    colours: legend.value?.filter(({ name }) => colourOf(name)).map(({ name }) => `${name}=${colourOf(name)}`),
    items: itemsOf(overview.items, find, +settings.items),
  });
  const groups = (legend.latest ?? []).map(({ name, colour }) => ({ name, colour: colourOf(name) ?? colour }));
  return { takes, grouping, groups, query: grouping.busy || !(legend.value || legend.error) ? null : query };
}

const found = (labels, text, most) => matching(labels, text).slice(0, most).map((k) => labels[k]);

const everyLabel = new WeakMap();

function labelsOf(result, picture) {
  if (picture === "history") return result.rows.labels;
  if (!everyLabel.has(result)) everyLabel.set(result, [...new Set([...result.rows.labels, ...result.columns.labels])]);
  return everyLabel.get(result);
}

/** Those that are looked for, or else as many as a picture holds, from the chosen one on. */
function itemsOf(items, find, first) {
  const sought = find ? found(items, find, ITEMS_AT_ONCE) : [];
  return sought.length ? sought : first ? items.slice(first, first + ITEMS_AT_ONCE) : null;
}
