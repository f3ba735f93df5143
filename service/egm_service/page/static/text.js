// Numbers as they are shown, and labels as they are searched.

export function number(value, digits = 3) {
  if (value === null || value === undefined) return "–";
  if (typeof value !== "number") return value === true ? "yes" : value === false ? "" : value;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" });
}

/** Decimals that show so many significant digits of it, and at least three. Less than 1e-12 stands for 0. */
export const decimalsFor = (size, digits) => (Math.abs(size) > 1e-12 ? Math.max(3, digits - 1 - Math.floor(Math.log10(Math.abs(size)))) : 3);

/** With either decimal mark. What is no number stays text, for the service to refuse or to read. */
export const numberIn = (text) => (text.trim() && Number.isFinite(+text.replace(",", ".")) ? +text.replace(",", ".") : text);

export const count = (value) => number(value, Number.isInteger(value) ? 0 : 3);
export const counted = (size, noun) => `${count(size)} ${noun}${size === 1 ? "" : "s"}`;
export const pValue = (p) => (p !== null && p < 0.001 ? "< 0.001" : p > 0.999 ? "> 0.999" : number(p));
export const percent = (share) => (share === null ? "–" : `${number(100 * share, 1)}%`);
export const capital = (text) => text.replace(/^./u, (letter) => letter.toUpperCase());

const LONG_NAME = 50;
const KEPT_START = 16;

/** A long name loses most of what it shares with another at its start, and keeps what sets it apart. */
export function distinctive(name, names) {
  if (name.length <= LONG_NAME) return name;
  const inCommon = (other) => name.split("").findIndex((letter, k) => letter !== other[k]);
  const parting = name.lastIndexOf(" ", Math.max(0, ...names.map(inCommon))) + 1;
  return parting > 2 * KEPT_START ? `${name.slice(0, KEPT_START)}… ${name.slice(parting)}` : name;
}

// Unicode does not take these apart into a letter and its accent.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", ς: "σ", "’": "'" };
const folded = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "").replace(/[^\0-~]/g, (letter) => PLAIN[letter] ?? letter).replace(/\s+/g, " ");

const searchable = new WeakMap();

/** The positions of the labels that hold the text, whatever its case and accents. An exact one is first. */
export function matching(labels, text) {
  if (!searchable.has(labels)) searchable.set(labels, labels.map(folded));
  const [plain, wanted] = [searchable.get(labels), folded(text).trim()];
  return [...plain.keys()].filter((k) => plain[k].includes(wanted)).sort((a, b) => (plain[b] === wanted) - (plain[a] === wanted));
}
