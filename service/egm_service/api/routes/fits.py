"""/v1/fits"""

import contextlib
import math
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from functools import partial

import anyio
from fastapi import APIRouter, Depends, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis import RedisError

from egm_service.api import intake
from egm_service.api.access import IsOperator, Tenant
from egm_service.api.answers import Deleted, Job, JobPage
from egm_service.api.backend import Service
from egm_service.api.bodies import FitSubmission
from egm_service.api.computing import Compute
from egm_service.api.deleting import Delete
from egm_service.api.naming import FitId
from egm_service.api.parameters import (
    Cursor,
    Everything,
    IdempotencyKey,
    JobFilter,
    Limit,
    ListedTenant,
    Prefer,
    takes,
)
from egm_service.api.problems import declared
from egm_worker.store import JobRecord, JobStatus, NotFoundError

router = APIRouter(prefix="/v1/fits", tags=["fits"], responses=declared(401, 404, 422, 503))

_SOON_SECONDS = 1.0


@router.post(
    "",
    status_code=202,
    response_model=Job,
    response_description="The job is stored.",
    responses={200: {"model": Job, "description": "The job has ended."}}
    | declared(400, 413, 415, 429),
    **takes(FitSubmission),
)
async def create_fit(
    tenant: Tenant,
    service: Service,
    compute: Compute,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Check a table and a model, and queue the fit."""
    admission = service.admission(tenant)
    with service.changes.watch(admission.id, every_change=False) as ended:
        work = partial(intake.submit, "fit", admission, idempotency_key)
        job_id = (await compute.on_body(work, light=True)).taken().decode()
        if job_id == admission.id and prefer.wait:  # A small fit is then read only once.
            with anyio.move_on_after(min(prefer.seconds, _SOON_SECONDS)):
                await ended.wait()
    job = JobRecord(job_id, JobStatus.QUEUED, datetime.now(UTC))
    job = await service.wait(job_id, partial(service.jobs.get, tenant, job_id), prefer.seconds, job)
    status = 200 if prefer.wait and job.status.ended else 202
    response = service.json_response(*Job.as_json(job), status=status)
    response.headers["Location"] = f"{router.prefix}/{job_id}"
    return response


@router.get("", response_model=JobPage)
async def list_fits(
    tenant: ListedTenant,
    service: Service,
    compute: Compute,
    wanted: JobFilter,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Jobs without their results, newest first. A batch lists its own members."""

    def page() -> JobPage:
        jobs, following = service.jobs.page(tenant, wanted, cursor, limit)
        return JobPage(items=[Job.of(job) for job in jobs], next_cursor=following)

    return await compute.report(page)


@router.delete("")
async def delete_fits(delete: Delete, wanted: JobFilter, everything: Everything = False) -> Deleted:
    """Stop and remove the jobs that a list with these filters has, but for named fits."""
    return await delete("job", wanted, everything)


@router.get("/{id}", response_model=Job)
async def get_fit(id: FitId, tenant: Tenant, service: Service, prefer: Prefer) -> Response:
    """The job, with its result once it has succeeded."""
    job = await service.wait(id, partial(service.jobs.get, tenant, id), prefer.seconds)
    return service.json_response(*Job.as_json(job))


@router.post("/{id}/cancel", response_model=Job)
def cancel_fit(id: FitId, tenant: Tenant, operator: IsOperator, service: Service) -> Response:
    """Stop a job. One that has already ended stays as it is.

    An operator's key may stop anyone's, and is not given its result.
    """
    owner = (operator and service.jobs.tenant_of(id)) or tenant
    job = service.jobs.cancel(owner, id)
    return service.json_response(
        *Job.as_json(job if owner == tenant else job._replace(result=None))
    )


@router.delete("/{id}", status_code=204, responses=declared(409))
def delete_fit(id: FitId, tenant: Tenant, operator: IsOperator, service: Service) -> None:
    """Stop a job and remove it with its result. Repeating this is harmless.

    A fit that a name points at is refused. An operator's key may remove anyone's.
    """
    service.jobs.delete((operator and service.jobs.tenant_of(id)) or tenant, id)


def _exists(id: FitId, tenant: Tenant, service: Service) -> None:
    """A dependency, because a 404 cannot be sent once the stream has begun."""
    service.jobs.get(tenant, id, with_result=False)


@router.get("/{id}/events", response_class=EventSourceResponse, dependencies=[Depends(_exists)])
async def follow_fit(id: FitId, tenant: Tenant, service: Service) -> AsyncIterator[ServerSentEvent]:
    """The job now and after each change, until it ends.

    An event is named for the job's status, and its data is the job without its result.
    """
    read = partial(service.jobs.get, tenant, id, with_result=False)
    previous = None
    # The stream just ends; a client that connects again learns why.
    with contextlib.suppress(NotFoundError, RedisError):
        async with contextlib.aclosing(
            service.follow(id, read, math.inf, every_change=True)
        ) as jobs:
            async for job in jobs:
                if job != previous:
                    yield ServerSentEvent(event=job.status, data=Job.of(job))
                previous = job
