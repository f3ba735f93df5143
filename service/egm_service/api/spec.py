"""What the OpenAPI document needs beyond what FastAPI derives from the routes."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import FastAPI

from egm_service.api.problems import MEDIA_TYPE

_JOB = {"$ref": "#/components/schemas/Job"}
_LOCATION = {"description": "The path of what was made.", "schema": {"type": "string"}}


def install(app: FastAPI) -> None:
    derive = app.openapi
    app.openapi = cache(lambda: _completed(derive()))  # type: ignore[method-assign]


def examples() -> dict[str, Any]:
    """Recorded requests and answers, by operation. A test holds them against the service."""
    text = (files("egm_service.api") / "examples.json").read_text(encoding="utf-8")
    return dict(json.loads(text))


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    recorded = examples()
    for path in document["paths"].values():
        for operation in path.values():
            for status, response in operation["responses"].items():
                _mend(operation["operationId"], int(status), response)
            # FastAPI would strip the nulls out of examples that were given to it.
            for part, named in recorded.get(operation["operationId"], {}).items():
                place = operation[part] if part == "requestBody" else operation["responses"][part]
                for content in place["content"].values():
                    content["examples"] = {name: {"value": value} for name, value in named.items()}
    return document


def _mend(operation: str, status: int, response: dict[str, Any]) -> None:
    content = response.get("content", {})
    if status >= 400:
        response["content"] = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    elif operation.startswith("create_"):
        response["headers"] = {"Location": _LOCATION}
    elif stream := content.get("text/event-stream"):
        # OpenAPI 3.1 cannot describe a stream's items, so this is the schema of an event's data.
        stream.clear()
        stream["schema"] = {"type": "string", "contentSchema": _JOB}
