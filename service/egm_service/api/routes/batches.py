"""/v1/batches and /v1/comparisons. A comparison is a batch with a summary."""

from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from egm_core import Result, Summary
from egm_core.analysis.comparison import Plan, summarise
from egm_service.api import intake
from egm_service.api.access import IsOperator, Tenant
from egm_service.api.answers import Batch, BatchPage, Comparison, Deleted, Job
from egm_service.api.backend import Backend, Service
from egm_service.api.bodies import MOST_MEMBERS, BatchSubmission, ComparisonSubmission
from egm_service.api.computing import Compute, Computer
from egm_service.api.deleting import Delete
from egm_service.api.desk import Desk
from egm_service.api.parameters import (
    Cursor,
    Everything,
    IdempotencyKey,
    JobFilter,
    Limit,
    ListedTenant,
    Prefer,
    Preferences,
    Statuses,
    takes,
)
from egm_service.api.problems import declared
from egm_worker.store import BatchRecord, JobStatus, NotFoundError

router = APIRouter(prefix="/v1", tags=["batches"], responses=declared(401, 404, 409, 422, 503))

_LINES = "application/jsonl"
_BLOCK_BYTES = 250_000
_NEXT = {
    "Next-Cursor": {"description": "If more follow this page.", "schema": {"type": "string"}},
    "Link": {"description": 'The next page, as rel="next".', "schema": {"type": "string"}},
}


def _creation(answer: type[Batch]) -> dict[str, Any]:
    ended: dict[int | str, dict[str, Any]] = {
        200: {"model": answer, "description": "It has ended."}
    }
    return {
        "status_code": 202,
        "response_model": answer,
        "response_description": "It is stored.",
        "responses": ended | declared(400, 413, 415, 429),
    }


async def waited(service: Backend, tenant: str, batch_id: str, prefer: Preferences) -> BatchRecord:
    read = partial(service.batches.get, tenant, batch_id)
    return await service.wait(batch_id, read, prefer.seconds)


def _as_created(response: Response, batch: BatchRecord, prefer: Preferences) -> Response:
    response.headers["Location"] = f"/v1/{'comparisons' if batch.plan else 'batches'}/{batch.id}"
    response.status_code = 200 if prefer.wait and batch.status.ended else 202
    return response


