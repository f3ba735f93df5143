"""Pictures and spreadsheets of a fit or a comparison."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from egm_core.output import files
from egm_service.api.computing import Compute
from egm_service.api.desk import Desk
from egm_service.api.spools import Spool
from egm_service.api.problems import RefusedError, declared
from egm_service.api.routes.batches import summary_of

router = APIRouter(prefix="/v1", responses=declared(401, 404, 409, 413, 422, 503))


def file_route(*kinds: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    content = {files.MEDIA_TYPES[kind]: binary for kind in kinds}
    return {
        "response_class": Response,
        "responses": {200: {"description": "The file.", "content": content}},
    }


def file_response(data: Spool, name: str, kind: str) -> Response:
    how = "inline" if kind in ("svg", "png") else "attachment"
    headers = {"Content-Disposition": f'{how}; filename="{name}.{kind}"'}
    return data.response(files.MEDIA_TYPES[kind], headers)


@router.get("/fits/{id}/result.{format}", **file_route("csv", "xlsx", "npz"), tags=["results"])
async def export_fit(
    id: str, format: Literal["csv", "xlsx", "npz"], compute: Compute
) -> Response:
    """The result as a spreadsheet, or as NumPy arrays."""
    return file_response(await compute(_export, id, format), "result", format)


def _export(desk: Desk, job_id: str, kind: str) -> bytes:
    return files.EXPORTS[kind](desk.result(job_id))


@router.get("/fits/{id}/{picture}.{format}", **file_route("svg", "png"), tags=["results"])
async def draw_fit(
    id: str,
    picture: files.Picture,
    format: Literal["svg", "png"],
    compute: Compute,
    x: Annotated[int, Query(ge=1, description="The map's horizontal axis.")] = 1,
    y: Annotated[int, Query(ge=1, description="The map's vertical axis.")] = 2,
) -> Response:
    """The map, the convergence trace, or a heat map of the residuals."""
    return file_response(await compute(_picture, id, picture, format, (x, y)), picture, format)


def _picture(
    desk: Desk, job_id: str, name: files.Picture, kind: Literal["svg", "png"], axes: tuple[int, int]
) -> bytes:
    return files.fit_picture(desk.restored(job_id), name, kind, axes)


@router.get(
    "/comparisons/{id}/summary.{format}",
    **file_route("svg", "png", "csv", "xlsx"),
    tags=["batches"],
)
async def export_comparison(
    id: str, format: Literal["svg", "png", "csv", "xlsx"], compute: Compute
) -> Response:
    """The summary as a chart or as a spreadsheet."""
    return file_response(await compute(_summary_file, id, format), "comparison", format)


def _summary_file(desk: Desk, batch_id: str, kind: Literal["svg", "png", "csv", "xlsx"]) -> bytes:
    if not (summary := summary_of(desk, desk.stores.batches.get(desk.tenant, batch_id))):
        raise RefusedError("no_result", "The comparison has not ended yet.")
    return files.comparison_file(summary, kind)
