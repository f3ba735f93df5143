"""Pictures and spreadsheets of a fit or a comparison, and what the page shows of a fit."""

import re
import unicodedata
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Query, Response
from pydantic import Field

from egm_core.output import files
from egm_core.output.curves import MOST_ITEMS
from egm_core.output.exports import Dialect
from egm_core.output.look import Look, Names
from egm_core.output.overview import Overview, overview
from egm_core.output.scenes import Scene
from egm_core.schema.base import Label, Report, Strict
from egm_service.api.access import Tenant
from egm_service.api.backend import Backend, Service
from egm_service.api.problems import RefusedError, declared
from egm_service.api.routes.batches import get_comparison
from egm_worker.requests import Id

router = APIRouter(prefix="/v1", responses=declared(401, 404, 409, 422, 503))

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|mtx|tar))?\.[a-z][a-z0-9]{0,7}$", re.IGNORECASE)
_LONGEST_STEM = 60  # Letters. In any script, a name then stays within a file system's 255 bytes.


class LookQuery(Strict):
    x: Annotated[int, Field(ge=1)] = 1
    """The map's horizontal axis."""
    y: Annotated[int, Field(ge=1)] = 2
    """The map's vertical axis."""
    groups: Id | None = None
    """An upload that was read as records, with a label and its group on each line."""
    group_by: Label | None = None
    """What colours the points: a variable of `groups` or of the fit, blocks, layers or none."""
    items: Annotated[list[Label], Field(max_length=MOST_ITEMS)] = []
    """An item whose curves are drawn. May be repeated."""
    row_title: Label | None = None
    """What the rows are called, if not by the file's header."""
    column_title: Label | None = None
    """What the columns are called."""

    def look(self, service: Backend, tenant: str, names: Names) -> Look:
        groups = self.groups and service.intake.upload(tenant, self.groups)
        others = self.model_dump(exclude={"x", "y", "groups"})
        return files.look_of(names, (self.x, self.y), groups=groups or None, **others)


class CsvQuery(Strict):
    decimal: Literal["point", "comma"] = "point"
    """The decimal mark of a CSV."""
    delimiter: Literal[",", ";"] | None = None
    """Between its fields. By default a comma, or a semicolon beside decimal commas."""

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.delimiter)


def _file_route(tag: str, *kinds: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    content = {files.MEDIA_TYPES[kind]: binary for kind in kinds}
    return {
        "tags": [tag],
        "response_class": Response,
        "responses": {200: {"description": "The file.", "content": content}},
    }


def _file(data: bytes, table: str | None, part: str, kind: str) -> Response:
    """Named after the table's file, as in caith-map.svg."""
    stem = _SUFFIXES.sub("", re.split(r"[/\\]", unicodedata.normalize("NFC", table or ""))[-1])
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in "-_.()" else " " for c in stem)
    stem = " ".join("".join(kept).split())[:_LONGEST_STEM].strip(". -")
    name = f"{stem}-" * bool(stem) + f"{part}.{kind}"
    plain = re.sub(r"[^\w .()-]", "_", name, flags=re.ASCII)
    value = f'{"inline" if kind in ("svg", "png") else "attachment"}; filename="{plain}"'
    value += f"; filename*=UTF-8''{quote(name)}" * (plain != name)
    return Response(
        data, headers={"Content-Disposition": value}, media_type=files.MEDIA_TYPES[kind]
    )


def _json(report: Report) -> Response:
    """It can be large, so it is written where it was computed."""
    return Response(report.model_dump_json(), media_type="application/json")


@router.get("/fits/{id}/overview", tags=["results"], response_model=Overview)
async def get_overview(id: str, tenant: Tenant, service: Service) -> Response:
    """The fit in plain words, the pictures that it has, and its estimates with their intervals."""
    return await service.compute(lambda: _json(overview(service.restored(tenant, id), Names())))


@router.get("/fits/{id}/result.{format}", **_file_route("results", "csv", "xlsx", "npz"))
async def export_fit(
    id: str,
    format: Literal["csv", "xlsx", "npz"],
    query: Annotated[CsvQuery, Query()],
    tenant: Tenant,
    service: Service,
) -> Response:
    """The result as a spreadsheet, or as NumPy arrays."""

    def work() -> Response:
        data = files.fit_export(service.result(tenant, id), format, query.dialect)
        return _file(data, None, "result", format)

    return await service.compute(work)


@router.get("/fits/{id}/scenes/{plane}", tags=["results"], response_model=Scene)
async def get_scene(
    id: str,
    plane: files.Plane,
    query: Annotated[LookQuery, Query()],
    tenant: Tenant,
    service: Service,
) -> Response:
    """What the picture of that name shows, for a client that draws its own."""

    def work() -> Response:
        fit = service.restored(tenant, id)
        return _json(files.fit_scene(fit, plane, query.look(service, tenant, Names())))

    return await service.compute(work)


@router.get("/fits/{id}/{picture}.{format}", **_file_route("results", "svg", "png"))
async def draw_fit(
    id: str,
    picture: files.Picture,
    format: files.Image,
    query: Annotated[LookQuery, Query()],
    tenant: Tenant,
    service: Service,
) -> Response:
    """A picture. The fit's overview lists those that it has."""

    def work() -> Response:
        fit = service.restored(tenant, id)
        data = files.fit_picture(fit, picture, format, query.look(service, tenant, Names()))
        return _file(data, None, picture, format)

    return await service.compute(work)


@router.get(
    "/comparisons/{id}/summary.{format}", **_file_route("batches", "svg", "png", "csv", "xlsx")
)
async def export_comparison(
    id: str,
    format: Literal["svg", "png", "csv", "xlsx"],
    query: Annotated[CsvQuery, Query()],
    tenant: Tenant,
    service: Service,
) -> Response:
    """The summary as a chart or as a spreadsheet."""
    if not (summary := (await get_comparison(id, tenant, service, 0)).summary):
        raise RefusedError("no_result", "The comparison has not ended yet.")
    data = await service.compute(partial(files.comparison_file, summary, format, query.dialect))
    return _file(data, None, "comparison", format)
