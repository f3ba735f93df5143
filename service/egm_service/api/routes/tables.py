"""/v1/tables"""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from egm_core import ReadOptions, read_table
from egm_service.api.answers import TablePage
from egm_service.api.backend import Service
from egm_service.api.parameters import Cursor, Limit
from egm_service.api.problems import RefusedError, declared
from egm_worker.store import TableInfo

router = APIRouter(prefix="/v1/tables", tags=["tables"], responses=declared(422, 503))

_FILE = {"schema": {"type": "string", "format": "binary"}}


class Upload(ReadOptions):
    filename: Annotated[str, Field(max_length=255)] | None = None
    """A name to know the table by."""


@router.post(
    "",
    status_code=201,
    responses=declared(413, 415),
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _FILE}}
    },
)
async def create_table(
    request: Request, response: Response, upload: Annotated[Upload, Query()], service: Service
) -> TableInfo:
    """Upload a CSV file as the request's body. Fit it with `{"table": {"id": ...}}`."""
    if request.headers.get("content-type", "").startswith(("multipart/", "application/json")):
        raise RefusedError(
            "unsupported_media_type",
            "Send a CSV file itself as the body, as 'curl --data-binary @table.csv' does. "
            "A table in JSON goes inside the request to POST /v1/fits.",
        )
    table, reading = await run_in_threadpool(read_table, await request.body(), upload)
    info = await run_in_threadpool(service.tables.add, table, upload.filename, reading)
    response.headers["Location"] = f"{router.prefix}/{info.id}"
    return info


@router.get("")
def list_tables(service: Service, cursor: Cursor = None, limit: Limit = 50) -> TablePage:
    """Uploaded tables, newest first."""
    tables, following = service.tables.page(cursor, limit)
    return TablePage(items=tables, next_cursor=following)


@router.get("/{id}", responses=declared(404))
def get_table(id: str, service: Service) -> TableInfo:
    """A table's shape and labels, and how its file was read."""
    return service.tables.info(id)


@router.delete("/{id}", status_code=204)
def delete_table(id: str, service: Service) -> None:
    """Remove a table. The fits that were given it are not affected."""
    service.tables.delete(id)
