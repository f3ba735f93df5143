"""The headers and query parameters that several routes take."""

import re
import time
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, Header, Query, Request, params
from fastapi.dependencies.utils import get_flat_params
from pydantic import BaseModel, BeforeValidator, Field
from pydantic_core import PydanticCustomError

from egm_service.api import access
from egm_service.api.access import IsOperator, Tenant, acting_for
from egm_service.api.problems import Fault, RefusedError
from egm_worker import metadata as tags
from egm_worker.requests import Id
from egm_worker.store import Filter, JobStatus

MOST_WAIT_SECONDS = 55  # Proxies commonly give up after 60.

_LONGEST_PREFER = 1_000  # Unclosed quotes take time in proportion to the square.
_LISTED = re.compile(r'(?:[^,"]|"(?:[^"\\]|\\.)*")+')  # A comma in quotes separates nothing.
_PREFERENCE = re.compile(r'\s*([^\s=;]*)\s*(?:=\s*"?([^\s";]*))?')


class Preferences(NamedTuple):
    wait: float
    respond_async: bool
    since: float

    @property
    def seconds(self) -> float:
        """That are left to wait, counted from when the request came."""
        return min(self.wait, MOST_WAIT_SECONDS) - (time.monotonic() - self.since)


async def _preferences(
    request: Request,
    prefer: Annotated[
        str | None,
        Header(
            description="`wait=N` holds the answer until the job ends, for at most N seconds "
            f"(and at most {MOST_WAIT_SECONDS}).",
            examples=["wait=30"],
        ),
    ] = None,
) -> Preferences:
    # RFC 7240: the first of a name counts, and one that is not understood is ignored.
    given: dict[str, str] = {}
    lines = ",".join(request.headers.getlist("prefer"))[:_LONGEST_PREFER]
    for match in filter(None, map(_PREFERENCE.match, _LISTED.findall(lines))):
        given.setdefault(match[1].lower(), match[2] or "")
    wait = re.match(r"[0-9]+(\.[0-9]+)?", given.get("wait", ""))
    return Preferences(float(wait[0]) if wait else 0, "respond-async" in given, time.monotonic())


Prefer = Annotated[Preferences, Depends(_preferences)]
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
Statuses = Annotated[list[JobStatus], Query(description="Only those with one of these.")]


def _dated(text: str) -> str:
    """Pydantic reads 20270115 as seconds since 1970, and every record was created after that."""
    if not re.match("[0-9]{4}-", text):
        raise PydanticCustomError("moment", "Give a moment such as 2027-01-15 or 2027-01-15T08:00Z")
    return text


_Moment = Annotated[
    Annotated[datetime, BeforeValidator(_dated)] | None, Query(description="UTC, unless it says.")
]


async def _table_filter(
    created_after: _Moment = None,
    created_before: _Moment = None,
    metadata: Annotated[
        list[Annotated[str, Field(pattern=f"^{tags.NAME}(:|$)", max_length=tags.LONGEST_PAIR)]],
        Query(max_length=tags.MOST_NAMES, description="NAME:VALUE, or NAME. All must be there."),
    ] = [],  # noqa: B006
    id: Annotated[list[Id], Query(max_length=200, description="Only these.")] = [],  # noqa: B006
) -> Filter:
    return Filter((), id, created_after, created_before, metadata)


TableFilter = Annotated[Filter, Depends(_table_filter)]


async def _job_filter(wanted: TableFilter, status: Statuses = []) -> Filter:  # noqa: B006
    return wanted._replace(statuses=status)


JobFilter = Annotated[Filter, Depends(_job_filter)]
Everything = Annotated[bool, Query(alias="all", description="Needed if there is no filter.")]


async def _listed_tenant(
    tenant: Tenant,
    is_operator: IsOperator,
    key: Annotated[
        str | None,
        Query(pattern=f"^{access.NAME}$", description="For an operator: another key's name."),
    ] = None,
) -> str:
    return acting_for(key, tenant, is_operator)


ListedTenant = Annotated[str, Depends(_listed_tenant)]


async def refuse_unknown(request: Request) -> None:
    """A misspelt filter must not pass for no filter."""
    if not (request.scope["query_string"] and request.scope["path"].startswith("/v1/")):
        return
    known = _query_names(request.scope["route"])
    if unknown := [name[:100] for name in request.query_params if name not in known][:20]:
        detail = "There is no such parameter. "
        detail += f"This path takes {', '.join(known)}." if known else "This path takes none."
        faults = [Fault(parameter=name, detail=detail) for name in unknown]
        raise RefusedError("invalid_request", f"{', '.join(map(repr, unknown))}: {detail}", faults)


def _query_names(route: Any) -> list[str]:
    elsewhere = (params.Path, params.Header)
    fields = get_flat_params(route.dependant)
    declared = [field.alias for field in fields if not isinstance(field.field_info, elsewhere)]
    read_by_hand = (route.openapi_extra or {}).get("parameters", ())
    return declared + [parameter["name"] for parameter in read_by_hand]


async def _check_json(request: Request, _: Tenant) -> None:
    if "json" not in request.headers.get("content-type", "").partition(";")[0].lower():
        raise RefusedError(
            "unsupported_media_type",
            "Send the body as JSON, with the header 'Content-Type: application/json'. "
            "A file goes to POST /v1/tables.",
        )


def takes(shape: type[BaseModel]) -> dict[str, Any]:
    """For a route with a JSON body. It is not parsed here, where it could hold up all others."""
    return {"openapi_extra": {"x-body": shape.__name__}, "dependencies": [Depends(_check_json)]}
