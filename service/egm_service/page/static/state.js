// What the address stands for. Every part of the page is drawn from this one account of it.

import { address, parsed, queryOf } from "./address.js";
import { answerAt, followed } from "./api.js";
import { lookUp, MODEL } from "./controls.js";
import { fileOf, fileWith, optionsIn, optionsOf, reading } from "./files.js";
import { guessed } from "./guessing.js";
import { kinds } from "./kinds.js";

const FIELDS = ["family", ...Object.keys(MODEL)];

export function current() {
  const { kind, id, path, settings } = address();
  const catalogue = answerAt("v1/models");
  const { work, error: lost } = ["fits", "comparisons"].includes(kind) ? followed(`v1/${path}`) : {};
  const source = kind === "files" ? fileSource(id, settings.read ?? "") : tableSource(kind === "tables" ? { id } : work?.table);
  const guess = source?.table && guessed(source.table);
  const asFitted = work ? formOf(work) : { family: source?.options?.family?.[0] ?? (guess?.sure ? guess.likely[0] : "") };
  const changes = Object.entries(settings).filter(([name]) => FIELDS.includes(name));
  const form = plain({ ...asFitted, ...Object.fromEntries(changes) });
  const [fields, fittedFields] = [form, asFitted].map(({ family }) => catalogue.value?.families.find(({ name }) => name === family)?.fields ?? []);
  const edited = Boolean(work) && queryOf(form) !== queryOf(plain(asFitted));
  return { kind, id, path, settings, work, lost, source, guess, form, fields, asFitted, fittedFields, edited, ready: Boolean(catalogue.value && source?.table) };
}

function fileSource(key, query) {
  const file = fileWith(key);
  if (!file) return { forgotten: true };
  const { error } = reading(file, query);
  return { name: file.name, file, options: optionsIn(query), refusal: error, busy: !error, columns: [], ...file.shown };
}

function tableSource(named) {
  if (!named) return null;
  const { value: table, error } = answerAt(`v1/tables/${named.id}`);
  const name = table?.filename ?? named.filename ?? (table && "Unnamed table");
  if (!table) return { name, lost: error, busy: !error };
  return { name, table, file: fileOf(table), options: optionsOf(table), columns: table.reading.preview, reading: table.reading };
}

/** The form as it was sent, or for another client's fit as its result has it. */
export function formOf({ metadata, result, summary }) {
  if (metadata?.form) return plain(parsed(metadata.form));
  const given = { ...(result?.model ?? summary?.models[0].model), ...result?.options, ...(summary && { dimensions: null }) };
  return plain(Object.fromEntries(FIELDS.map((name) => [name, String(given[name] ?? "")])));
}

/** In one order, and without what is as usual. */
function plain(form) {
  const isUsual = (name) => [undefined, "", MODEL[name]?.usual, MODEL[name]?.ticked?.toString()].includes(form[name]);
  const names = FIELDS.filter((name) => !isUsual(name) && (name !== "family" || lookUp(kinds(), form.family)));
  return Object.fromEntries(names.map((name) => [name, form[name]]));
}

/** Whether the form shows a control. One that has been set is never hidden. */
export function offers({ fields, form, source }, name) {
  const { option, applies } = MODEL[name];
  if (!form.family || !(option || fields.includes(name))) return false;
  const table = source?.table ?? source?.file?.last; // The form stays as it is while a file is read again.
  return name in form || !applies || Boolean(table && applies(table, form));
}
