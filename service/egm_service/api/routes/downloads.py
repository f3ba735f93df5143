"""Pictures and spreadsheets of a fit or a comparison."""

from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from egm_core.output import files
from egm_service.api.access import Tenant
from egm_service.api.backend import Service
from egm_service.api.problems import RefusedError, declared
from egm_service.api.routes.batches import get_comparison

router = APIRouter(prefix="/v1", responses=declared(401, 404, 409, 422, 503))


def file_route(*kinds: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    content = {files.MEDIA_TYPES[kind]: binary for kind in kinds}
    return {
        "response_class": Response,
        "responses": {200: {"description": "The file.", "content": content}},
    }


def file_response(data: bytes, name: str, kind: str) -> Response:
    how = "inline" if kind in ("svg", "png") else "attachment"
    headers = {"Content-Disposition": f'{how}; filename="{name}.{kind}"'}
    return Response(data, headers=headers, media_type=files.MEDIA_TYPES[kind])


@router.get("/fits/{id}/result.{format}", **file_route("csv", "xlsx", "npz"), tags=["results"])
async def export_fit(
    id: str, format: Literal["csv", "xlsx", "npz"], tenant: Tenant, service: Service
) -> Response:
    """The result as a spreadsheet, or as NumPy arrays."""
    data = await service.compute(lambda: files.EXPORTS[format](service.result(tenant, id)))
    return file_response(data, "result", format)


@router.get("/fits/{id}/{picture}.{format}", **file_route("svg", "png"), tags=["results"])
async def draw_fit(
    id: str,
    picture: files.Picture,
    format: Literal["svg", "png"],
    tenant: Tenant,
    service: Service,
    x: Annotated[int, Query(ge=1, description="The map's horizontal axis.")] = 1,
    y: Annotated[int, Query(ge=1, description="The map's vertical axis.")] = 2,
) -> Response:
    """The map, the convergence trace, or a heat map of the residuals."""
    data = await service.compute(
        lambda: files.fit_picture(service.restored(tenant, id), picture, format, (x, y))
    )
    return file_response(data, picture, format)


@router.get(
    "/comparisons/{id}/summary.{format}",
    **file_route("svg", "png", "csv", "xlsx"),
    tags=["batches"],
)
async def export_comparison(
    id: str, format: Literal["svg", "png", "csv", "xlsx"], tenant: Tenant, service: Service
) -> Response:
    """The summary as a chart or as a spreadsheet."""
    if not (summary := (await get_comparison(id, tenant, service, 0)).summary):
        raise RefusedError("no_result", "The comparison has not ended yet.")
    return file_response(
        await service.compute(partial(files.comparison_file, summary, format)), "comparison", format
    )
