"""From a request's bytes to a stored record."""

import json
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from egm_core import Result, Table, check, read_table
from egm_core.analysis import comparison
from egm_core.data.packing import pack
from egm_core.data.reading.formats.unpacking import gunzipped
from egm_core.schema.validation import validated
from egm_service.api import bodies, webhooks
from egm_service.api.settings import ApiSettings
from egm_worker.requests import TableRequest, UploadedTable, references
from egm_worker.store import (
    Admission,
    BatchStore,
    Blob,
    Connection,
    FitSpec,
    JobStore,
    NotFoundError,
    TableStore,
)
from egm_worker.store.held import no_result, no_upload
from egm_worker.store.packing import unpack
from egm_worker.store.records import digest

_QUICK_SECONDS = 2.0


class Submission(NamedTuple):
    kind: Literal["fit", "batch", "comparison", "table"]
    tenant: str
    idempotency_key: str | None
    query: dict[str, Any]


class Intake:
    def __init__(self, connection: Connection, settings: ApiSettings) -> None:
        self._connection, self._settings = connection, settings
        self._jobs, self._tables = JobStore(connection), TableStore(connection)
        self._batches = BatchStore(connection)

    def accept(self, submission: Submission, body: bytes) -> str:
        settings, kind = self._settings, submission.kind
        most = settings.max_queued_jobs if kind == "fit" else settings.max_queued_members
        admission = Admission(submission.tenant, most, settings.max_store_bytes)
        if kind == "table":
            upload = bodies.Upload(**submission.query)
            table, reading = read_table(body, upload, most_bytes=settings.max_body_bytes)
            return self._tables.add(admission, table, upload.filename, reading)
        document = bodies.parse(gunzipped(body, settings.max_body_bytes))
        if key := submission.idempotency_key:
            admission = admission._replace(
                idempotency=digest(json.dumps([submission.tenant, key]).encode()),
                fingerprint=digest(json.dumps([kind, document], sort_keys=True).encode()),
            )
            # Before any check: a retry must find its job even if the upload has been deleted.
            if earlier := self._jobs.replay(admission):
                return earlier
        shape, store = {
            "fit": (bodies.FitSubmission, self._fit),
            "batch": (bodies.BatchSubmission, self._batch),
            "comparison": (bodies.ComparisonSubmission, self._comparison),
        }[kind]
        request = validated(shape, document)
        if request.callback_url is not None:
            webhooks.check_url(request.callback_url, settings)
        return store(admission._replace(callback=request.callback_url or ""), request)

    def upload(self, tenant: str, table_id: str) -> Table:
        try:
            return unpack(self._connection.blob(self._tables.blob(tenant, table_id).digest))
        except NotFoundError:
            raise no_upload(table_id) from None

    def _table(self, tenant: str, form: TableRequest) -> tuple[Table, Blob]:
        table = form.build(lambda table_id: self.upload(tenant, table_id))
        if isinstance(form, UploadedTable) and form == UploadedTable(id=form.id):
            return table, self._tables.blob(tenant, form.id)
        return table, Blob.of(pack(table))

    def _result(self, tenant: str, job_id: str) -> bytes | None:
        try:
            return self._jobs.get(tenant, job_id).result
        except NotFoundError:
            return None

    def _fit(self, admission: Admission, request: Any) -> str:
        table, blob = self._table(admission.tenant, request.table)
        start = None
        if request.start_from is not None and not (
            start := self._result(admission.tenant, request.start_from)
        ):
            raise no_result(request.start_from)
        earlier = Result.model_validate_json(start) if start else None
        quick = check(table, request.model, request.options, start_from=earlier) < _QUICK_SECONDS
        spec = FitSpec(model=request.model, options=request.options)
        return self._jobs.accept(
            admission, "quick" if quick else "long", spec, blob, Blob.of(start) if start else None
        )

    def _batch(self, admission: Admission, request: Any) -> str:
        """What a member names is held from now on. If it is not there, that member will fail."""
        named = [references(member) for member in request.fits]
        held = {}
        for table_id in {table_id for uploads, _ in named for table_id in uploads}:
            try:
                held[f"table:{table_id}"] = self._tables.blob(admission.tenant, table_id)
            except NotFoundError:
                continue
        for job_id in {job_id for _, earlier in named for job_id in earlier}:
            if result := self._result(admission.tenant, job_id):
                held[f"job:{job_id}"] = Blob.of(result)
        return self._batches.accept(admission, list(map(to_json, request.fits)), held)

    def _comparison(self, admission: Admission, request: Any) -> str:
        table, blob = self._table(admission.tenant, request.table)
        plan = comparison.plan(table, request, request.options)
        members = [
            to_json({"table": {"id": "compared"}, "model": model, "options": plan.options})
            for model in plan.fits
        ]
        return self._batches.accept(
            admission, members, {"table:compared": blob}, plan.model_dump_json()
        )
