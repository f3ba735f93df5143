"""/v1/fits"""

import contextlib
import math
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis import RedisError

from egm_service.api.answers import Job, JobPage
from egm_service.api.backend import Service
from egm_service.api.parameters import Cursor, Limit, Wait
from egm_service.api.problems import declared
from egm_service.api.requests import FitRequest
from egm_worker.store import NotFoundError

router = APIRouter(prefix="/v1/fits", tags=["fits"], responses=declared(422, 503))

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Repeating a request with its key returns the first one's job.",
    ),
]


@router.post(
    "",
    status_code=202,
    response_description="The job is stored, and has not ended yet.",
    responses={200: {"model": Job, "description": "The job has ended."}} | declared(400, 413, 415),
)
async def create_fit(
    request: FitRequest,
    response: Response,
    service: Service,
    wait: Wait,
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Check a table and a model, and queue the fit."""
    job = await run_in_threadpool(service.submit, request, idempotency_key)
    if wait or job.status.ended:
        job = await service.wait(job.id, wait, job)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    if job.status.ended:
        response.status_code = 200
    return Job.of(job)


@router.get("")
def list_fits(service: Service, cursor: Cursor = None, limit: Limit = 50) -> JobPage:
    """Jobs without their results, newest first."""
    jobs, following = service.jobs.page(cursor, limit)
    return JobPage(items=[Job.of(job) for job in jobs], next_cursor=following)


@router.get("/{id}", responses=declared(404))
async def get_fit(id: str, service: Service, wait: Wait) -> Job:
    """The job, with its result once it has succeeded."""
    return Job.of(await service.wait(id, wait))


@router.post("/{id}/cancel", responses=declared(404))
def cancel_fit(id: str, service: Service) -> Job:
    """Stop a job. One that has already ended stays as it is."""
    return Job.of(service.jobs.cancel(id))


@router.delete("/{id}", status_code=204)
def delete_fit(id: str, service: Service) -> None:
    """Stop a job and remove it with its result. Repeating this is harmless."""
    service.jobs.delete(id)


def _exists(id: str, service: Service) -> None:
    """A dependency, because a 404 cannot be sent once the stream has begun."""
    service.jobs.get(id, with_result=False)


@router.get(
    "/{id}/events",
    response_class=EventSourceResponse,
    dependencies=[Depends(_exists)],
    responses=declared(404),
)
async def follow_fit(id: str, service: Service) -> AsyncIterator[ServerSentEvent]:
    """The job now and after each change, until it ends.

    An event is named for the job's status, and its data is the job without its result.
    """
    previous = None
    # The stream just ends; a client that connects again learns why.
    with contextlib.suppress(NotFoundError, RedisError):
        async with contextlib.aclosing(service.follow(id, math.inf, with_result=False)) as jobs:
            async for job in jobs:
                if job != previous:
                    yield ServerSentEvent(event=job.status, data=Job.of(job))
                previous = job
