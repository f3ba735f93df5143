"""/v1/tables"""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from egm_service.api.access import Tenant
from egm_service.api.answers import TablePage
from egm_service.api.backend import Service
from egm_service.api.bodies import Upload
from egm_service.api.intake import Submission
from egm_service.api.parameters import Cursor, Limit
from egm_service.api.problems import RefusedError, declared
from egm_worker.store import TableInfo

router = APIRouter(prefix="/v1/tables", tags=["tables"], responses=declared(401, 404, 422, 503))

_FILE = {"schema": {"type": "string", "format": "binary"}}


@router.post(
    "",
    status_code=201,
    responses=declared(413, 415, 500),
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}
    },
)
async def create_table(
    request: Request,
    response: Response,
    upload: Annotated[Upload, Query()],
    tenant: Tenant,
    service: Service,
) -> TableInfo:
    """Upload a file as the body, and fit it with `{"table": {"id": ...}}`.

    It may be CSV, xlsx, Parquet, JSON Lines, Matrix Market, 10x, h5ad or BIOM.
    """
    if request.headers.get("content-type", "").startswith(("multipart/", "application/json")):
        raise RefusedError(
            "unsupported_media_type",
            "Send the file itself as the body, as 'curl --data-binary @table.csv' does. "
            "A table in JSON goes inside the request to POST /v1/fits.",
        )
    table_id = await service.submit(
        Submission("table", tenant, None, upload.model_dump()), await request.body()
    )
    response.headers["Location"] = f"{router.prefix}/{table_id}"
    return await run_in_threadpool(service.tables.info, tenant, table_id)


@router.get("")
def list_tables(
    tenant: Tenant, service: Service, cursor: Cursor = None, limit: Limit = 50
) -> TablePage:
    """Uploaded tables, newest first."""
    tables, following = service.tables.page(tenant, cursor, limit)
    return TablePage(items=tables, next_cursor=following)


@router.get("/{id}")
def get_table(id: str, tenant: Tenant, service: Service) -> TableInfo:
    """A table's shape and labels, and how its file was read."""
    return service.tables.info(tenant, id)


@router.delete("/{id}", status_code=204)
def delete_table(id: str, tenant: Tenant, service: Service) -> None:
    """Remove a table. The fits that were given it are not affected."""
    service.tables.delete(tenant, id)
