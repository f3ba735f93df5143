"""What a fit that has succeeded can be asked for."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from egm_core import align, contributions, fitted_cells
from egm_core.analysis.alignment import Alignment
from egm_core.fitted.residuals import Contributions, Order
from egm_core.schema.validation import validated
from egm_service.api.answers import CellPage
from egm_service.api.bodies import MOST_SMALL_BYTES, AlignRequest
from egm_service.api.computing import Compute
from egm_service.api.desk import Desk
from egm_service.api.naming import FitId
from egm_service.api.parameters import takes
from egm_service.api.problems import declared
from egm_worker.store.names import NameStore

router = APIRouter(
    prefix="/v1/fits/{id}", tags=["results"], responses=declared(401, 404, 409, 413, 422, 503)
)

_MOST_PAGED_CELLS = 10_000_000  # A page costs memory in proportion to its position.
_JSON = "application/json"


@router.get("/cells", response_model=CellPage)
async def list_cells(
    id: FitId,
    compute: Compute,
    sort: Annotated[
        Order, Query(description="By position, or largest residual of that kind first.")
    ] = "table",
    cursor: Annotated[
        str | None, Query(pattern="^[0-9]{1,7}$", description="The last page's `next_cursor`.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1_000,
) -> Response:
    """Observed and fitted values with their residuals. Paging ends after 10 million cells."""
    return (await compute(_cells, id, sort, int(cursor or 0), limit)).response(_JSON)


def _cells(desk: Desk, job_id: str, sort: Order, first: int, limit: int) -> bytes:
    cells, total = fitted_cells(desk.restored(job_id), sort, first, limit)
    following = str(first + limit) if first + limit < min(total, _MOST_PAGED_CELLS) else None
    return to_json(CellPage(items=cells, total=total, next_cursor=following))


@router.get("/contributions", response_model=Contributions)
async def get_contributions(id: FitId, compute: Compute) -> Response:
    """Each row's and each column's share of the deviance and of each axis."""
    return (await compute(_contributions, id)).response(_JSON)


def _contributions(desk: Desk, job_id: str) -> bytes:
    return to_json(contributions(desk.restored(job_id)))


@router.post(
    "/align", response_model=Alignment, responses=declared(400, 415), **takes(AlignRequest)
)
async def align_fit(id: FitId, compute: Compute) -> Response:
    """This fit's map, turned and shifted to match another's by the labels that they share."""
    return (await compute.on_body(partial(_aligned, id), MOST_SMALL_BYTES)).response(_JSON)


def _aligned(job_id: str, desk: Desk) -> bytes:
    request: AlignRequest = validated(AlignRequest, desk.document(MOST_SMALL_BYTES))
    other = NameStore(desk.stores.connection).resolve(desk.tenant, request.to)
    return to_json(align(desk.result(job_id), desk.result(other), scale=request.scale))