@router.post("/batches", **_creation(Batch), **takes(BatchSubmission))
async def create_batch(
    tenant: Tenant,
    service: Service,
    compute: Compute,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Queue up to 100,000 fits for all the workers: those listed, or one for each part."""
    work = partial(intake.submit, "batch", service.admission(tenant), idempotency_key)
    batch_id = (await compute.on_body(work, light=True)).taken().decode()
    batch = await waited(service, tenant, batch_id, prefer)
    return _as_created(await compute.report(partial(Batch.of, batch)), batch, prefer)


@router.get("/batches", response_model=BatchPage)
async def list_batches(
    tenant: ListedTenant,
    service: Service,
    compute: Compute,
    wanted: JobFilter,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Batches and comparisons, newest first."""

    def page() -> BatchPage:
        batches, following = service.batches.page(tenant, wanted, cursor, limit)
        items = [Batch.of(batch, with_fits=False) for batch in batches]
        return BatchPage(items=items, next_cursor=following)

    return await compute.report(page)


@router.delete("/batches")
async def delete_batches(
    delete: Delete, wanted: JobFilter, everything: Everything = False
) -> Deleted:
    """Stop and remove the batches and comparisons that a list with these filters has."""
    return await delete("batch", wanted, everything)


@router.get("/batches/{id}", response_model=Batch)
async def get_batch(
    id: str, tenant: Tenant, service: Service, compute: Compute, prefer: Prefer
) -> Response:
    """How many members have each status, and their ids."""
    return await compute.report(partial(Batch.of, await waited(service, tenant, id, prefer)))


@router.get(
    "/batches/{id}/results",
    response_class=StreamingResponse,
    responses={
        200: {"description": "One job on each line.", "content": {_LINES: {}}, "headers": _NEXT}
    },
)
async def stream_batch(
    id: str,
    request: Request,
    tenant: Tenant,
    service: Service,
    compute: Compute,
    prefer: Prefer,
    status: Statuses = [],  # noqa: B006
    cursor: Annotated[
        str | None, Query(pattern="^[0-9]{1,7}$", description="The last page's `Next-Cursor`.")
    ] = None,
    limit: Annotated[
        int, Query(ge=1, le=MOST_MEMBERS, description="All, by default.")
    ] = MOST_MEMBERS,
) -> StreamingResponse:
    """The members as they stand, with their results, as JSON Lines in the request's order."""
    batch = await waited(service, tenant, id, prefer)
    rest = range(int(cursor or 0), batch.size)
    chosen: Sequence[int] = rest
    if status:
        select = partial(service.batches.select, tenant, id, rest, status, limit + 1)
        chosen = await compute.in_thread(select)
    headers = {}
    if len(chosen) > limit:
        following = request.url.include_query_params(cursor=chosen[limit])
        link = f'<{following.path}?{following.query}>; rel="next"'
        headers = {"Next-Cursor": str(chosen[limit]), "Link": link}
    blocks = _blocks(service, tenant, id, chosen[:limit], status)

    async def sent() -> AsyncIterator[bytes]:
        while block := await compute.in_thread(partial(next, blocks, b"")):
            yield block

    return StreamingResponse(sent(), headers=headers, media_type=_LINES)


def _blocks(
    service: Backend, tenant: str, batch_id: str, chosen: Sequence[int], status: list[JobStatus]
) -> Iterator[bytes]:
    block = bytearray()
    for members in service.batches.members(tenant, batch_id, chosen):
        for member in members:
            if status and member.status not in status:  # It has moved on since it was chosen.
                continue
            for piece in service.pieces(*Job.as_json(member), b"\n"):
                block += piece
                if len(block) >= _BLOCK_BYTES:
                    yield bytes(block)
                    block.clear()
    yield bytes(block)


@router.post("/batches/{id}/cancel", response_model=Batch)
async def cancel_batch(
    id: str, tenant: Tenant, operator: IsOperator, service: Service, compute: Compute
) -> Response:
    """Stop a batch or a comparison. The members that have ended keep their results.

    An operator's key may stop anyone's.
    """

    def canceled() -> Batch:
        owner = (operator and service.connection.tenant_of("batch", id)) or tenant
        return Batch.of(service.batches.cancel(owner, id))

    return await compute.report(canceled)


@router.delete("/batches/{id}", status_code=204)
def delete_batch(id: str, tenant: Tenant, operator: IsOperator, service: Service) -> None:
    """Stop a batch or a comparison, and remove it with its members.

    An operator's key may remove anyone's.
    """
    owner = (operator and service.connection.tenant_of("batch", id)) or tenant
    service.batches.delete(owner, id)


def summary_of(desk: Desk, batch: BatchRecord) -> Summary | None:
    """Once the comparison has ended."""
    if batch.plan is None:
        raise NotFoundError("comparison", batch.id)
    if not batch.status.ended:
        return None
    outcomes = [
        Result.model_validate_json(desk.whole(job.result))
        if job.result
        else job.failure.message
        if job.failure
        else "It was canceled."
        for members in desk.stores.batches.members(desk.tenant, batch.id, range(batch.size))
        for job in members
    ]
    return summarise(Plan.model_validate_json(desk.whole(batch.plan)), outcomes)


def _comparison_json(batch: BatchRecord, desk: Desk) -> bytes:
    comparison = Comparison.of(batch)
    comparison.summary = summary_of(desk, batch)
    return to_json(comparison)


async def _comparison(compute: Computer, batch: BatchRecord) -> Response:
    answer = await compute.run(partial(_comparison_json, batch), light=True)
    return answer.response("application/json")


@router.post("/comparisons", **_creation(Comparison), **takes(ComparisonSubmission))
async def create_comparison(
    tenant: Tenant,
    service: Service,
    compute: Compute,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Fit several models to one table, and recommend one."""
    work = partial(intake.submit, "comparison", service.admission(tenant), idempotency_key)
    batch_id = (await compute.on_body(work, light=True)).taken().decode()
    batch = await waited(service, tenant, batch_id, prefer)
    return _as_created(await _comparison(compute, batch), batch, prefer)


@router.get("/comparisons/{id}", response_model=Comparison, responses=declared(413))
async def get_comparison(
    id: str, tenant: Tenant, service: Service, compute: Compute, prefer: Prefer
) -> Response:
    """The batch, with its summary once it has ended."""
    return await _comparison(compute, await waited(service, tenant, id, prefer))
