// From a file to a fit or a comparison. The address's fragment says which of those is shown.

import { answer, call, downloadButton, fileUrl } from "./api.js";
import { byId, guarded, html, noteItems, number, percent, picture, pValue, table } from "./dom.js";
import { showResult } from "./result.js";

const EXAMPLES = {
  friend: ["Friendship between occupations", { tied_coordinates: true, diagonal: "free" }],
  caith: ["Eye colour by hair colour", {}],
  mental_health: ["Mental health by status", { dimensions: 1, standard_errors: "asymptotic" }],
  author: ["Letters in twelve novels", {}],
  karate: ["Ties in a karate club", { family: "network", edges: "binary", directed: false, node_effects: false }],
  senate109_first40: ["Votes in the US Senate", { family: "categorical" }],
  wg93: ["Opinions on science", { family: "categorical" }],
  baseball: ["Baseball wins", { family: "bradley_terry", standard_errors: "asymptotic" }],
  lsat6: ["Answers on a test", { family: "rasch" }],
  iris: ["Iris measurements", { family: "discriminant" }],
};

const form = byId("model-form");
const uploadsByFit = new Map();
let families = [];
let file = null;
let upload = null; // { id, name, path }
let cancelPath = null;

function showFields() {
  const { fields } = families.find(({ name }) => name === form.family.value);
  for (const input of form.querySelectorAll("label > [name]:not([name=family], [name=standard_errors])")) {
    input.disabled = input.parentElement.hidden = !fields.includes(input.name);
  }
}

function chosenModel() {
  const model = {};
  for (const input of form.querySelectorAll("[name]:enabled:not([name=standard_errors])")) {
    if (input.type === "checkbox") model[input.name] = input.checked;
    else if (input.value) model[input.name] = input.type === "number" ? +input.value : input.value;
  }
  return model;
}

function setModel(settings) {
  form.reset();
  for (const [name, value] of Object.entries(settings)) {
    const input = form.elements[name];
    if (input) input[input.type === "checkbox" ? "checked" : "value"] = value === "include" ? "" : value ?? "";
  }
  showFields();
}

async function read(chosen, { keepFamily = false } = {}) {
  if (chosen !== file) byId("reading-form").reset();
  const query = new URLSearchParams([...new FormData(byId("reading-form"))].filter(([, value]) => value));
  for (const [, name, value] of byId("more-options").value.matchAll(/^ *(\w+) *=(.*)$/gm)) query.append(name, value.trim());
  if (form.family.value !== "egm") query.set("family", form.family.value);
  query.set("filename", chosen.name);
  if (upload) await call(`v1/tables/${upload.id}`, { method: "DELETE" }); // Its fits keep their counts.
  [file, upload] = [chosen, null];
  history.pushState(null, "", location.pathname);
  for (const id of ["welcome", "result", "comparison", "reading", "working"]) byId(id).hidden = true;
  byId("fit").disabled = byId("compare").disabled = true;
  byId("read-options").hidden = false;
  const path = `v1/tables?${query}`;
  const headers = { "Content-Type": "application/octet-stream" };
  const info = await answer(path, { method: "POST", body: chosen, headers }).catch((error) => {
    byId("read-options").open = true;
    throw error;
  });
  upload = { id: info.id, name: chosen.name, path };
  showReading(info);
  const family = { records: "categorical", contests: "bradley_terry" }[info.reading.layout];
  if (family && !keepFamily && form.family.value === "egm") setModel({ family });
  byId("fit").disabled = byId("compare").disabled = false;
}

function showReading({ filename, shape, total, rows, columns, preview, reading }) {
  const delimiter = { ",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars" }[reading.delimiter];
  const facts = [
    `Layout: ${reading.layout}`,
    reading.sheet ? `sheet ${reading.sheet}` : reading.encoding?.replaceAll("_", "-") ?? reading.format.replace("_", " "),
    delimiter && `separated by ${delimiter}`,
    reading.decimal && `decimal ${reading.decimal}`,
    ...reading.preview.filter(({ role }) => role && role !== "ignore").map(({ role, name }) => `${role}=${name}`),
  ];
  byId("reading-summary").textContent = `${filename}: ${number(shape[0])} rows by ${number(shape[1])} columns, total ${number(total)}`;
  byId("reading-body").replaceChildren(
    html("p", {}, `${facts.filter(Boolean).join(", ")}.${Math.max(...shape) > 10 ? " The table begins:" : ""}`),
    table(["", ...columns.slice(0, preview[0].length)], preview.map((line, k) => [rows[k], ...line.map((value) => number(value))])),
    html("ul", { class: "notes" }, ...noteItems(reading.notes)),
  );
  byId("reading").hidden = false;
  byId("reading").open = true;
}

async function submit(resource, request) {
  const { id } = await answer(`v1/${resource}`, { json: { table: { id: upload.id }, ...request } });
  uploadsByFit.set(id, { ...upload, request });
  location.hash = `${resource}/${id}`;
}

function comparisonRequest() {
  const { dimensions, ...model } = chosenModel();
  if (form.dimensions.disabled) return { models: [model] };
  const grid = { dimensions: Array.from({ length: Math.max(3, (dimensions ?? 0) + 1) + 1 }, (_, k) => k) };
  if (!form.geometry.disabled && !model.geometry) grid.geometry = ["inner_product", "squared_distance", "distance"];
  return { models: [model], grid };
}

