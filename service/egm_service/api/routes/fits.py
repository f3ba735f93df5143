"""/v1/fits"""

import contextlib
import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial

from fastapi import APIRouter, Depends, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis import RedisError

from egm_service.api.access import Tenant
from egm_service.api.answers import Job, JobPage
from egm_service.api.backend import Service
from egm_service.api.bodies import FitSubmission
from egm_service.api.intake import Submission
from egm_service.api.parameters import Cursor, IdempotencyKey, JsonBody, Limit, Wait, takes
from egm_service.api.problems import declared
from egm_worker.store import JobRecord, JobStatus, NotFoundError

router = APIRouter(prefix="/v1/fits", tags=["fits"], responses=declared(401, 404, 422, 503))


def _answer(job: JobRecord, status: int = 200) -> Response:
    return Response(Job.as_json(job), status, media_type="application/json")


@router.post(
    "",
    status_code=202,
    response_model=Job,
    response_description="The job is stored.",
    responses={200: {"model": Job, "description": "The job has ended."}}
    | declared(400, 413, 415, 429),
    openapi_extra=takes(FitSubmission),
)
async def create_fit(
    body: JsonBody,
    tenant: Tenant,
    service: Service,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Check a table and a model, and queue the fit."""
    job_id = await service.submit(Submission("fit", tenant, idempotency_key, {}), body)
    job = JobRecord(job_id, JobStatus.QUEUED, datetime.now(UTC))
    job = await service.wait(job_id, partial(service.jobs.get, tenant, job_id), wait, job)
    response = _answer(job, 200 if wait and job.status.ended else 202)
    response.headers["Location"] = f"{router.prefix}/{job_id}"
    return response


@router.get("")
def list_fits(
    tenant: Tenant, service: Service, cursor: Cursor = None, limit: Limit = 50
) -> JobPage:
    """Jobs without their results, newest first. A batch lists its own members."""
    jobs, following = service.jobs.page(tenant, cursor, limit)
    return JobPage(items=[Job.of(job) for job in jobs], next_cursor=following)


@router.get("/{id}", response_model=Job)
async def get_fit(id: str, tenant: Tenant, service: Service, wait: Wait) -> Response:
    """The job, with its result once it has succeeded."""
    return _answer(await service.wait(id, partial(service.jobs.get, tenant, id), wait))


@router.post("/{id}/cancel", response_model=Job)
def cancel_fit(id: str, tenant: Tenant, service: Service) -> Response:
    """Stop a job. One that has already ended stays as it is."""
    return _answer(service.jobs.cancel(tenant, id))


@router.delete("/{id}", status_code=204, responses=declared(409))
def delete_fit(id: str, tenant: Tenant, service: Service) -> None:
    """Stop a job and remove it with its result. Repeating this is harmless."""
    service.jobs.delete(tenant, id)


def _exists(id: str, tenant: Tenant, service: Service) -> None:
    """A dependency, because a 404 cannot be sent once the stream has begun."""
    service.jobs.get(tenant, id, with_result=False)


@router.get("/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_exists)])
async def follow_fit(id: str, tenant: Tenant, service: Service) -> AsyncIterator[ServerSentEvent]:
    """The job now and after each change, until it ends.

    An event is named for the job's status, and its data is the job without its result.
    """
    read, previous = partial(service.jobs.get, tenant, id, with_result=False), None
    # The stream just ends; a client that connects again learns why.
    with contextlib.suppress(NotFoundError, RedisError):
        async with contextlib.aclosing(
            service.follow(id, read, math.inf, every_change=True)
        ) as jobs:
            async for job in jobs:
                if job != previous:
                    yield ServerSentEvent(event=job.status, data=Job.of(job))
                previous = job
