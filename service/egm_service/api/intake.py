"""From a request's bytes to a stored record. Each gives that record's id."""

import contextlib
import re
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from egm_core import EgmError, ReadOptions, Result, Table, check
from egm_core.analysis import comparison
from egm_core.data.packing import pack
from egm_core.schema.validation import validated
from egm_service.api import bodies, costs, idempotency, webhooks
from egm_service.api.desk import Desk
from egm_service.api.members import Members, check_form, load_of, of_parts
from egm_worker.metadata import GivenMetadata
from egm_worker.requests import (
    NAME,
    TableRequest,
    UploadedTable,
    field_of,
    uploads_in,
)
from egm_worker.store import (
    Admission,
    Blob,
    Draft,
    FitSpec,
    NotFoundError,
    Origin,
    StoreError,
    admitting,
)
from egm_worker.store.held import no_result, references_to
from egm_worker.store.names import NameStore

_QUICK_SECONDS = 2.0
_NAME_BYTES = 600  # What a new name is charged, with some history.
_LOOKUP_BYTES = 1_000  # What it counts as to look up a record that a member names.


def submit(kind: str, admission: Admission, idempotency_key: str | None, desk: Desk) -> bytes:
    """Check and store the request on the desk. The id of its record, which a retry gets again."""
    settings = desk.stores.settings
    connection = desk.stores.connection
    document = desk.document(settings.max_body_bytes)
    admission = idempotency.keyed(admission, idempotency_key, kind, document)
    if earlier := idempotency.made_before(desk, admission):
        return earlier.encode()
    shape, drafted = _KINDS[kind]
    request = validated(shape, document)
    del document
    if request.callback_url is not None:
        webhooks.check_url(request.callback_url, settings)
    admission = admission._replace(callback=request.callback_url or "", metadata=request.metadata)
    return admitting.accept(connection, admission, drafted(desk, request)).encode()


def _table(desk: Desk, form: TableRequest) -> tuple[Table, Blob]:
    desk.spend(costs.of_building(form))
    table = form.build(desk.upload)
    if isinstance(form, UploadedTable) and form == UploadedTable(id=form.id):
        return table, desk.blob(form.id)
    return table, Blob.of(pack(table))


def _origin(desk: Desk, form: TableRequest) -> dict[str, bytes]:
    """A record's fields, which outlive the upload that they describe."""
    if not isinstance(form, UploadedTable):
        return {}
    info = desk.stores.tables.info(desk.tenant, form.id)
    roles = info.reading.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
    return {"origin": to_json(Origin.of(info)), "roles": to_json(roles)}


def _result(desk: Desk, reference: str) -> tuple[str, Blob] | None:
    """The id and the result of a fit that has succeeded, by its id or `@name`."""
    names = NameStore(desk.stores.connection)
    job_id = None
    with contextlib.suppress(NotFoundError):
        # The name may move, and its old fit be deleted, between the two reads.
        while job_id != (job_id := names.resolve(desk.tenant, reference)):
            with contextlib.suppress(StoreError):
                return job_id, Blob.of(
                    desk.whole(desk.stores.jobs.stored_result(desk.tenant, job_id))
                )
    return None


def _fit(desk: Desk, request: bodies.FitSubmission) -> Draft:
    """A checked fit as a job, with its lane and the room to reserve for it."""
    table, blob = _table(desk, request.table)
    blobs = [blob]
    earlier = None
    named = {"name": request.name.encode()} if request.name else {}
    model = request.model
    options = request.options
    if request.start_from is not None:
        if not (found := _result(desk, request.start_from)):
            raise no_result(request.start_from)
        start_id, start = found
        named["start_from"] = start_id.encode()
        blobs.append(start)
        earlier = Result.model_validate_json(start.data)
    desk.spend(costs.of_checking(table, model))
    quick = check(table, model, options, start_from=earlier) < _QUICK_SECONDS
    fields = {
        "status": b"queued",
        "attempts": b"0",
        "lane": b"quick" if quick else b"long",
        # Defaults are stored too, so that an upgrade cannot change a job that is waiting.
        "spec": FitSpec(model=model, options=options).model_dump_json().encode(),
        **named,
        **_origin(desk, request.table),
    }
    replicates = costs.replicates_of(table, options)
    # Twice the estimate, so that a long fit seldom ends to find no room.
    reserved = 2 * costs.of_fit(table, model, options) + costs.of_replicates(
        table, model, replicates
    )
    return Draft("job", fields, blobs, reserved, replicates)


