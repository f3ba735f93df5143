"""A prediction's work at the desk: it is answered there if it is small, and otherwise queued."""

import contextlib
from functools import partial
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from egm_core.fitted.prediction.predict import Prediction
from egm_core.output.predictions import columns_as_csv, prediction_columns
from egm_core.schema.validation import validated
from egm_service.api import costs, idempotency
from egm_service.api.bodies import MOST_SMALL_BYTES
from egm_service.api.desk import Desk
from egm_service.api.problems import RefusedError
from egm_service.api.spools import Spool
from egm_worker.predicting import FileQuery, PredictRequest, Question, QueuedFile
from egm_worker.ready import ReadyFit
from egm_worker.requests import field_of, uploads_in
from egm_worker.store import (
    Admission,
    Blob,
    Connection,
    Draft,
    NotFoundError,
    StoreError,
    admitting,
)
from egm_worker.store.held import references_to
from egm_worker.store.names import NameStore

WANTED_SECONDS = 30  # If the API dies, the job goes after this long.


class _Size(NamedTuple):
    lines: int  # New rows and columns.
    work: int  # As a scorer counts it.

    def holds(self, question: Question, fit: ReadyFit) -> bool:
        return question.n_lines <= self.lines and question.work(fit.scorer) <= self.work


_LIGHT = _Size(lines=20, work=50_000)  # Hundredths of a second, for the API's own process.
_SMALL = _Size(lines=2_000, work=1_000_000)  # A second at most, for a helper.
_MOST_UPLOADED_BYTES = 1_000_000


class Order(NamedTuple):
    """A request, but for its body."""

    reference: str  # The fit's id or name, as it was sent.
    query: FileQuery
    is_file: bool
    as_csv: bool
    later: bool
    idempotency_key: str | None
    admission: Admission
    fit_id: str = ""  # Once the name has been read.


class Receipt(NamedTuple):
    """The first line of what the work gives. The answer follows, unless it was queued."""

    fit_id: str
    job_id: str = ""
    note_codes: str = ""

    def before(self, answer: bytes = b"") -> bytes:
        return f"{self.fit_id}/{self.job_id}/{self.note_codes}\n".encode() + answer

    @classmethod
    def and_answer(cls, given: Spool) -> tuple[Self, Spool]:
        with given:
            pieces = given.pieces()
            line, _, beginning = next(pieces).partition(b"\n")
            (answer := Spool(beginning)).write_all(pieces)
        return cls(*line.decode().split("/")), answer


def answer_or_queue(order: Order, desk: Desk) -> bytes:
    if order.later:
        body = desk.body if order.is_file else desk.document(MOST_SMALL_BYTES)
        described = "prediction", order.reference, order.query.model_dump(), body
        admission = idempotency.keyed(order.admission, order.idempotency_key, *described)
        if earlier := idempotency.made_before(desk, admission):
            return Receipt(fit_of(desk.stores.connection, desk.tenant, earlier), earlier).before()
        order = order._replace(admission=admission)
    resolved = partial(NameStore(desk.stores.connection).resolve, desk.tenant, order.reference)
    fit_id = resolved()
    while True:
        try:
            return (_of_file if order.is_file else _of_request)(order._replace(fit_id=fit_id), desk)
        except StoreError as error:
            # The name may have moved meanwhile, and its old fit been deleted.
            if error.code != "not_found" or fit_id == (fit_id := resolved()):
                raise


def fit_of(connection: Connection, tenant: str, job_id: str) -> str:
    """The id of the fit that gives a queued prediction."""
    fit_id: bytes = connection.fields("prediction", tenant, job_id, "fit")["fit"]
    return fit_id.decode()


def _of_request(order: Order, desk: Desk) -> bytes:
    if order.later:  # The worker will make it ready.
        desk.stores.jobs.stored_result(desk.tenant, order.fit_id)
    fit = None if order.later else desk.ready(order.fit_id)
    document = desk.document(MOST_SMALL_BYTES)
    if order.query.strict and isinstance(document, dict):
        document["strict"] = True
    request: PredictRequest = validated(PredictRequest, document)
    held, n_uploaded_lines, uploaded_bytes = _uploads(desk, document)
    n_lines = n_uploaded_lines
    is_quick = False
    if uploaded_bytes <= _MOST_UPLOADED_BYTES:
        desk.spend(sum(map(costs.of_building, filter(None, (request.rows, request.columns)))))
        question = request.question(desk.upload)
        if fit and (request.columns or not _LIGHT.holds(question, fit)):
            desk.leave_the_api()
        if fit and _SMALL.holds(question, fit):
            return _answered(order, question, fit, desk)
        n_lines = question.n_lines
        is_quick = order.later and n_lines <= _SMALL.lines
    n_answers = n_lines + len(request.cells or ())
    return _queued(order, {"spec": to_json(document)}, held, n_answers, desk, is_quick=is_quick)


