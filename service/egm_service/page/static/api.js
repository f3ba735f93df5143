// The public API. A key, if the service asks for one, is kept for this tab only.

import { byId, guarded, html } from "./dom.js";

let asking = null;

function askForKey(refused) {
  asking ??= new Promise((resolve, reject) => {
    const dialog = byId("key-dialog");
    byId("key-hint").textContent = refused ? "That key was not accepted." : "It is kept until you close this tab.";
    dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      if (dialog.returnValue !== "given") return reject(new Error("This service needs an API key."));
      sessionStorage.setItem("key", byId("key").value.trim());
      resolve();
    };
    dialog.showModal();
  });
  return asking;
}

export const hasKey = () => Boolean(sessionStorage.getItem("key"));

export async function call(path, { json, headers = {}, ...options } = {}) {
  if (json) {
    Object.assign(options, { method: "POST", body: JSON.stringify(json) });
    headers["Content-Type"] = "application/json";
  }
  for (;;) {
    if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem("key")}`;
    const response = await fetch(path, { ...options, headers }).catch(() => {
      throw new Error("The service cannot be reached.");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      throw new Error(problem.detail ?? `The service answered ${response.status}.`);
    }
    await askForKey(hasKey());
  }
}

export const answer = async (path, options) => (await call(path, options)).json();

/** An image or a link cannot send a key, so files are fetched and then shown from memory. */
export const fileUrl = async (path) => URL.createObjectURL(await (await call(path)).blob());

export function downloadButton(text, path, name) {
  const click = guarded(async () => {
    const url = await fileUrl(path);
    html("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  });
  return html("button", { type: "button", click }, text);
}

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The commands that make the same fit. Without an upload, the file's name is a placeholder. */
export function curlFor(request, upload) {
  const key = hasKey() ? ' -H "Authorization: Bearer $EGM_API_KEY"' : "";
  const url = (path) => quote(new URL(path, location).href);
  const [before, after] = JSON.stringify({ table: { id: "TABLE_ID" }, ...request }).split(/TABLE_ID(.*)/s);
  return [
    `table=$(curl -s ${url(upload?.path ?? "v1/tables")}${key} --data-binary ${quote(`@${upload?.name ?? "table.csv"}`)} | cut -d'"' -f4)`,
    `curl -s ${url("v1/fits")}${key} -H 'Content-Type: application/json' -H 'Prefer: wait=60' \\`,
    `  -d ${quote(before)}"$table"${quote(after)}`,
  ].join("\n");
}
