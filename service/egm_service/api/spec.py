"""What the OpenAPI document needs beyond what FastAPI derives from the routes."""

import json
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from egm_service.api import bodies
from egm_service.api.naming import FIT_HEADER
from egm_service.api.problems import MEDIA_TYPE
from egm_worker.predicting import PredictRequest

_BODIES = (
    bodies.FitSubmission,
    bodies.BatchSubmission,
    bodies.ComparisonSubmission,
    PredictRequest,
    bodies.AlignRequest,
    bodies.NameRequest,
)
_JOB = {"$ref": "#/components/schemas/Job"}
_LOCATION = {"description": "The path of what was made.", "schema": {"type": "string"}}
_SERVED_BY = {"description": "For `@name`: the id of the fit.", "schema": {"type": "string"}}


def install(app: FastAPI) -> None:
    app.openapi = cache(lambda: _document(app))  # type: ignore[method-assign]


def examples() -> dict[str, Any]:
    """Recorded requests and answers, by operation. A test holds them against the service."""
    text = (files("egm_service.api") / "examples.json").read_text(encoding="utf-8")
    return dict(json.loads(text))


def _stand_in(shape: type) -> APIRoute:
    """Routes read their bodies themselves. This one declares a body, to get FastAPI's schema."""

    def endpoint(body: Any) -> None: ...

    endpoint.__annotations__["body"] = shape
    return APIRoute(f"/{shape.__name__}", endpoint, methods=["POST"])


def _document(app: FastAPI) -> dict[str, Any]:
    routes = [*app.routes, *map(_stand_in, _BODIES)]
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=routes)
    declared = {
        shape.__name__: document["paths"].pop(f"/{shape.__name__}")["post"]["requestBody"]
        for shape in _BODIES
    }
    for unused in ("HTTPValidationError", "ValidationError"):
        document["components"]["schemas"].pop(unused)
    for name, schema in document["components"]["schemas"].items():
        _suit_generators(name, schema)
    # A member is validated later, and so Pydantic would describe it a second time.
    members = document["components"]["schemas"]["BatchSubmission"]["properties"]["fits"]
    members["items"] = {"$ref": "#/components/schemas/FitRequest"}
    recorded = examples()
    for pattern, path in document["paths"].items():
        for operation in path.values():
            if shape := operation.pop("x-body", None):
                operation["requestBody"] = declared[shape]
                operation["requestBody"]["content"] |= operation.pop("x-other-bodies", {})
            if "security" in operation:
                operation["security"].append({})  # A service on loopback may have no keys.
            for status, response in operation["responses"].items():
                _mend(operation["operationId"], int(status), response)
                if pattern.startswith("/v1/fits/{id}") and status.startswith("2"):
                    response["headers"] = response.get("headers", {}) | {FIT_HEADER: _SERVED_BY}
            # FastAPI would strip the nulls out of examples that were given to it.
            for part, named in recorded.get(operation["operationId"], {}).items():
                place = operation[part] if part == "requestBody" else operation["responses"][part]
                for media_type, content in place["content"].items():
                    if "json" not in media_type and len(place["content"]) > 1:
                        continue
                    content["examples"] = {name: {"value": value} for name, value in named.items()}
    return document


def _suit_generators(name: str, schema: dict[str, Any]) -> None:
    """They name a class after its title, and cannot write an object as a default."""
    schema["title"] = name.replace("-", "")  # Options-Input and Options-Output would share one.
    for field in schema.get("properties", {}).values():
        if isinstance(field.get("default"), dict | list) and field["default"]:
            del field["default"]


def _mend(operation: str, status: int, response: dict[str, Any]) -> None:
    if status >= 400:
        response["content"] = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    elif operation.startswith("create_") or status == 202:
        response["headers"] = {"Location": _LOCATION}
    for media_type in response.get("content", {}).keys() & {
        "text/event-stream",
        "application/jsonl",
    }:
        # OpenAPI 3.1 cannot describe a stream's items, so this is the schema of each one's JSON.
        response["content"][media_type] = {"schema": {"type": "string", "contentSchema": _JOB}}
