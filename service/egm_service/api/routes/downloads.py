"""Pictures and spreadsheets of a fit, a batch or a comparison, and what the page shows of a fit."""

import re
import unicodedata
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field
from pydantic_core import to_json

from egm_core.notebook.stacking import StackedFrame
from egm_core.output import files
from egm_core.output.exports import Dialect
from egm_core.output.groups import Group
from egm_core.output.look import Look, Names
from egm_core.output.look_options import LookOptions, PaperOptions
from egm_core.output.overview import Overview, overview
from egm_core.output.scene_parts import Scene
from egm_core.schema.base import Strict
from egm_service.api import stacks
from egm_service.api.access import Tenant
from egm_service.api.backend import Service
from egm_service.api.computing import Compute
from egm_service.api.desk import Desk
from egm_service.api.naming import FitId
from egm_service.api.parameters import Prefer
from egm_service.api.problems import RefusedError, declared
from egm_service.api.routes.batches import summary_of, waited
from egm_service.api.spools import Spool
from egm_worker.requests import Id
from egm_worker.store import BatchRecord, JobRecord

router = APIRouter(prefix="/v1", responses=declared(401, 404, 409, 413, 422, 503))

_MEDIA_TYPES = files.MEDIA_TYPES | {
    "parquet": "application/vnd.apache.parquet",
    "json": "application/json",
}
_LINES = {"type": "array", "items": {"type": "object"}}
_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|mtx|tar))?\.[a-z][a-z0-9]{0,7}$", re.IGNORECASE)
_LONGEST_STEM = 60  # Letters. In any script, a name then stays within a file system's 255 bytes.


class LookQuery(LookOptions):
    x: Annotated[int, Field(ge=1)] = 1
    """The map's horizontal axis."""
    y: Annotated[int, Field(ge=1)] = 2
    """The map's vertical axis."""
    groups: Id | None = None
    """An upload that was read as records, with a label and its group on each line."""

    def look(self, desk: Desk, job_id: str) -> Look:
        groups = self.groups and desk.upload(self.groups)
        others = self.model_dump(exclude={"x", "y", "groups"})
        return files.look_of(
            _names(desk, job_id), (self.x, self.y), groups=groups or None, **others
        )


class CsvQuery(Strict):
    decimal: Literal["point", "comma"] = "point"
    """The decimal mark of a CSV."""
    delimiter: Literal[",", ";"] | None = None
    """Between its fields. By default a comma, or a semicolon beside decimal commas."""

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.decimal, self.delimiter)


class SummaryQuery(CsvQuery, PaperOptions):
    """A spreadsheet takes the decimal mark and the delimiter, and a chart the others."""


def _names(desk: Desk, job_id: str) -> Names:
    origin = desk.stores.jobs.get(desk.tenant, job_id, with_result=False).table
    return origin.names if origin else Names()


def _name_of(record: JobRecord | BatchRecord) -> str | None:
    name = (record.table and record.table.filename) or record.metadata.get("name")
    return name if isinstance(name, str) else None


def _of_fit(id: FitId, tenant: Tenant, service: Service) -> str | None:
    return _name_of(service.jobs.get(tenant, id, with_result=False))


def _of_comparison(id: str, tenant: Tenant, service: Service) -> str | None:
    return _name_of(service.batches.get(tenant, id))


FitsFile = Annotated[str | None, Depends(_of_fit)]
ComparisonsFile = Annotated[str | None, Depends(_of_comparison)]


def _file_route(tag: str, *kinds: str) -> dict[str, Any]:
    binary = {"schema": {"type": "string", "format": "binary"}}
    # A generated client fails on text that is declared as binary.
    schemas = {"csv": {"schema": {"type": "string"}}, "json": {"schema": _LINES}}
    content = {_MEDIA_TYPES[kind]: schemas.get(kind, binary) for kind in kinds}
    return {
        "tags": [tag],
        "response_class": Response,
        "responses": {200: {"description": "The file.", "content": content}},
    }


def _file(data: Spool, table: str | None, part: str, kind: str) -> Response:
    return data.response(_MEDIA_TYPES[kind], _disposition(table, part, kind))


def _disposition(table: str | None, part: str, kind: str) -> dict[str, str]:
    """Named after the table's file, as in caith-map.svg."""
    stem = _SUFFIXES.sub("", re.split(r"[/\\]", unicodedata.normalize("NFC", table or ""))[-1])
    kept = (c if unicodedata.category(c)[0] in "LMN" or c in "-_.()" else " " for c in stem)
    stem = " ".join("".join(kept).split())[:_LONGEST_STEM].strip(". -")
    name = f"{stem}-" * bool(stem) + f"{part}.{kind}"
    plain = re.sub(r"[^\w .()-]", "_", name, flags=re.ASCII)
    value = f'{"inline" if kind in ("svg", "png") else "attachment"}; filename="{plain}"'
    value += f"; filename*=UTF-8''{quote(name)}" * (plain != name)
    return {"Content-Disposition": value}