def _batch(desk: Desk, request: bodies.BatchSubmission) -> Draft:
    """What a member names is held from now on. If it is not there, that member will fail."""
    check_form(request)
    if request.table:
        return _batch_of_parts(desk, request, request.table)
    members: list[Any] = request.fits
    held = {}
    shapes = {}
    tables = desk.stores.tables
    for table_id in {
        upload for member in members for upload in uploads_in(field_of(member, "table"))
    }:
        desk.spend(_LOOKUP_BYTES)
        with contextlib.suppress(NotFoundError):
            shapes[table_id] = costs.Shape.of(tables.info(desk.tenant, table_id))
            held[f"table:{table_id}"] = tables.blob(desk.tenant, table_id)
    for job_id in {
        earlier for m in members if isinstance(earlier := field_of(m, "start_from"), str)
    }:
        desk.spend(_LOOKUP_BYTES)
        if found := _result(desk, job_id):
            held[f"job:{job_id}"] = found[1]
    metadata = {}
    for index, member in enumerate(members):
        if given := field_of(member, "metadata"):
            with contextlib.suppress(EgmError):  # That member fails when its turn comes.
                metadata[index] = to_json(validated(GivenMetadata, given))
    reserved = sum(costs.of_member(member, shapes) for member in members)
    requests = list(map(to_json, members))
    draft = _several(Members(requests, metadata, held, reserved, load_of(desk, members)), b"")
    return _with_names(draft, members)


def _batch_of_parts(desk: Desk, request: bodies.BatchSubmission, table: UploadedTable) -> Draft:
    members = of_parts(desk, request)
    if request.start_from is not None:
        if not (found := _result(desk, request.start_from)):
            raise no_result(request.start_from)
        members.held[f"job:{request.start_from}"] = found[1]
    draft = _several(members, b"")
    return draft._replace(fields={**draft.fields, **_origin(desk, table)})


def _with_names(draft: Draft, members: list[Any]) -> Draft:
    """A member with a bad name fails when its turn comes."""
    names = {
        index: name.encode()
        for index, member in enumerate(members)
        if isinstance(name := field_of(member, "name"), str) and re.fullmatch(NAME, name)
    }
    reserved = draft.reserved + _NAME_BYTES * len(names)
    return draft._replace(parts={**draft.parts, "names": names}, reserved=reserved)


def _comparison(desk: Desk, request: bodies.ComparisonSubmission) -> Draft:
    desk.leave_the_api()
    table, blob = _table(desk, request.table)
    plan = comparison.plan(table, request, request.options)
    members = [
        to_json({"table": {"id": "compared"}, "model": model, "options": plan.options})
        for model in plan.fits
    ]
    reserved = sum(2 * costs.of_fit(table, model, plan.options) for model in plan.fits)
    load = len(members) * max(costs.replicates_of(table, plan.options), 1)
    compared = Members(members, {}, {"table:compared": blob}, reserved, load)
    draft = _several(compared, plan.model_dump_json().encode())
    return draft._replace(fields={**draft.fields, **_origin(desk, request.table)})


def _several(members: Members, plan: bytes) -> Draft:
    requests, metadata, held, reserved, load = members
    fields = {"plan": plan, "references": references_to(held), "load": b"%d" % load}
    parts = {"requests": dict(enumerate(requests)), "metadata": metadata}
    return Draft("batch", fields, list(held.values()), reserved, load, parts)


_KINDS: dict[str, tuple[type, Callable[[Desk, Any], Draft]]] = {
    "fit": (bodies.FitSubmission, _fit),
    "batch": (bodies.BatchSubmission, _batch),
    "comparison": (bodies.ComparisonSubmission, _comparison),
}
