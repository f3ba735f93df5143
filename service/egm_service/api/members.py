"""A batch's members at submission: one for each part of an upload, and what they count as."""

import contextlib
import math
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from pydantic_core import to_json

from egm_core import EgmError, InvalidTableError, Options, Table
from egm_core.data.reading.lines.kept import unpack_lines
from egm_core.data.reading.lines.parts import Parts
from egm_core.schema.errors import InvalidRequestError
from egm_core.schema.validation import validated
from egm_service.api import bodies, costs
from egm_service.api.desk import Desk
from egm_worker.requests import FitRequest, field_of
from egm_worker.store import Blob, NotFoundError
from egm_worker.store.held import no_upload
from egm_worker.store.parts import PartsRequest, blobs_for, member_for

_MEASURED_PARTS = 24  # Their mean size stands for all. A result that needs more asks when it ends.
_EXPANSION = 20  # About how many times their stored size the lines take to work on.


class Members(NamedTuple):
    requests: list[bytes]
    metadata: dict[int, bytes]
    held: dict[str, Blob]
    reserved: int  # Bytes for their results.
    load: int  # What they count as against the limit on waiting members and replicates.


def check_form(request: bodies.BatchSubmission) -> None:
    """A batch has `fits`, or else `table` and what goes with that."""
    if bool(request.fits) == bool(request.table):
        message = "Give either `fits`, or a `table` that was uploaded with `by`."
        raise InvalidRequestError([(("fits",), message)])
    given = sorted(request.model_fields_set & {"model", "options"})
    given += [name for name in ("align", "start_from") if getattr(request, name)]
    if request.fits and given:
        message = "It goes with `table`. Each of `fits` has its own, so leave it out here."
        raise InvalidRequestError([((name,), message) for name in given])


def of_parts(desk: Desk, request: bodies.BatchSubmission) -> Members:
    """One for each part of the request's table."""
    assert request.table
    lines = _lines_of(desk, request.table.id)
    connection = desk.stores.connection
    desk.leave_the_api()
    desk.spend(_EXPANSION * connection.blob_size(lines.digest))
    parts = Parts.of(unpack_lines(connection.blob(lines.digest)))
    model = request.model
    options = request.options
    each = PartsRequest(
        table=request.table,
        model=model,
        options=options,
        start_from=request.start_from,
        align=request.align,
    )
    tables = _some_tables(parts)
    parts_for_a_table = len(parts) / max(len(tables), 1)
    reserved = sum(costs.of_fit(table, model, options) for table in tables) * parts_for_a_table
    load = sum(costs.replicates_of(table, options) for table in tables) * parts_for_a_table
    metadata = (
        to_json(dict(zip(parts.values, values, strict=True)))
        for values in zip(*parts.values.values(), strict=True)
    )
    return Members(
        list(map(member_for, range(len(parts)))),
        dict(enumerate(metadata)),
        blobs_for(lines, each),
        max(math.ceil(reserved), len(parts) * costs.of_member(None, {})),
        max(round(load), len(parts)),
    )


def _lines_of(desk: Desk, table_id: str) -> Blob:
    tables = desk.stores.tables
    try:
        if tables.info(desk.tenant, table_id).parts and (
            lines := tables.lines(desk.tenant, table_id)
        ):
            return lines
    except NotFoundError:
        raise no_upload(table_id) from None
    raise InvalidTableError(
        f"The table {table_id!r} has no parts. Upload it with `by`, or fit it whole with "
        "POST /v1/fits.",
        ("table", "id"),
    )


def _some_tables(parts: Parts) -> list[Table]:
    tables = []
    for part in range(0, len(parts), math.ceil(len(parts) / _MEASURED_PARTS)):
        with contextlib.suppress(EgmError):  # It fails when its turn comes.
            tables.append(parts.table(part))
    return tables


def load_of(desk: Desk, requests: Iterable[Any]) -> int:
    """Of members that have not been checked. One that resamples counts as its replicates."""
    upload = cache(desk.upload)
    load = 0
    for request in requests:
        replicates = 0
        options = field_of(request, "options")
        method = field_of(options, "standard_errors")
        with contextlib.suppress(EgmError):  # It fails when its turn comes.
            if method == "bootstrap":
                replicates = validated(Options, options).replicates
            elif method == "jackknife":  # Only its table can tell.
                desk.leave_the_api()
                checked: FitRequest = validated(FitRequest, request)
                replicates = costs.replicates_of(checked.table.build(upload), checked.options)
        load += max(replicates, 1)
    return load
