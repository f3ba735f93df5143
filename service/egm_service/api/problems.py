"""Every error as an RFC 9457 problem. Status codes are chosen here and nowhere else."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException

from egm_core import EgmError
from egm_core.errors import Place
from egm_core.result import Report
from egm_core.validation import explain
from egm_worker.store import StoreError

MEDIA_TYPE = "application/problem+json"
_MOST_FAULTS = 20

_STATUSES = {
    "malformed_request": 400,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "body_too_large": 413,
    "unsupported_media_type": 415,
    "invalid_request": 422,
    "invalid_table": 422,
    "invalid_model": 422,
    "table_too_large": 422,
    "unreadable_file": 422,
    "idempotency_conflict": 422,
    "store_unavailable": 503,
    "no_workers": 503,
}

log = logging.getLogger("egm.api")


class Fault(Report):
    """One thing wrong with a request."""

    pointer: str | None = None
    """A JSON Pointer into the request's body."""
    parameter: str | None = None
    """The name of a query parameter or a header."""
    detail: str


class Problem(Report):
    """An RFC 9457 problem."""

    type: str
    """urn:egm:problem: followed by the code."""
    code: str
    """The kind of problem, for a program to branch on."""
    title: str
    status: int
    detail: str
    """The place, the cause and a remedy, for a person."""
    errors: list[Fault]


class RefusedError(HTTPException):
    """An HTTPException, because FastAPI turns any other that is raised mid-body into a 400."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(_STATUSES[code], message)
        self.code = code


def problem(code: str, detail: str, faults: list[Fault] | None = None) -> Problem:
    return Problem(
        type=f"urn:egm:problem:{code}",
        code=code,
        title=code.replace("_", " ").capitalize(),
        status=_STATUSES.get(code, 500),
        detail=detail,
        errors=faults or [],
    )


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The problems that a route can answer with, for the OpenAPI document."""
    return {s: {"model": Problem, "description": HTTPStatus(s).name.title()} for s in statuses}


def install(app: FastAPI) -> None:
    kinds = EgmError, StoreError, RedisError, HTTPException, RequestValidationError, Exception
    for kind in kinds:
        app.add_exception_handler(kind, respond)


async def respond(request: Request, error: Exception) -> Response:
    found = _problem_for(request, error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if found.status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers["Retry-After"] = "2"
    # json.dumps escapes the lone surrogates that a quoted field name may hold.
    return Response(json.dumps(found.model_dump()), found.status, headers, MEDIA_TYPE)


def _problem_for(request: Request, error: Exception) -> Problem:
    match error:
        case EgmError():
            faults = [Fault(pointer=_pointer(error.place), detail=str(error))]
            return problem(error.code, str(error), faults if error.place else [])
        case StoreError():
            return problem(error.code, str(error))
        case RefusedError():
            return problem(error.code, error.detail)
        case RequestValidationError():
            return _invalid(request, error)
        case HTTPException(status_code=404):
            return problem("not_found", "There is nothing at this path. /docs lists the API.")
        case HTTPException(status_code=405):
            return problem("method_not_allowed", f"This path does not take {request.method}.")
        case HTTPException():
            return problem("malformed_request", "The body is not UTF-8 JSON, or nests too deeply.")
        case RedisError():
            log.warning("redis_unavailable error=%s", type(error).__name__)
            return problem("store_unavailable", "Redis is not answering, or is full. Try again.")
    return problem("internal_error", "The service met an unexpected error. Its log has the cause.")


def _invalid(request: Request, error: RequestValidationError) -> Problem:
    if isinstance(error.body, bytes):
        return problem(
            "unsupported_media_type",
            "Send the body as JSON, with the header 'Content-Type: application/json'. "
            "A file goes to POST /v1/tables.",
        )
    if isinstance(cause := error.__cause__, json.JSONDecodeError):
        where = f"line {cause.lineno}, column {cause.colno}"
        return problem("malformed_request", f"The body is not JSON: {cause.msg} at {where}.")
    faults = [_fault(entry, error.body) for entry in error.errors()[:_MOST_FAULTS]]
    detail = " ".join(f"{f.pointer or f.parameter or 'The body'}: {f.detail}" for f in faults)
    return problem("invalid_request", detail, faults)


def _fault(entry: Mapping[str, Any], body: Any) -> Fault:
    source, *path = entry["loc"]
    place, detail = explain({**entry, "loc": path}, body if source == "body" else None)
    if source == "body":
        return Fault(pointer=_pointer(place), detail=detail)
    return Fault(parameter=str(path[0]) if path else None, detail=detail)


def _pointer(place: Place) -> str:
    return "".join("/" + str(step)[:100].replace("~", "~0").replace("/", "~1") for step in place)
