// Numbers as they are shown, and labels as they are searched.

export function number(value, digits = 3) {
  if (value === null || value === undefined) return "–";
  if (typeof value !== "number") return value === true ? "yes" : value === false ? "" : value;
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" });
}

export const count = (value) => number(value, Number.isInteger(value) ? 0 : 3);
export const counted = (size, noun) => `${count(size)} ${noun}${size === 1 ? "" : "s"}`;
export const pValue = (p) => (p !== null && p < 0.001 ? "< 0.001" : p > 0.999 ? "> 0.999" : number(p));
export const percent = (share) => (share === null ? "–" : `${number(100 * share, 1)}%`);
export const capital = (text) => text.replace(/^./u, (letter) => letter.toUpperCase());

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
