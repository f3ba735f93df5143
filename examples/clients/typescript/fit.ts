// Fit a table in one dimension. Usage: npm install && npm run generate && npx tsx fit.ts TABLE.csv

import { readFileSync } from "node:fs";
import createClient from "openapi-fetch";
import type { components, paths } from "./schema.js";

type Problem = components["schemas"]["Problem"];

const key = process.env.EGM_API_KEY;
const client = createClient<paths>({
  baseUrl: process.env.EGM_URL ?? "http://127.0.0.1:8000",
  headers: { Prefer: "wait=30", ...(key ? { Authorization: `Bearer ${key}` } : {}) },
});

function fail(message: string): never {
  console.error(message);
  process.exit(1);
}

function explain({ code, detail, errors }: Problem): string {
  const faults = errors.map((fault) => `  ${fault.pointer ?? fault.parameter}: ${fault.detail}`);
  return [`${code}: ${detail}`, ...faults].join("\n");
}

function unwrap<T>({ data, error, response }: { data?: T; error?: Problem; response: Response }): T {
  return data ?? fail(error?.code ? explain(error) : `HTTP ${response.status}`);
}

const file = process.argv[2] ?? fail("Usage: npx tsx fit.ts TABLE.csv");
const table = unwrap(
  await client.POST("/v1/tables", {
    body: file,
    bodySerializer: (path) => readFileSync(path), // The file's bytes, where the default is JSON.
    headers: { "Content-Type": "application/octet-stream" },
  }),
);
let job = unwrap(
  await client.POST("/v1/fits", { body: { table: { id: table.id }, model: { dimensions: 1 } } }),
);

// A 202 means that the fit outlasted the wait. Each poll waits again, so none needs a sleep.
while (job.status === "queued" || job.status === "running") {
  job = unwrap(await client.GET("/v1/fits/{id}", { params: { path: { id: job.id } } }));
}
const { deviance, df, rows } = job.result ?? fail(job.error ? explain(job.error) : job.status);

console.log(`deviance ${deviance.toFixed(4)} on ${df} df`);
rows.labels.forEach((label, k) => console.log(label, rows.coordinates[k]?.[0].toFixed(4) ?? "null"));
