"""Fit a table in one dimension. Needs httpx. Usage: python fit.py TABLE.csv"""

import os
import sys
from pathlib import Path

import httpx

if len(sys.argv) != 2:
    sys.exit("Usage: python fit.py TABLE.csv")

key = os.environ.get("EGM_API_KEY")
client = httpx.Client(
    base_url=os.environ.get("EGM_URL", "http://127.0.0.1:8000"),
    headers={"Prefer": "wait=30"} | ({"Authorization": f"Bearer {key}"} if key else {}),
    timeout=60,  # Longer than the wait.
)


def explain(problem):
    faults = (f"  {e['pointer'] or e['parameter']}: {e['detail']}" for e in problem["errors"])
    return "\n".join([f"{problem['code']}: {problem['detail']}", *faults])


def call(method, path, **options):
    response = client.request(method, path, **options)
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        sys.exit(explain(response.json()))
    return response.raise_for_status().json()


table = call(
    "POST",
    "/v1/tables",
    content=Path(sys.argv[1]).read_bytes(),
    headers={"Content-Type": "application/octet-stream"},
)
job = call("POST", "/v1/fits", json={"table": {"id": table["id"]}, "model": {"dimensions": 1}})

# A 202 means that the fit outlasted the wait. Each poll waits again, so none needs a sleep.
while job["status"] in ("queued", "running"):
    job = call("GET", f"/v1/fits/{job['id']}")
if job["status"] != "succeeded":
    sys.exit(explain(job["error"]) if job["error"] else job["status"])

result = job["result"]
print(f"deviance {result['deviance']:.4f} on {result['df']} df")
for label, point in zip(result["rows"]["labels"], result["rows"]["coordinates"], strict=True):
    print(label, f"{point[0]:.4f}" if point else "null")
