// Text only ever enters the page through text nodes, so a label cannot become markup.

export const byId = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const words = (name) => name.replaceAll("_", " ");

export function number(value, digits = 3) {
  if (value === null || value === undefined) return "–";
  if (Array.isArray(value)) return value.map((part) => number(part, digits)).join(", ");
  if (typeof value !== "number") return value === true ? "yes" : value === false ? "no" : value;
  const places = Number.isInteger(value) ? 0 : digits;
  return value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places });
}

export const pValue = (p) => (p !== null && p < 0.001 ? "< 0.001" : p > 0.999 ? "> 0.999" : number(p));

export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);

export function table(headings, lines) {
  const line = ([label, ...cells]) =>
    html("tr", {}, html("th", { scope: "row" }, label), ...cells.map((cell) => html("td", {}, cell)));
  const head = html("tr", {}, ...headings.map((text) => html("th", { scope: "col" }, text)));
  const body = html("table", {}, html("thead", {}, head), html("tbody", {}, ...lines.map(line)));
  return html("div", { class: "scroll", tabindex: 0 }, body);
}

export const picture = (alt, src) => html("div", { class: "picture" }, html("img", { alt, src }));

export const noteItems = (notes) => notes.map((note) => html("li", {}, note.message));

export function showError(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
  if (error) byId("error").scrollIntoView({ block: "nearest" });
}

/** A handler whose failure is shown to the user. */
export const guarded = (action) => async (event) => {
  showError(null);
  try {
    await action(event);
  } catch (error) {
    showError(error);
  }
};