@router.get("/fits/{id}/overview", tags=["results"], response_model=Overview)
async def get_overview(id: FitId, compute: Compute) -> Response:
    """The fit in plain words, the pictures that it has, and its estimates with their intervals."""
    return (await compute(_overview, id)).response("application/json")


def _overview(desk: Desk, job_id: str) -> bytes:
    return to_json(overview(desk.restored(job_id), _names(desk, job_id)))


@router.get("/fits/{id}/result.{format}", **_file_route("results", "csv", "xlsx", "npz"))
async def export_fit(
    id: FitId,
    format: Literal["csv", "xlsx", "npz"],
    query: Annotated[CsvQuery, Query()],
    table: FitsFile,
    compute: Compute,
) -> Response:
    """The result as a spreadsheet, or as NumPy arrays."""
    return _file(await compute(_export, id, format, query), table, "result", format)


def _export(desk: Desk, job_id: str, kind: Literal["csv", "xlsx", "npz"], query: CsvQuery) -> bytes:
    return files.fit_export(desk.result(job_id), kind, query.dialect)


@router.get("/fits/{id}/scenes/{plane}", tags=["results"], response_model=Scene)
async def get_scene(
    id: FitId,
    plane: files.Plane,
    query: Annotated[LookQuery, Query()],
    compute: Compute,
) -> Response:
    """What the picture of that name shows, for a client that draws its own."""
    return (await compute(_scene, id, plane, query)).response("application/json")


def _scene(desk: Desk, job_id: str, plane: files.Plane, query: LookQuery) -> bytes:
    return to_json(files.fit_scene(desk.restored(job_id), plane, query.look(desk, job_id)))


@router.get("/fits/{id}/legends/{picture}", tags=["results"], response_model=list[Group])
async def get_legend(
    id: FitId, picture: files.Picture, query: Annotated[LookQuery, Query()], compute: Compute
) -> Response:
    """The groups that the picture colours, with their colours."""
    return (await compute(_legend, id, picture, query)).response("application/json")


def _legend(desk: Desk, job_id: str, name: files.Picture, query: LookQuery) -> bytes:
    return to_json(files.groups_in(desk.restored(job_id), name, query.look(desk, job_id)))


@router.get("/fits/{id}/{picture}.{format}", **_file_route("results", "svg", "png"))
async def draw_fit(
    id: FitId,
    picture: files.Picture,
    format: files.Image,
    query: Annotated[LookQuery, Query()],
    table: FitsFile,
    compute: Compute,
) -> Response:
    """A picture. The fit's overview lists those that it has."""
    return _file(await compute(_picture, id, picture, format, query), table, picture, format)


def _picture(
    desk: Desk, job_id: str, name: files.Picture, kind: files.Image, query: LookQuery
) -> bytes:
    return files.fit_picture(desk.restored(job_id), name, kind, query.look(desk, job_id))


@router.get(
    "/comparisons/{id}/summary.{format}", **_file_route("batches", "svg", "png", "csv", "xlsx")
)
async def export_comparison(
    id: str,
    format: Literal["svg", "png", "csv", "xlsx"],
    query: Annotated[SummaryQuery, Query()],
    table: ComparisonsFile,
    compute: Compute,
) -> Response:
    """The summary as a chart or as a spreadsheet."""
    return _file(await compute(_summary_file, id, format, query), table, "comparison", format)


def _summary_file(
    desk: Desk, batch_id: str, kind: Literal["svg", "png", "csv", "xlsx"], query: SummaryQuery
) -> bytes:
    if not (summary := summary_of(desk, desk.stores.batches.get(desk.tenant, batch_id))):
        raise RefusedError("no_result", "The comparison has not ended yet.")
    return files.comparison_file(summary, kind, query.dialect, query.plain_look())


@router.get("/batches/{id}/summary.xlsx", **_file_route("batches", "xlsx"))
async def export_batch_workbook(
    id: str, tenant: Tenant, service: Service, compute: Compute, prefer: Prefer
) -> Response:
    """The summary as a workbook."""
    batch = await waited(service, tenant, id, prefer)
    return _file(await compute(stacks.workbook, id), _name_of(batch), "summary", "xlsx")


@router.get("/batches/{id}/{frame}.{format}", **_file_route("batches", "csv", "parquet", "json"))
async def export_batch(
    id: str,
    frame: StackedFrame,
    format: stacks.Streamed,
    query: Annotated[CsvQuery, Query()],
    tenant: Tenant,
    service: Service,
    compute: Compute,
    prefer: Prefer,
) -> StreamingResponse:
    """A line for each member as it stands, or the members' frames one under another.

    Those are for a batch that has ended, and have the members' metadata first.
    """
    batch = await waited(service, tenant, id, prefer)
    if frame != "summary" and not batch.status.ended:
        raise RefusedError(
            "no_result",
            "The batch has not ended yet. Wait, as with 'Prefer: wait=55', or cancel it.",
        )
    lines = stacks.Stacks(compute, frame)
    await lines.gather(batch)
    headers = _disposition(_name_of(batch), frame, format)
    return StreamingResponse(
        lines.sent(format, query.dialect), headers=headers, media_type=_MEDIA_TYPES[format]
    )
