// A listing of estimates, each with its error and its interval.

import { capital, counted, decimalsFor, matching, number, pValue } from "../text.js";
import { html, Table } from "./parts.js";

const MOST_LINES = 200;
const METHODS = { wald: "Wald", andersen: "Andersen" };
const HEADINGS = { df: "df", "p value": "p-value", "adjusted p value": "Adjusted p-value" };

const ofColumns = new WeakMap();

/** The same for all of a column's numbers, and enough for its largest. */
function decimalsOf(values) {
  if (!ofColumns.has(values)) {
    const numbers = values.filter((value) => typeof value === "number");
    const largest = numbers.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    const exact = [0, 1].find((decimals) => numbers.every((value) => Number.isInteger(value * 2 ** decimals))); // A tie is half a win.
    ofColumns.set(values, exact ?? decimalsFor(largest, 2));
  }
  return ofColumns.get(values);
}

/** [heading, the text of line k] for an estimate, its interval and its error. */
function cellsOf(name, { columns, has_own_units: hasOwnUnits }, level) {
  const [values, errors, lower, upper] = ["", " se", " lower", " upper"].map((part) => columns[name + part]);
  const decimals = (k) => (hasOwnUnits ? Math.max(decimalsFor(values[k], 3), decimalsFor(errors?.[k], 2)) : decimalsOf(values));
  const text = (figures) => (k) => number(figures?.[k], decimals(k));
  // One axis needs no number.
  const heading = HEADINGS[name] ?? capital(name.replace(/ 1$/, (end) => (`${name.slice(0, -2)} 2` in columns ? end : "")));
  if (name.endsWith("p value")) return [[heading, (k) => pValue(values[k])]];
  if (name === "method") return [[heading, (k) => METHODS[values[k]] ?? values[k].replaceAll("_", " ")]];
  return [
    [heading, text(values)],
    (lower || upper) && [`${+(100 * level).toFixed(2)}% interval`, (k) => `${text(lower)(k)} to ${text(upper)(k)}`.replace("– to –", "–")],
    errors && ["Std. error", text(errors)],
  ].filter(Boolean);
}

export function Listing({ listing, find, level }) {
  const { title, labels, columns } = listing;
  const chosen = find ? matching(labels, find) : [...labels.keys()];
  const isPart = (name) => Object.hasOwn(columns, name.match(/^(.*) (se|lower|upper)$/s)?.[1]);
  const cells = Object.keys(columns).filter((name) => !isPart(name) && columns[name].some((value) => value !== false)).flatMap((name) => cellsOf(name, listing, level));
  return chosen.length > 0 && html`
    <${Table} label=${`Estimates: ${title}`} headings=${[capital(title), ...cells.map(([name]) => name)]}
      lines=${chosen.slice(0, MOST_LINES).map((k) => [labels[k], ...cells.map(([, text]) => text(k))])} />
    ${chosen.length > MOST_LINES && html`<p class="key">${counted(chosen.length - MOST_LINES, "more line")}: search, or download them.</p>`}`;
}
