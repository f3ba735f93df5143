"""Predictions. A small one is computed at once, and a large one is a job for the workers."""

import contextlib
import re
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from redis import RedisError
from starlette.requests import ClientDisconnect

from egm_core.fitted.prediction.predict import Prediction
from egm_service.api import answering
from egm_service.api.access import IsOperator, Tenant
from egm_service.api.answering import WANTED_SECONDS, Order, Receipt
from egm_service.api.answers import Deleted, Job, PredictionJob
from egm_service.api.backend import Backend, Service
from egm_service.api.bodies import MOST_SMALL_BYTES
from egm_service.api.computing import Compute, Computer, while_connected
from egm_service.api.deleting import Delete
from egm_service.api.parameters import Everything, IdempotencyKey, JobFilter, Prefer
from egm_service.api.problems import RefusedError, declared, problem_of
from egm_service.api.spools import Spool
from egm_worker.predicting import FileQuery, PredictRequest
from egm_worker.store import JobRecord

router = APIRouter(prefix="/v1", tags=["results"], responses=declared(401, 404, 422, 503))

NOTES_HEADER = "Note-Codes"

_LIGHT_BYTES = 100_000  # A row with the labels of some thousands of columns.
_LOOK_EVERY_SECONDS = 5
_JSON = "application/json"
_CSV = "text/csv"
_AS_CSV: dict[str, Any] = {"content": {_CSV: {"schema": {"type": "string"}}}}
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_QUALITY = re.compile(r";\s*q\s*=\s*([01](?:\.[0-9]{0,3})?)")
_NO_QUERY = FileQuery()


def _query_parameters() -> list[dict[str, Any]]:
    """The route reads them itself. FastAPI would take a millisecond over them in every call."""
    fields = FileQuery.model_json_schema()["properties"]
    for field in fields.values():  # A generated client would send it, also beside JSON.
        field.pop("default", None)
    return [
        {"name": name, "in": "query", "description": field.get("description", ""), "schema": field}
        for name, field in fields.items()
        if name not in ("family", "by")
    ]


def _query_of(request: Request) -> FileQuery:
    if not request.scope["query_string"]:
        return _NO_QUERY
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    try:
        return FileQuery.model_validate(
            {name: values[0] if len(values) == 1 else values for name, values in given.items()}
        )
    except ValidationError as error:
        faults = [fault | {"loc": ("query", *fault["loc"])} for fault in error.errors()]
        raise RequestValidationError(faults) from None