function showProgress({ status, progress, replicates, counts, fits }) {
  let [text, done, planned] = [status === "queued" ? "Waiting for a worker…" : "Fitting…", 0, 0];
  if (counts) {
    [done, planned] = [fits.length - counts.queued - counts.running, fits.length];
    text = `Fitted ${done} of ${planned} models`;
  } else if (replicates) {
    ({ done, planned } = replicates);
    text = `Replicate ${done} of ${planned}`;
  } else if (progress) {
    [done, planned] = [progress.starts_done, progress.starts_planned];
    text = `Start ${done} of ${planned}, iteration ${number(progress.iterations)}, deviance ${number(progress.deviance, 2)}`;
  }
  byId("status").textContent = text;
  if (done) Object.assign(byId("bar"), { max: planned, value: done });
  else byId("bar").removeAttribute("value");
  if (!byId("working").hidden) return;
  byId("working").hidden = false;
  byId("working").scrollIntoView({ block: "nearest" }); // On a phone it is below the form.
}

function reveal(id) {
  byId(`${id}-title`).focus({ preventScroll: true });
  const { top } = byId(id).getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId(id).scrollIntoView();
}

async function showComparison({ id, fits, summary }) {
  const lines = [...new Set([...summary.ranking, ...summary.models.keys()])].map((k) => {
    const line = summary.models[k];
    if (line.error) return [html("span", { title: line.error }, line.name), "not fitted"];
    const link = html("a", { href: `#fits/${fits[line.fit]}` }, line.name);
    return [
      k === summary.recommended ? html("strong", {}, link, " ★") : link,
      number(line.deviance, 1), number(line.df), pValue(line.p_value), number(line.aic, 1), number(line.bic, 1),
      percent(line.explained), number(line.held_out_deviance, 1),
    ];
  });
  const path = (format) => `v1/comparisons/${id}/summary.${format}`;
  const formats = { "Chart (PNG)": "png", Excel: "xlsx", CSV: "csv" };
  byId("comparison-body").replaceChildren(
    html("p", {}, summary.reason),
    table(["Model", "Deviance", "df", "p", "AIC", "BIC", "Explained", "Held-out deviance"], lines),
    html("p", { class: "key" }, "★ is recommended, and a name opens its fit. IP is inner product, SD squared distance and ND distance. Lower AIC, BIC and held-out deviance are better."),
    picture("A chart of the BIC and held-out deviance in the table", await fileUrl(path("svg"))),
    html("div", { class: "buttons" }, "Download", ...Object.entries(formats).map(([text, f]) => downloadButton(text, path(f), `comparison.${f}`))),
  );
  byId("comparison").hidden = false;
  reveal("comparison");
}

async function route() {
  const { hash } = location;
  const [, resource, id] = hash.match(/^#(fits|comparisons)\/([0-9a-f-]+)$/) ?? [];
  byId("result").hidden = byId("comparison").hidden = byId("working").hidden = true;
  if (!resource) return;
  byId("welcome").hidden = true;
  byId("reading").open = false;
  cancelPath = `v1/${resource === "fits" ? "fits" : "batches"}/${id}/cancel`;
  let work = await answer(`v1/${resource}/${id}`);
  try {
    while (location.hash === hash && ["queued", "running"].includes(work.status)) {
      showProgress(work);
      work = await answer(`v1/${resource}/${id}`, { headers: { Prefer: "wait=0.4" } });
    }
  } finally {
    if (location.hash === hash) byId("working").hidden = true;
  }
  if (location.hash !== hash) return;
  if (work.status !== "succeeded") throw new Error(work.error?.detail ?? "It was canceled.");
  if (resource === "comparisons") return showComparison(work);
  const own = uploadsByFit.get(id);
  if (!own) setModel({ ...work.result.model, standard_errors: work.result.options.standard_errors });
  await showResult(work, own ?? (upload && { ...upload, request: null }));
  reveal("result");
}

byId("example").append(...Object.entries(EXAMPLES).map(([value, [text]]) => html("option", { value }, text)));
async function readExample(name) {
  byId("example").value = name;
  setModel(EXAMPLES[name][1]);
  await read(new File([await (await call(`static/examples/${name}.csv`)).blob()], `${name}.csv`));
}
byId("example").addEventListener("change", guarded(({ target: { value } }) => value && readExample(value)));
byId("try").addEventListener("click", guarded(async () => {
  await readExample("caith");
  form.requestSubmit();
}));
const readOwn = (chosen) => {
  byId("example").value = "";
  return chosen && read(chosen);
};
byId("file").addEventListener("change", guarded(({ target }) => readOwn(target.files[0])));
byId("reading-form").addEventListener("change", guarded(() => read(file)));
byId("reading-form").addEventListener("submit", (event) => event.preventDefault());
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") guarded(() => readOwn(event.dataTransfer.files[0]))();
  });
}
form.family.addEventListener("change", guarded(() => {
  showFields();
  return file && read(file, { keepFamily: true }); // The family sets the layout that is expected.
}));
form.addEventListener("submit", guarded((event) => {
  event.preventDefault();
  const { value } = form.standard_errors;
  return submit("fits", { model: chosenModel(), options: value ? { standard_errors: value } : {} });
}));
byId("compare").addEventListener("click", guarded(() => submit("comparisons", comparisonRequest())));
byId("cancel").addEventListener("click", guarded(() => call(cancelPath, { method: "POST" })));
addEventListener("hashchange", guarded(route));

guarded(async () => {
  ({ families } = await answer("v1/models"));
  showFields();
  await route();
})();
