"""/v1/names"""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Response
from fastapi.concurrency import run_in_threadpool

from egm_core.schema.base import Report
from egm_core.schema.validation import validated
from egm_service.api.access import Tenant
from egm_service.api.answers import Deleted
from egm_service.api.backend import Service
from egm_service.api.bodies import NameRequest
from egm_service.api.computing import Compute
from egm_service.api.desk import Desk
from egm_service.api.parameters import IdempotencyKey, Limit, ListedTenant, takes
from egm_service.api.problems import RefusedError, declared
from egm_worker.requests import NAME
from egm_worker.store import Limits
from egm_worker.store.names import Expected, Name, NameStore
from egm_worker.store.records import digest, new_id

router = APIRouter(prefix="/v1/names", tags=["names"], responses=declared(401, 404, 422, 503))

_MOST_BODY_BYTES = 10_000
_LONGEST_TAGS = 2_000
_WITH_ETAG: dict[int | str, dict[str, object]] = {
    200: {"headers": {"ETag": {"description": "For If-Match.", "schema": {"type": "string"}}}}
}

PathName = Annotated[
    str,
    Path(pattern=f"^{NAME}$", description="Up to 100 letters, digits and marks of `_.-`, no `@`."),
]


class NamePage(Report):
    """Names, in the order of their bytes."""

    items: list[Name]
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


def _tags(header: str | None) -> list[str] | None:
    """A proxy that compresses an answer makes its tag weak, so that counts as the same."""
    if header is None:
        return None
    return [tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")]


async def _if_match(
    if_match: Annotated[
        str | None,
        Header(
            max_length=_LONGEST_TAGS,
            description="The name's `etag`, so that it changes only if it has not moved since. "
            "Or the id of the fit that it must point at, or `*` if it must exist.",
        ),
    ] = None,
) -> list[str] | None:
    return _tags(if_match)


IfMatch = Annotated[list[str] | None, Depends(_if_match)]


def _answer(name: Name) -> Response:
    return Response(name.model_dump_json(), 200, {"ETag": name.etag}, "application/json")


@router.put(
    "/{name}",
    response_model=Name,
    responses=_WITH_ETAG | declared(400, 409, 412, 413, 415, 429),
    **takes(NameRequest),
)
async def set_name(
    name: PathName,
    tenant: Tenant,
    service: Service,
    compute: Compute,
    match: IfMatch,
    if_none_match: Annotated[
        str | None, Header(max_length=_LONGEST_TAGS, description="`*` if the name must be new.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Point a name at a fit that has succeeded. `@name` then stands for it in every route."""
    expected = Expected(match, _tags(if_none_match))
    limits = service.keys.limits[tenant]
    work = partial(_point, name, expected, limits, idempotency_key or new_id())
    pointed = await compute.on_body(work, _MOST_BODY_BYTES, light=True)
    return _answer(Name.model_validate_json(pointed.taken()))


def _point(name: str, expected: Expected, limits: Limits, key: str, desk: Desk) -> bytes:
    request: NameRequest = validated(NameRequest, desk.document(_MOST_BODY_BYTES))
    token = digest(f"{key} {request.fit}".encode())[:32]
    names = NameStore(desk.stores.connection)
    pointed = names.point(desk.tenant, name, request.fit, expected, limits, token)
    return pointed.model_dump_json().encode()


@router.get("", response_model=NamePage)
async def list_names(
    tenant: ListedTenant,
    service: Service,
    compute: Compute,
    cursor: Annotated[
        str | None, Query(pattern=f"^{NAME}$", description="The last page's `next_cursor`.")
    ] = None,
    limit: Limit = 50,
) -> Response:
    """Names, each with its fit and its history."""

    def page() -> NamePage:
        names, following = service.names.page(tenant, cursor, limit)
        return NamePage(items=names, next_cursor=following)

    return await compute.report(page)


@router.delete("")
async def delete_names(
    tenant: ListedTenant,
    service: Service,
    compute: Compute,
    everything: Annotated[bool, Query(alias="all", description="It must be true.")] = False,
) -> Deleted:
    """Remove every name. Their fits stay."""
    if not everything:
        raise RefusedError("invalid_request", "Give all=true to delete every name.")
    return Deleted(deleted=await compute.in_thread(partial(service.names.delete_all, tenant)))


@router.get("/{name}", response_model=Name, responses=_WITH_ETAG)
async def get_name(name: PathName, tenant: ListedTenant, service: Service) -> Response:
    """The fit that a name points at, and the earlier ones."""
    return _answer(await run_in_threadpool(service.names.get, tenant, name))


@router.delete("/{name}", status_code=204, responses=declared(412))
def delete_name(name: PathName, tenant: ListedTenant, service: Service, match: IfMatch) -> None:
    """Remove a name. Its fit stays. Repeating this is harmless."""
    service.names.delete(tenant, name, match=match)
