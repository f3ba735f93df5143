"""/v1/batches and /v1/comparisons. A comparison is a batch with a summary."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from egm_core import Result, Summary
from egm_core.analysis.comparison import Plan, summarise
from egm_service.api.access import Tenant
from egm_service.api.answers import Batch, BatchPage, Comparison, Job
from egm_service.api.backend import Backend, Service
from egm_service.api.bodies import BatchSubmission, ComparisonSubmission
from egm_service.api.intake import Submission
from egm_service.api.parameters import Cursor, IdempotencyKey, JsonBody, Limit, Wait, takes
from egm_service.api.problems import declared
from egm_worker.store import BatchRecord, NotFoundError

router = APIRouter(prefix="/v1", tags=["batches"], responses=declared(401, 404, 409, 422, 503))

_LINES = "application/jsonl"


def _creation(answer: type[Batch]) -> dict[str, Any]:
    ended: dict[int | str, dict[str, Any]] = {
        200: {"model": answer, "description": "It has ended."}
    }
    return {
        "status_code": 202,
        "response_description": "It is stored.",
        "responses": ended | declared(400, 413, 415, 429),
    }


async def _waited(service: Backend, tenant: str, batch_id: str, wait: float) -> BatchRecord:
    return await service.wait(batch_id, partial(service.batches.get, tenant, batch_id), wait)


async def _created(
    service: Backend, submission: Submission, body: bytes, wait: float, response: Response
) -> BatchRecord:
    batch = await _waited(service, submission.tenant, await service.submit(submission, body), wait)
    response.headers["Location"] = f"/v1/{'comparisons' if batch.plan else 'batches'}/{batch.id}"
    response.status_code = 200 if wait and batch.status.ended else 202
    return batch


@router.post("/batches", **_creation(Batch), openapi_extra=takes(BatchSubmission))
async def create_batch(
    body: JsonBody,
    response: Response,
    tenant: Tenant,
    service: Service,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Batch:
    """Queue up to 100,000 fits, to be spread over all the workers."""
    return Batch.of(
        await _created(
            service, Submission("batch", tenant, idempotency_key, {}), body, wait, response
        )
    )


@router.get("/batches")
def list_batches(
    tenant: Tenant, service: Service, cursor: Cursor = None, limit: Limit = 50
) -> BatchPage:
    """Batches and comparisons, newest first."""
    batches, following = service.batches.page(tenant, cursor, limit)
    return BatchPage(
        items=[Batch.of(batch, with_fits=False) for batch in batches], next_cursor=following
    )


@router.get("/batches/{id}")
async def get_batch(id: str, tenant: Tenant, service: Service, wait: Wait) -> Batch:
    """How many members have each status, and their ids."""
    return Batch.of(await _waited(service, tenant, id, wait))


@router.get(
    "/batches/{id}/results",
    response_class=StreamingResponse,
    responses={200: {"description": "One job on each line.", "content": {_LINES: {}}}},
)
async def stream_batch(id: str, tenant: Tenant, service: Service, wait: Wait) -> StreamingResponse:
    """Every member as it stands, with its result, as JSON Lines in the request's order."""
    batch = await _waited(service, tenant, id, wait)

    def lines() -> Iterator[bytes]:
        for members in service.batches.members(tenant, batch):
            yield b"".join(Job.as_json(member) + b"\n" for member in members)

    return StreamingResponse(lines(), media_type=_LINES)


@router.post("/batches/{id}/cancel")
def cancel_batch(id: str, tenant: Tenant, service: Service) -> Batch:
    """Stop a batch or a comparison. The members that have ended keep their results."""
    return Batch.of(service.batches.cancel(tenant, id))


@router.delete("/batches/{id}", status_code=204)
def delete_batch(id: str, tenant: Tenant, service: Service) -> None:
    """Stop a batch or a comparison, and remove it with its members."""
    service.batches.delete(tenant, id)


def _summary(service: Backend, tenant: str, batch: BatchRecord) -> Summary | None:
    if batch.plan is None:
        raise NotFoundError("comparison", batch.id)
    if not batch.status.ended:
        return None
    outcomes = [
        Result.model_validate_json(job.result)
        if job.result
        else job.failure.message
        if job.failure
        else "It was canceled."
        for members in service.batches.members(tenant, batch)
        for job in members
    ]
    return summarise(Plan.model_validate_json(batch.plan), outcomes)


async def _comparison(service: Backend, tenant: str, batch: BatchRecord) -> Comparison:
    comparison = Comparison.of(batch)
    comparison.summary = await service.compute(partial(_summary, service, tenant, batch))
    return comparison


@router.post("/comparisons", **_creation(Comparison), openapi_extra=takes(ComparisonSubmission))
async def create_comparison(
    body: JsonBody,
    response: Response,
    tenant: Tenant,
    service: Service,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Comparison:
    """Fit several models to one table, and recommend one."""
    batch = await _created(
        service, Submission("comparison", tenant, idempotency_key, {}), body, wait, response
    )
    return await _comparison(service, tenant, batch)


@router.get("/comparisons/{id}")
async def get_comparison(id: str, tenant: Tenant, service: Service, wait: Wait) -> Comparison:
    """The batch, with its summary once it has ended."""
    return await _comparison(service, tenant, await _waited(service, tenant, id, wait))
