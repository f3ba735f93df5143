// The public API. A key, if the service asks for one, is kept for this tab only.

import { redraw, refresh, resource } from "./store.js";

const AWAY = [502, 503, 504];
const [FIRST_PAUSE, LONGEST_PAUSE] = [250, 3000];

let asking = null;
const waiting = new Set(); // The calls that will be tried again.

export const hasKey = () => Boolean(sessionStorage.getItem("key"));
export const isAway = () => waiting.size > 0;

function useKey(key) {
  const before = sessionStorage.getItem("key");
  if (key) sessionStorage.setItem("key", key);
  else sessionStorage.removeItem("key");
  refresh((_, { error }) => error || before); // What one key was shown is not for another.
}

/** Gives whether a key was entered. */
export function askForKey({ wasRefused = false } = {}) {
  asking ??= new Promise((resolve) => {
    const [dialog, input, hint, forget] = ["key-dialog", "key", "key-hint", "key-forget"].map((id) => document.getElementById(id));
    hint.textContent = wasRefused && hasKey() ? "That key was not accepted." : "It is kept until you close this tab.";
    forget.hidden = !hasKey();
    dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (dialog.returnValue) useKey(dialog.returnValue === "given" && input.value.trim());
      input.value = "";
      resolve(dialog.returnValue === "given");
    };
    dialog.showModal();
  });
  return asking;
}

export const pause = (milliseconds, signal) =>
  new Promise((resolve) => setTimeout(resolve, milliseconds)).then(() => signal?.throwIfAborted());

/** An Error with the fields of the API's problem. */
const refusal = (problem) => Object.assign(new Error(problem.detail), problem);

/** It waits out a service that is away. `read` takes the body, which may be cut short too. */
export async function call(path, { json, headers = {}, read = (response) => response.json(), wanted, ...options } = {}) {
  if (json) {
    Object.assign(options, { method: options.method ?? "POST", body: JSON.stringify(json) });
    headers["Content-Type"] = "application/json";
  }
  try {
    for (let wait = FIRST_PAUSE; ; wait = Math.min(2 * wait, LONGEST_PAUSE)) {
      const key = sessionStorage.getItem("key");
      if (key) headers.Authorization = `Bearer ${key}`;
      const response = await fetch(path, { ...options, headers }).catch(() => null);
      if (response?.ok) {
        try {
          return response.status === 204 ? null : await read(response);
        } catch (error) {
          if (!(error instanceof TypeError)) throw error;
        }
      } else if (response?.status === 401) {
        if (key !== sessionStorage.getItem("key") || (await askForKey({ wasRefused: true }))) continue;
        throw refusal({ code: "unauthorized", detail: "This service needs an API key." });
      } else if (response) {
        const problem = await response.json().catch(() => ({ detail: `The service answered ${response.status}.` }));
        if (!AWAY.includes(response.status) || problem.code === "store_full") throw refusal(problem);
      }
      options.signal?.throwIfAborted();
      waiting.add(options);
      redraw();
      await pause(wait, options.signal ?? wanted);
    }
  } finally {
    if (waiting.delete(options)) redraw();
  }
}

export const answerAt = (path, slot) => resource(path, (signal) => call(path, { signal }), slot);

export const isOpen = (work) => ["queued", "running"].includes(work?.status);

/** The ids of work that was seen to end, which a list may not know yet. */
export const ended = new Set();

/** A fit, a comparison or a batch, kept up to date until it ends. */
export function followed(path) {
  const { value, error } = resource(path, async (signal, report) => {
    let work = await call(path, { signal });
    while (isOpen(work)) {
      report(work);
      [work] = await Promise.all([call(path, { signal, headers: { Prefer: "wait=1" } }), pause(100, signal)]);
    }
    ended.add(work.id);
    return work;
  });
  if (value || error) accepted = null;
  return { work: error ? undefined : (value ?? (accepted?.path === path ? accepted.work : undefined)), error };
}

let accepted = null; // The answer to the latest submission, so that the form does not empty before the first look.

export async function submitted(route, json) {
  const work = await call(route, { json, headers: { "Idempotency-Key": newId() } });
  accepted = { path: `${route}/${work.id}`, work: { ...work, status: "queued" } };
  return work.id;
}

const blob = (response) => response.blob();
export const fileAt = (path, signal) => call(path, { signal, read: blob });

/** An image cannot send a key, so it is fetched and then shown from memory. */
export const imageAt = (path) =>
  resource(path, async (signal) => {
    const url = URL.createObjectURL(await fileAt(path, signal));
    signal.addEventListener("abort", () => URL.revokeObjectURL(url));
    return url;
  }, path.split("?")[0]);

export async function download(path, otherwise) {
  const [data, header] = await call(path, { read: async (response) => [await blob(response), response.headers.get("Content-Disposition") ?? ""] });
  const [encoded, plain] = [/filename\*=UTF-8''(.+)/, /filename="(.+?)"/].map((pattern) => header.match(pattern)?.[1]);
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(data),
    download: encoded ? decodeURIComponent(encoded) : (plain ?? otherwise),
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** crypto.randomUUID exists only over HTTPS. */
export const newId = () => crypto.getRandomValues(new Uint32Array(4)).reduce((id, part) => id + part.toString(16), "");