def _uploads(desk: Desk, document: object) -> tuple[dict[str, Blob], int, int]:
    """Those that a request names, with about how many lines they have, and their bytes."""
    stores = desk.stores
    held = {}
    n_lines = 0
    size = 0
    sides = (field_of(document, side) for side in ("rows", "columns"))
    for table_id in (upload for side in sides for upload in uploads_in(side)):
        desk.leave_the_api()
        with contextlib.suppress(NotFoundError):  # Building the table names the place at fault.
            held[f"table:{table_id}"] = blob = stores.tables.blob(desk.tenant, table_id)
            n_lines += max(stores.tables.info(desk.tenant, table_id).shape)
            size += stores.connection.blob_size(blob.digest)
    return held, n_lines, size


def _of_file(order: Order, desk: Desk) -> bytes:
    fit = desk.ready(order.fit_id)
    _refuse_a_request(desk.body)
    question = order.query.question(desk.body, fit, desk.stores.settings.max_body_bytes)
    is_small = _SMALL.holds(question, fit)
    if is_small and not order.later:
        return _answered(order, question, fit, desk)
    queued, data = QueuedFile.of(question, order.query, desk.body)
    fields = {"file": to_json(queued)}
    held = {QueuedFile.HELD: Blob.of(data)}
    return _queued(order, fields, held, question.n_answers, desk, is_quick=is_small)


def _refuse_a_request(body: bytes) -> None:
    """One that was sent without its content type would be taken for a file of one line."""
    if len(body) > MOST_SMALL_BYTES or not body[:100].lstrip().startswith(b"{"):
        return
    with contextlib.suppress(ValueError):
        if from_json(body).keys() <= PredictRequest.model_fields.keys():
            raise RefusedError(
                "unsupported_media_type",
                "Send a request as JSON, with the header 'Content-Type: application/json'.",
            )


def _answered(order: Order, question: Question, fit: ReadyFit, desk: Desk) -> bytes:
    prediction = desk.using(fit, question.answer)
    if order.as_csv:
        return _as_csv(prediction, question.cells)
    return Receipt(fit.id).before(to_json(prediction))


def _queued(
    order: Order,
    asked: dict[str, bytes],
    held: dict[str, Blob],
    n_answers: int,
    desk: Desk,
    *,
    is_quick: bool,
) -> bytes:
    """`asked` has the job's field that says what is to be predicted."""
    fields = asked | {
        "status": b"queued",
        "attempts": b"0",
        "lane": b"quick" if is_quick else b"long",
        "fit": order.fit_id.encode(),
        "references": references_to(held),
    }
    reserved = costs.of_prediction(n_answers)
    wanted_for = 0 if order.later else WANTED_SECONDS
    draft = Draft("prediction", fields, list(held.values()), reserved, wanted_for=wanted_for)
    job_id = admitting.accept(desk.stores.connection, order.admission, draft)
    return Receipt(order.fit_id, job_id).before()


def job_as_csv(desk: Desk, job_id: str) -> bytes:
    """Of a prediction that a worker has made."""
    stored = desk.stores.connection.fields("prediction", desk.tenant, job_id, "result", "spec")
    prediction = Prediction.model_validate_json(desk.whole(stored["result"]))
    cells = None
    if stored["spec"] and prediction.cells is not None:
        cells = validated(PredictRequest, from_json(desk.whole(stored["spec"]))).cells
    return _as_csv(prediction, cells or [])


def _as_csv(prediction: Prediction, cells: list[list[str]]) -> bytes:
    codes = ", ".join(dict.fromkeys(note.code for note in prediction.notes))
    table = columns_as_csv(prediction_columns(prediction, cells))
    return Receipt(prediction.fit or "", note_codes=codes).before(table)
