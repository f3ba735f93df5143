// The page keeps its own settings in the metadata of tables and fits. A long text takes several names.

const LONGEST_VALUE = 500;
const MOST_PIECES = 8; // An upload's metadata is in its address, which a server allows only so long.

const nameOf = (name, piece) => (piece ? `${name}.${piece}` : name);

/** Nothing, if it is too long. */
export function packed(name, text) {
  const pieces = Math.max(Math.ceil(text.length / LONGEST_VALUE), 1);
  const entries = Array.from({ length: pieces }, (_, k) => [nameOf(name, k), text.slice(k * LONGEST_VALUE, (k + 1) * LONGEST_VALUE)]);
  return pieces > MOST_PIECES ? {} : Object.fromEntries(entries);
}

export function unpacked(metadata, name) {
  if (typeof metadata?.[name] !== "string") return undefined;
  return Array.from({ length: MOST_PIECES }, (_, k) => metadata[nameOf(name, k)] ?? "").join("");
}
