"""From a file to a stored table: whole, in parts, or under the lines of an earlier one."""

from typing import Annotated

from pydantic import Field

from egm_core import ReadOptions
from egm_core.data.reading.lines.kept import unpack_lines
from egm_core.data.reading.lines.uploads import Upload, read_appended, read_upload
from egm_service.api import bodies, idempotency
from egm_service.api.desk import Desk
from egm_service.api.problems import Fault, RefusedError
from egm_worker.store import Admission, NotFoundError, TableInfo
from egm_worker.store.names import NameStore


class UploadQuery(bodies.Upload):
    append_to: Annotated[str, Field(min_length=1, max_length=101)] | None = None
    """An earlier upload's id, or `@name` for that of a named fit. The body is read with its roles,
    and the new table has the lines of both."""


def add_table(admission: Admission, key: str | None, query: UploadQuery, desk: Desk) -> bytes:
    """The id of the table, which a retry gets again."""
    admission = idempotency.keyed(admission, key, "table", query.model_dump(mode="json"), desk.body)
    if made := idempotency.made_before(desk, admission):
        return made.encode()
    options = ReadOptions(**{name: getattr(query, name) for name in ReadOptions.model_fields})
    filename = query.filename
    if query.append_to:
        earlier, upload = _appended(desk, query.append_to, options)
        filename = filename or earlier.filename
    else:
        most_bytes = desk.stores.settings.max_body_bytes
        upload = read_upload(desk.body, options, most_bytes, bodies.MOST_MEMBERS)
    pairs = (pair.partition(":") for pair in query.metadata)
    admission = admission._replace(metadata={name: value for name, _, value in pairs})
    return desk.stores.tables.add(admission, upload, filename).encode()


def _appended(desk: Desk, reference: str, options: ReadOptions) -> tuple[TableInfo, Upload]:
    """The earlier table, and it with the body's lines."""
    tables = desk.stores.tables
    try:
        earlier = tables.info(desk.tenant, _table_id(desk, reference))
        blob = tables.lines(desk.tenant, earlier.id)
    except NotFoundError as error:
        raise _refusal(f"{error} Upload all the lines as a new table.") from None
    if not blob:
        raise _refusal(
            f"The table {earlier.id!r} was stored without its lines: it is a matrix, a graph or "
            "several sheets, or an earlier release stored it. Upload all the lines as a new table, "
            "in a file with columns such as CSV, and append to that."
        )
    connection = desk.stores.connection
    desk.spend(connection.blob_size(blob.digest))
    lines = unpack_lines(connection.blob(blob.digest))
    limits = desk.stores.settings.max_body_bytes, bodies.MOST_MEMBERS
    return earlier, read_appended(lines, earlier.reading, desk.body, options, *limits)


def _table_id(desk: Desk, reference: str) -> str:
    if not reference.startswith("@"):
        return reference
    fit_id = NameStore(desk.stores.connection).resolve(desk.tenant, reference)
    if not (origin := desk.stores.jobs.get(desk.tenant, fit_id, with_result=False).table):
        raise _refusal(f"The fit {reference!r} was not given an upload. Give a table's id.")
    return origin.id


def _refusal(detail: str) -> RefusedError:
    return RefusedError("invalid_table", detail, [Fault(parameter="append_to", detail=detail)])
