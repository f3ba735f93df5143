// What the address stands for. Every part of the page is drawn from this one account of it.

import { address, parsed, queryOf } from "./address.js";
import { answerAt, followed } from "./api.js";
import { lookUp, MODEL } from "./controls.js";
import { fileOf, fileWith, reading, saidIn, saidOf } from "./files.js";
import { guessed } from "./guessing.js";
import { holderOf, isShown, keptOf } from "./kept.js";
import { familyOf, kinds } from "./kinds.js";
import { unpacked } from "./metadata.js";

export const WORK = ["fits", "comparisons", "batches"];
const FIELDS = ["family", ...Object.keys(MODEL)];
const EARLIER = /^(fits|comparisons|batches)\/[\w-]+$/;
const MOST_PLAYERS = 1000; // With more, errors are slow enough to be asked for.

export function current() {
  const { kind, id, path, settings } = address();
  const catalogue = answerAt("v1/models");
  const { work, error: lost } = WORK.includes(kind) ? followed(`v1/${path}`) : {};
  const source = kind === "files" ? fileSource(id, settings.read ?? "", catalogue) : tableSource(kind === "tables" ? { id } : work?.table);
  const guess = source?.table && guessed(source.table);
  const start = startOf(work, settings.like);
  const saidKind = settings.family || source?.said?.family?.[0];
  const asFitted = start.form ?? suggested(saidKind ?? (guess?.sure ? guess.likely[0] : ""), source?.table ?? source?.file?.last);
  const changes = Object.entries(settings).filter(([name]) => FIELDS.includes(name));
  const form = plain({ ...asFitted, ...Object.fromEntries(changes) });
  const [fields, fittedFields] = [form, asFitted].map(({ family }) => catalogue.value?.families.find(({ name }) => name === familyOf(family))?.fields ?? []);
  return {
    kind, id, path, settings, work, lost, source, guess, start, form, fields, asFitted, fittedFields,
    kept: keptOf(settings.kept ? null : start.holder),
    isKindGuessed: Boolean(form.family && !saidKind && !start.form),
    edited: Boolean(work) && (queryOf(form) !== queryOf(plain(asFitted)) || "kept" in settings),
    ready: Boolean(catalogue.value && source?.table && !start.busy),
  };
}

/** What the form begins from: the work that is shown, or else the earlier work that it is `like`. */
function startOf(work, like = "") {
  if (!work && !EARLIER.test(like)) return {};
  const { value: earlier, error } = work ? { value: work } : answerAt(`v1/${like}`);
  if (!earlier) return { busy: !error, isLost: Boolean(error) };
  const { value: holder, error: lost } = holderOf(earlier);
  return { form: formOf(earlier, holder?.result), holder, busy: holder === undefined && !lost, isLost: Boolean(lost) };
}

/** Where the answer is a few estimates, they come with their intervals. */
function suggested(family, table) {
  const { covariates, group, time } = table?.reading ?? {};
  const isRanking = familyOf(family) === "bradley_terry" && table?.shape[1] <= MOST_PLAYERS;
  return { family, standard_errors: isRanking || covariates?.length || group || time ? "asymptotic" : "" };
}

function fileSource(key, query, catalogue) {
  const file = fileWith(key);
  if (!file) return { forgotten: true };
  const { error } = catalogue.value ? reading(file, query) : catalogue; // The kinds' roles come from it.
  return { name: file.name, file, said: saidIn(query), refusal: error, busy: !error, columns: [], ...file.shown };
}

function tableSource(named) {
  if (!named) return null;
  const { value: table, error } = answerAt(`v1/tables/${named.id}`);
  const name = table?.filename ?? named.filename ?? (table && "Unnamed table");
  if (!table) return { name, lost: error, busy: !error, columns: [] };
  return { name, table, file: fileOf(table), said: saidOf(table), columns: table.reading.preview, reading: table.reading };
}

/** The form as it was sent, or for another client's work as a result of it has it. */
export function formOf({ metadata, summary }, result) {
  const sent = unpacked(metadata, "form");
  if (sent) return plain(parsed(sent));
  const given = { ...result?.model, ...result?.options, ...(summary && { dimensions: null }) };
  const shown = FIELDS.filter((name) => name === "family" || isShown(name, given[name]));
  return plain(Object.fromEntries(shown.map((name) => [name, String(given[name] ?? "")])));
}

/** In one order, and without what is as usual. */
function plain(form) {
  const isUsual = (name) => [undefined, "", MODEL[name]?.usual, MODEL[name]?.ticked?.toString()].includes(form[name]);
  const names = FIELDS.filter((name) => !isUsual(name) && (name !== "family" || lookUp(kinds(), form.family)));
  return Object.fromEntries(names.map((name) => [name, form[name]]));
}

/** Whether the form shows a control. One that has been set is never hidden. */
export function offers({ fields, form, source }, name) {
  const { part, applies } = MODEL[name];
  if (!form.family || !(part || fields.includes(name))) return false;
  const table = source?.table ?? source?.file?.last; // The form stays as it is while a file is read again.
  return name in form || !applies || Boolean(table && applies(table, form));
}
