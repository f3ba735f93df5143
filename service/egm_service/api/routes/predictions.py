"""Predictions. A small one is computed at once, and a large one is a job for the workers."""

import contextlib
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json
from redis import RedisError
from starlette.requests import ClientDisconnect

from egm_core import Table
from egm_core.fitted.prediction.predict import Prediction
from egm_core.schema.validation import validated
from egm_service.api import costs
from egm_service.api.access import Tenant
from egm_service.api.answers import Deleted, Job, PredictionJob
from egm_service.api.backend import Backend, Service
from egm_service.api.bodies import MOST_SMALL_BYTES
from egm_service.api.computing import Compute, while_connected
from egm_service.api.deleting import Delete
from egm_service.api.desk import Desk
from egm_service.api.parameters import Everything, JobFilter, Prefer, takes
from egm_service.api.problems import RefusedError, declared, problem_of
from egm_worker.predicting import PredictRequest
from egm_worker.requests import uploads_in
from egm_worker.store import Admission, Draft, JobRecord, NotFoundError, admitting
from egm_worker.store.held import references_to

router = APIRouter(prefix="/v1", tags=["results"], responses=declared(401, 404, 422, 503))

# Placing takes about a second at either of these.
_MOST_LINES = 2_000  # New lines.
_MOST_CELLS = 150_000  # New lines times the fit's other side.
_MOST_UPLOADED_BYTES = 1_000_000
_WANTED_SECONDS = 30  # If the API dies, the job goes after this long.
_LOOK_EVERY_SECONDS = 5


@router.post(
    "/fits/{id}/predict",
    response_model=Prediction,
    responses={202: {"model": PredictionJob, "description": "With `Prefer: respond-async`."}}
    | declared(400, 409, 413, 415, 429),
    **takes(PredictRequest),
)
async def predict_from_fit(
    id: str, request: Request, tenant: Tenant, service: Service, compute: Compute, prefer: Prefer
) -> Response:
    """Place new rows or columns, classify new cases, or give the value of any cell.

    With `Prefer: respond-async` the answer is a job to fetch later, unless it ends within `wait`.
    """
    admission = service.admission(tenant)
    work = partial(_answer_or_queue, id, admission, prefer.respond_async)
    try:
        answer = await compute.on_body(work, MOST_SMALL_BYTES)
    except ClientDisconnect:
        await _drop(service, tenant, admission.id)  # It may just have been queued.
        raise
    if answer.size:
        return answer.response("application/json")
    if prefer.respond_async:
        read = partial(service.predictions.get, tenant, admission.id)
        job = await service.wait(admission.id, read, prefer.seconds)
        if not (prefer.wait and job.status.ended):
            response = service.json_response(*Job.as_json(job), status=202)
            response.headers["Location"] = f"/v1/predictions/{job.id}"
            return response
    try:
        async with while_connected(request):
            job = await _ended(service, tenant, admission.id)
        if job.failure:
            raise RefusedError.of(problem_of(job.failure))
        if not job.result:
            raise RefusedError("canceled", "This prediction was canceled with all its key's work.")
        await run_in_threadpool(answer.write_all, service.pieces(job.result))
        return answer.response("application/json")
    finally:
        await _drop(service, tenant, admission.id)


async def _drop(service: Backend, tenant: str, job_id: str) -> None:
    with contextlib.suppress(RedisError):  # It then expires.
        await run_in_threadpool(service.predictions.delete, tenant, job_id)


async def _ended(service: Backend, tenant: str, job_id: str) -> JobRecord:
    read = partial(service.predictions.get, tenant, job_id)
    while not (job := await service.wait(job_id, read, _LOOK_EVERY_SECONDS)).status.ended:
        if job.status == "queued" and not (await service.watch.health()).nodes:
            raise RefusedError("no_workers", "This prediction needs a worker, and none is running.")
        await run_in_threadpool(service.predictions.still_wanted, job_id, _WANTED_SECONDS)
    return job


def _answer_or_queue(job_id: str, admission: Admission, later: bool, desk: Desk) -> bytes:
    """Nothing, if it has been left to the workers."""
    connection = desk.stores.connection
    desk.stores.jobs.stored_result(desk.tenant, job_id)  # Refuse a fit that is not there first.
    document = desk.document(MOST_SMALL_BYTES)
    request: PredictRequest = validated(PredictRequest, document)
    named = [upload for side in ("rows", "columns") for upload in uploads_in(document.get(side))]
    held = {}
    lines = 0
    uploaded = 0
    quick = False
    for table_id in named:
        with contextlib.suppress(NotFoundError):  # Building the table names the place at fault.
            held[f"table:{table_id}"] = blob = desk.stores.tables.blob(desk.tenant, table_id)
            lines += max(desk.stores.tables.info(desk.tenant, table_id).shape)
            uploaded += connection.blob_size(blob.digest)
    if uploaded <= _MOST_UPLOADED_BYTES:
        rows, columns = request.new_lines(desk.upload)
        new = _length(rows, 0), _length(columns, 1)
        if not later and sum(new) <= _MOST_LINES:
            fit = desk.restored(job_id)
            sides = fit.result.columns, fit.result.rows
            if sum(n * len(side.labels) for n, side in zip(new, sides, strict=True)) <= _MOST_CELLS:
                return to_json(request.answer(fit, rows, columns))
        lines = sum(new)
        quick = later and lines <= _MOST_LINES  # It is queued only because its client asked.
    fields = {
        "status": b"queued",
        "attempts": b"0",
        "lane": b"quick" if quick else b"long",
        "fit": job_id.encode(),
        "spec": desk.body.removeprefix(b"\xef\xbb\xbf"),
        "references": references_to(held),
    }
    reserved = costs.of_prediction(lines + len(request.cells or ()))
    wanted_for = 0 if later else _WANTED_SECONDS
    draft = Draft("prediction", fields, list(held.values()), reserved, wanted_for=wanted_for)
    admitting.accept(connection, admission, draft)
    return b""


def _length(table: Table | None, side: int) -> int:
    return table.shape[side] if table else 0


@router.delete("/predictions")
async def delete_predictions(
    delete: Delete, wanted: JobFilter, everything: Everything = False
) -> Deleted:
    """Stop and remove the predictions that pass these filters, and so free their bytes."""
    return await delete("prediction", wanted, everything)


@router.get("/predictions/{id}", response_model=PredictionJob)
async def get_prediction(id: str, tenant: Tenant, service: Service, prefer: Prefer) -> Response:
    """The job, with the prediction once it has succeeded. It is kept for a day after it ends."""
    job = await service.wait(id, partial(service.predictions.get, tenant, id), prefer.seconds)
    return service.json_response(*Job.as_json(job))


@router.delete("/predictions/{id}", status_code=204)
def delete_prediction(id: str, tenant: Tenant, service: Service) -> None:
    """Stop a prediction and remove it."""
    service.predictions.delete(tenant, id)