@router.post(
    "/fits/{id}/predict",
    response_model=Prediction,
    responses={
        200: _AS_CSV,
        202: {"model": PredictionJob, "description": "With `Prefer: respond-async`."},
        **declared(400, 409, 413, 415, 429, 500),
    },
    openapi_extra={
        "x-body": PredictRequest.__name__,
        "x-other-bodies": _FILE,
        "parameters": _query_parameters(),
    },
)
async def predict_from_fit(
    id: Annotated[str, Path(description="A fit's id, or `@` and a name.")],
    request: Request,
    tenant: Tenant,
    prefer: Prefer,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Place new rows or columns, classify new cases, or give the value of any cell.

    The body is JSON, or a file of new rows or of fixtures. A file is read with the fit's own
    roles, unless the query gives others. With `Accept: text/csv` the answer is a table.

    With `Prefer: respond-async` the answer is a job to fetch later, unless it ends within `wait`.
    """
    # FastAPI's dependencies for these and for the name would add a fifth to a small call's cost.
    service: Backend = request.app.state.backend.answering()
    compute = Computer(request, tenant)
    order = Order(
        reference=id,
        query=_query_of(request),
        is_file=_has_file(request),
        as_csv=_wants_csv(request),
        later=prefer.respond_async,
        idempotency_key=idempotency_key,
        admission=service.admission(tenant),
    )
    is_kept = order.later and bool(idempotency_key)  # A retry must find it.
    work = partial(answering.answer_or_queue, order)
    try:
        async with compute.body(None if order.is_file else MOST_SMALL_BYTES) as body:
            # Any file may crash a parser.
            light_bytes = 0 if order.is_file or order.later else _LIGHT_BYTES
            receipt, answer = Receipt.and_answer(await compute.run_on(work, body, light_bytes))
    except ClientDisconnect:
        if not is_kept:
            await _drop(service, tenant, order.admission.id)  # It may just have been queued.
        raise
    if receipt.fit_id != id:
        request.state.named = tenant, id, receipt.fit_id
    if not (job_id := receipt.job_id):
        return _response(receipt, answer, as_csv=order.as_csv)
    if order.later:
        read = partial(service.predictions.get, tenant, job_id)
        job = await service.wait(job_id, read, prefer.seconds)
        if not (prefer.wait and job.status.ended):
            response = _job_response(service, job, receipt.fit_id, status=202)
            response.headers["Location"] = f"/v1/predictions/{job.id}"
            return response
    try:
        async with while_connected(request):
            job = await _ended(service, tenant, job_id)
        return await _outcome(service, compute, job, as_csv=order.as_csv)
    finally:
        if not is_kept:
            await _drop(service, tenant, job_id)


def _has_file(request: Request) -> bool:
    """As its body, and not JSON."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type.startswith("multipart/"):
        raise RefusedError(
            "unsupported_media_type",
            "Send JSON, or the file itself as the body, as 'curl --data-binary @new.csv' does.",
        )
    if not media_type.endswith(("/json", "+json")):
        return True
    if request.scope["query_string"] and (roles := request.query_params.keys() - {"strict"}):
        raise RefusedError(
            "invalid_request",
            f"`{min(roles)}` is for a file, and the body is JSON. Leave it out, or send the file "
            "with another content type.",
        )
    return False


def _wants_csv(request: Request) -> bool:
    """Whether `Accept` puts it before JSON."""
    qualities = {}
    for entry in request.headers.get("accept", "").lower().split(",")[:20]:
        quality = _QUALITY.search(entry)
        qualities[entry.partition(";")[0].strip()] = float(quality[1]) if quality else 1.0
    return qualities.get(_CSV, 0) > qualities.get(_JSON, 0)


def _response(receipt: Receipt, answer: Spool, *, as_csv: bool) -> Response:
    """A table has no room for notes, so a header has their codes."""
    headers = {NOTES_HEADER: receipt.note_codes} if receipt.note_codes else None
    return answer.response(_CSV if as_csv else _JSON, headers)


async def _outcome(
    service: Backend, compute: Computer, job: JobRecord, *, as_csv: bool
) -> Response:
    """Of a job that has ended."""
    if job.failure:
        raise RefusedError.of(problem_of(job.failure))
    if not job.result:
        raise RefusedError("canceled", "This prediction was canceled with all its key's work.")
    if as_csv:
        table = await compute(answering.job_as_csv, job.id)
        return _response(*await run_in_threadpool(Receipt.and_answer, table), as_csv=True)
    answer = Spool()
    await run_in_threadpool(answer.write_all, service.pieces(job.result))
    return answer.response(_JSON)


def _job_response(service: Backend, job: JobRecord, fit_id: str, status: int = 200) -> Response:
    fields, *result = Job.as_json(job)
    with_fit = f'{{"fit":"{fit_id}",'.encode() + fields.removeprefix(b"{")
    return service.json_response(with_fit, *result, status=status)


async def _drop(service: Backend, tenant: str, job_id: str) -> None:
    with contextlib.suppress(RedisError):  # It then expires.
        await run_in_threadpool(service.predictions.delete, tenant, job_id)


async def _ended(service: Backend, tenant: str, job_id: str) -> JobRecord:
    read = partial(service.predictions.get, tenant, job_id)
    while not (job := await service.wait(job_id, read, _LOOK_EVERY_SECONDS)).status.ended:
        if job.status == "queued" and not (await service.watch.health()).nodes:
            raise RefusedError("no_workers", "This prediction needs a worker, and none is running.")
        await run_in_threadpool(service.predictions.still_wanted, job_id, WANTED_SECONDS)
    return job


@router.delete("/predictions")
async def delete_predictions(
    delete: Delete, wanted: JobFilter, everything: Everything = False
) -> Deleted:
    """Stop and remove the predictions that pass these filters, and so free their bytes."""
    return await delete("prediction", wanted, everything)


@router.get("/predictions/{id}", response_model=PredictionJob, responses={200: _AS_CSV})
async def get_prediction(
    id: str, request: Request, tenant: Tenant, service: Service, compute: Compute, prefer: Prefer
) -> Response:
    """The job, with the prediction once it has succeeded. It is kept for a day after it ends.

    With `Accept: text/csv`, a prediction that has succeeded comes alone, as a table.
    """
    job = await service.wait(id, partial(service.predictions.get, tenant, id), prefer.seconds)
    if job.result and _wants_csv(request):
        return await _outcome(service, compute, job, as_csv=True)
    fit_id = await run_in_threadpool(answering.fit_of, service.connection, tenant, id)
    return _job_response(service, job, fit_id)


@router.delete("/predictions/{id}", status_code=204)
def delete_prediction(id: str, tenant: Tenant, operator: IsOperator, service: Service) -> None:
    """Stop a prediction and remove it. An operator's key may remove anyone's."""
    service.predictions.delete((operator and service.predictions.tenant_of(id)) or tenant, id)
