"""/v1/tables"""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from egm_core import Reading
from egm_service.api.access import IsOperator, Tenant
from egm_service.api.answers import Deleted, TablePage
from egm_service.api.backend import Service
from egm_service.api.computing import Compute
from egm_service.api.deleting import Delete
from egm_service.api.desk import Desk
from egm_service.api.parameters import (
    Cursor,
    Everything,
    IdempotencyKey,
    Limit,
    ListedTenant,
    TableFilter,
)
from egm_service.api.problems import RefusedError, declared
from egm_service.api.uploading import UploadQuery, add_table
from egm_worker.store import TableInfo

router = APIRouter(prefix="/v1/tables", tags=["tables"], responses=declared(401, 404, 422, 503))

_BINARY = "application/octet-stream"
_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.post(
    "",
    status_code=201,
    response_model=TableInfo,
    responses=declared(400, 409, 413, 415, 429, 500),
    openapi_extra={"requestBody": {"required": True, "content": {_BINARY: _FILE}}},
)
async def create_table(
    request: Request,
    upload: Annotated[UploadQuery, Query()],
    tenant: Tenant,
    service: Service,
    compute: Compute,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Upload a file as the body, and fit it with `{"table": {"id": ...}}`.

    It may be CSV, xlsx, xls, ods, Parquet, JSON Lines, SPSS, Stata, Matrix Market, 10x, h5ad, BIOM,
    PrefLib, PGN, Pajek, GML, GraphML, GEXF or KONECT. The format is told from the content, whatever
    the media type. With `by`, give the table to POST /v1/batches for a fit of each part.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type == "application/json" or media_type.startswith("multipart/"):
        raise RefusedError(
            "unsupported_media_type",
            "Send the file itself as the body, as 'curl --data-binary @table.csv' does. "
            "A table in JSON goes inside the request to POST /v1/fits.",
        )
    work = partial(add_table, service.admission(tenant), idempotency_key, upload)
    table_id = (await compute.on_body(work)).taken().decode()  # Any file may crash a parser.
    response = await compute.report(partial(service.tables.info, tenant, table_id))
    response.status_code = 201
    response.headers["Location"] = f"{router.prefix}/{table_id}"
    return response


@router.get("", response_model=TablePage)
async def list_tables(
    tenant: ListedTenant,
    caller: Tenant,
    service: Service,
    compute: Compute,
    wanted: TableFilter,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Uploaded tables, newest first. Another key's come without their labels and values."""

    def page() -> TablePage:
        tables, following = service.tables.page(tenant, wanted, cursor, limit)
        if tenant != caller:
            tables = list(map(_without_data, tables))
        return TablePage(items=tables, next_cursor=following)

    return await compute.report(page)


def _without_data(table: TableInfo) -> TableInfo:
    """Even a role may quote the file, so the reading keeps only its format and its layout."""
    reading = Reading(format=table.reading.format, layout=table.reading.layout)
    return table.model_copy(update={"rows": [], "columns": [], "preview": [], "reading": reading})


@router.delete("")
async def delete_tables(
    delete: Delete, wanted: TableFilter, everything: Everything = False
) -> Deleted:
    """Remove the tables that a list with these filters has."""
    return await delete("table", wanted, everything)


@router.get("/{id}", response_model=TableInfo)
async def get_table(id: str, tenant: Tenant, service: Service, compute: Compute) -> Response:
    """A table's shape and labels, and how its file was read."""
    return await compute.report(partial(service.tables.info, tenant, id))


@router.get(
    "/{id}/lines",
    response_class=Response,
    responses={200: {"description": "The file.", "content": {_BINARY: _FILE}}} | declared(409),
)
async def get_lines(id: str, compute: Compute) -> Response:
    """A table's lines and their roles, packed. The Python client reads them, as does an upload."""
    return (await compute(_lines, id)).response(_BINARY)


def _lines(desk: Desk, table_id: str) -> bytes:
    if not (lines := desk.stores.tables.lines(desk.tenant, table_id)):
        raise RefusedError("no_result", "This table was stored without its lines.")
    desk.spend(desk.stores.connection.blob_size(lines.digest))
    return desk.stores.connection.blob(lines.digest)


@router.delete("/{id}", status_code=204)
def delete_table(id: str, tenant: Tenant, operator: IsOperator, service: Service) -> None:
    """Remove a table. The fits that were given it are not affected.

    An operator's key may remove anyone's.
    """
    owner = (operator and service.connection.tenant_of("table", id)) or tenant
    service.tables.delete(owner, id)
