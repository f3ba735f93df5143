"""The headers and query parameters that several routes take."""

import re
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request
from pydantic import BaseModel

from egm_service.api.access import Tenant
from egm_service.api.problems import RefusedError

MOST_WAIT_SECONDS = 60
_MOST_SMALL_BYTES = 10_000_000


async def _wait_seconds(
    prefer: Annotated[
        str | None,
        Header(
            description="`wait=N` holds the answer until the job ends, for at most N seconds "
            f"(and at most {MOST_WAIT_SECONDS}).",
            examples=["wait=30"],
        ),
    ] = None,
) -> float:
    # RFC 7240 has a server ignore the preferences that it does not understand.
    wait = re.search(
        r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', prefer or "", re.IGNORECASE
    )
    return min(float(wait[1]), MOST_WAIT_SECONDS) if wait else 0


Wait = Annotated[float, Depends(_wait_seconds)]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,15}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=1_000, description="The most items on a page.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Repeating a request with its key returns what the first one made.",
    ),
]


def _check_json(request: Request) -> None:
    if "json" not in request.headers.get("content-type", "").partition(";")[0].lower():
        raise RefusedError(
            "unsupported_media_type",
            "Send the body as JSON, with the header 'Content-Type: application/json'. "
            "A file goes to POST /v1/tables.",
        )


async def _json_body(request: Request, _: Tenant) -> bytes:
    """It is not parsed here, since that could hold up every other request."""
    _check_json(request)
    return await request.body()


async def _small_json_body(request: Request, _: Tenant) -> bytes:
    """For a body that the API's own process parses."""
    _check_json(request)
    body, parts = bytearray(), request.stream()
    while max(len(body), int(request.headers.get("content-length", 0))) <= _MOST_SMALL_BYTES:
        if not (part := await anext(parts, b"")):
            return bytes(body)
        body += part
    raise RefusedError(
        "body_too_large",
        f"The body is past this path's limit of {_MOST_SMALL_BYTES:,} bytes. Send less at a time.",
    )


JsonBody = Annotated[bytes, Depends(_json_body)]
SmallJsonBody = Annotated[bytes, Depends(_small_json_body)]


def takes(shape: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`, which tells spec.py what its JsonBody holds."""
    return {"x-body": shape.__name__}
