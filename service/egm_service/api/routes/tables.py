"""/v1/tables"""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from egm_service.api import intake
from egm_service.api.access import Tenant
from egm_service.api.answers import Deleted, TablePage
from egm_service.api.backend import Service
from egm_service.api.bodies import Upload
from egm_service.api.computing import Compute
from egm_service.api.deleting import Delete
from egm_service.api.parameters import Cursor, Everything, Limit, TableFilter
from egm_service.api.problems import RefusedError, declared
from egm_worker.store import TableInfo

router = APIRouter(prefix="/v1/tables", tags=["tables"], responses=declared(401, 404, 422, 503))

_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.post(
    "",
    status_code=201,
    response_model=TableInfo,
    responses=declared(400, 413, 415, 429, 500),
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}
    },
)
async def create_table(
    request: Request,
    upload: Annotated[Upload, Query()],
    tenant: Tenant,
    service: Service,
    compute: Compute,
) -> Response:
    """Upload a file as the body, and fit it with `{"table": {"id": ...}}`.

    It may be CSV, xlsx, Parquet, JSON Lines, Matrix Market, 10x, h5ad or BIOM.
    """
    if request.headers.get("content-type", "").startswith(("multipart/", "application/json")):
        raise RefusedError(
            "unsupported_media_type",
            "Send the file itself as the body, as 'curl --data-binary @table.csv' does. "
            "A table in JSON goes inside the request to POST /v1/fits.",
        )
    work = partial(intake.add_table, service.admission(tenant), upload)
    table_id = (await compute.on_body(work)).taken().decode()  # Any file may crash a parser.
    response = await compute.report(partial(service.tables.info, tenant, table_id))
    response.status_code = 201
    response.headers["Location"] = f"{router.prefix}/{table_id}"
    return response


@router.get("", response_model=TablePage)
async def list_tables(
    tenant: Tenant,
    service: Service,
    compute: Compute,
    wanted: TableFilter,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Uploaded tables, newest first."""

    def page() -> TablePage:
        tables, following = service.tables.page(tenant, wanted, cursor, limit)
        return TablePage(items=tables, next_cursor=following)

    return await compute.report(page)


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


@router.delete("/{id}", status_code=204)
def delete_table(id: str, tenant: Tenant, service: Service) -> None:
    """Remove a table. The fits that were given it are not affected."""
    service.tables.delete(tenant, id)
