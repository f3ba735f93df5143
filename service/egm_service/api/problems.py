"""Every error as an RFC 9457 problem. Status codes are chosen here and nowhere else."""

import json
import logging
from typing import Any, Self

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from pydantic import Field
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from egm_core import EgmError
from egm_core.data.reading.schema import ColumnPreview, Doubt
from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.validation import explain
from egm_service.api import disks
from egm_worker.committing import refused_by_redis
from egm_worker.server import cause_of, will_pass
from egm_worker.store import Failure, StoreError

MEDIA_TYPE = "application/problem+json"

_STATUSES = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "forbidden_host": 403,
    "forbidden_origin": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "no_result": 409,
    "batch_member": 409,
    "canceled": 409,
    "named_fit": 409,
    "name_moved": 412,
    "body_too_large": 413,
    "unsupported_media_type": 415,
    "invalid_request": 422,
    "invalid_table": 422,
    "invalid_model": 422,
    "invalid_callback": 422,
    "table_too_large": 422,
    "unreadable_file": 422,
    "idempotency_conflict": 422,
    "over_limit": 422,
    "queue_full": 429,
    "quota_exceeded": 429,
    "store_full": 503,
    "disk_full": 503,
    "store_unavailable": 503,
    "no_workers": 503,
}
# Python's own names for some of them vary with its version.
_NAMES = {
    400: "Bad Request",
    401: "Unauthorized",
    403: "Forbidden",
    404: "Not Found",
    409: "Conflict",
    412: "Precondition Failed",
    413: "Content Too Large",
    415: "Unsupported Media Type",
    422: "Unprocessable Content",
    429: "Too Many Requests",
    500: "Internal Server Error",
    503: "Service Unavailable",
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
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

    model_config = absent_from_older("preview", "doubts")

    type: str
    """urn:egm:problem: followed by the code."""
    code: str
    """The kind of problem, for a program to branch on."""
    title: str
    status: int
    detail: str
    """The place, the cause and a remedy, for a person."""
    errors: list[Fault]
    preview: list[ColumnPreview] = Field([], exclude_if=lambda columns: not columns)
    """Of a refused file whose columns could be told: they, with the roles found so far."""
    doubts: list[Doubt] = Field([], exclude_if=lambda doubts: not doubts)
    """Of a refused file: each reason, with its columns and the options that settle it."""


class RefusedError(Exception):
    def __init__(self, code: str, message: str, faults: list[Fault] | None = None) -> None:
        super().__init__(message)
        self.problem = problem(code, message, faults)

    @classmethod
    def of(cls, found: Problem) -> Self:
        (error := cls(found.code, found.detail)).problem = found
        return error


def problem(code: str, detail: str, faults: list[Fault] | None = None) -> Problem:
    return Problem(
        type=f"urn:egm:problem:{code}",
        code=code,
        title=code.replace("_", " ").capitalize(),
        status=_STATUSES.get(code, 500),
        detail=detail,
        errors=faults or [],
    )


def problem_of(failure: Failure) -> Problem:
    faults = [Fault(pointer=pointer, detail=detail) for pointer, detail in failure.faults]
    return problem(failure.code, failure.message, faults)


def declared(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The problems that a route can answer with, for the OpenAPI document."""
    return {s: {"model": Problem, "description": _NAMES[s]} for s in statuses}


def install(app: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        if (response := response_for(error)).status_code == 405 and (methods := _allowed(request)):
            response.headers["Allow"] = ", ".join(sorted(methods))
        return response

    # Any other error is answered by the outermost middleware.
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, respond)


def _allowed(request: Request) -> set[str]:
    """The router would name only the methods of the first route with this path."""
    methods = {
        method
        for route in iter_route_contexts(request.app.routes)
        if route.methods and route.path_regex.match(request.scope["path"])
        for method in route.methods
    }
    return methods | {"HEAD"} if "GET" in methods else methods


def response_for(error: Exception) -> Response:
    found = problem_for(error)
    headers = _HEADERS.get(found.status, {}) | dict(getattr(error, "headers", None) or {})
    return Response(json.dumps(found.model_dump()), found.status, headers, MEDIA_TYPE)


def problem_for(error: Exception) -> Problem:
    match error:
        case EgmError():
            return problem_of(Failure.of(error)).model_copy(
                update={"preview": error.preview, "doubts": error.doubts}
            )
        case StoreError():
            return problem(error.code, str(error))
        case RefusedError():
            return error.problem
        case RequestValidationError():
            faults = [
                Fault(parameter=str(entry["loc"][1]), detail=explain(entry, None)[1])
                for entry in error.errors()[:20]
            ]
            return problem(
                "invalid_request", " ".join(f"{f.parameter}: {f.detail}" for f in faults), faults
            )
        case HTTPException(status_code=405):
            return problem("method_not_allowed", "This path does not take this method.")
        case HTTPException():
            return problem("not_found", "There is nothing at this path. /docs lists the API.")
        case ClientDisconnect():
            return problem("malformed_request", "The client hung up, or its body was cut short.")
        case MemoryError():
            return problem("body_too_large", "The server ran out of memory on this request.")
        case OSError() if error.errno in disks.FULL:
            log.warning("disk_full")
            message = (
                "The disk for temporary files (TMPDIR) is full. The operator has to free some."
            )
            return problem("disk_full", message)
        case RedisError():
            log.warning("redis_unavailable", extra={"error": cause_of(error)})
            if will_pass(error):
                return problem("store_unavailable", "Redis is away or takes no writes. Try again.")
            return problem_of(refused_by_redis(error))
    log.error("request_error", exc_info=error)
    return problem("internal_error", "The service met an unexpected error. Its log has the cause.")
