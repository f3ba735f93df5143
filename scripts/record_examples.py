"""Record the OpenAPI document's example answers from a running service.

python scripts/record_examples.py http://127.0.0.1:8000 && make openapi
"""

import json
import sys
from pathlib import Path
from typing import Any

import httpx

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "service" / "egm_service" / "api" / "examples.json"


def record(client: httpx.Client, requests: dict[str, Any]) -> dict[str, Any]:
    recorded: dict[str, Any] = {"create_fit": {"requestBody": requests}}

    def call(operation: str, name: str, method: str, path: str, **arguments: Any) -> Any:
        response = client.request(method, path, **arguments)
        answers = recorded.setdefault(operation, {}).setdefault(str(response.status_code), {})
        answers[name] = response.json()
        return answers[name]

    for name, request in requests.items():
        call("create_fit", name, "POST", "/v1/fits", json=request, headers={"Prefer": "wait=60"})
    negative = {"table": {"counts": [[3, -1], [2, 5]], "rows": ["north", "south"]}}
    call("create_fit", "negative_count", "POST", "/v1/fits", json=negative)
    job = call("create_fit", "queued", "POST", "/v1/fits", json=requests["mental_health"])
    call("get_fit", "succeeded", "GET", f"/v1/fits/{job['id']}", headers={"Prefer": "wait=60"})
    call("get_fit", "unknown", "GET", "/v1/fits/0123")
    call("list_fits", "first_page", "GET", "/v1/fits?limit=1")
    data = (ROOT / "examples" / "tables" / "caith.csv").read_bytes()
    call("create_table", "caith", "POST", "/v1/tables?filename=caith.csv", content=data)

    def post(operation: str, name: str, path: str, request: Any) -> None:
        recorded[operation] = {"requestBody": {name: request}}
        call(operation, name, "POST", path, json=request, headers={"Prefer": "wait=60"})

    health, path = requests["mental_health"], f"/v1/fits/{job['id']}"
    post("create_batch", "two_fits", "/v1/batches", {"fits": [health, requests["contests"]]})
    post(
        "create_comparison",
        "dimensions",
        "/v1/comparisons",
        {"table": health["table"], "grid": {"dimensions": [0, 1]}},
    )
    row = {"counts": [[30, 80, 50, 70]], "rows": ["G"], "columns": health["table"]["columns"]}
    post("predict_from_fit", "new_row", f"{path}/predict", {"rows": row, "cells": [["A", "well"]]})
    call("list_cells", "largest", "GET", f"{path}/cells?sort=pearson&limit=2")
    call("get_readiness", "ready", "GET", "/readyz")
    return recorded


if __name__ == "__main__":
    requests = json.loads(EXAMPLES.read_text(encoding="utf-8"))["create_fit"]["requestBody"]
    with httpx.Client(base_url=sys.argv[1], timeout=90) as client:
        recorded = record(client, requests)
    lines = [f"{json.dumps(name)}: {json.dumps(parts)}" for name, parts in recorded.items()]
    EXAMPLES.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
