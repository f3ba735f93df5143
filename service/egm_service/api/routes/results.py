"""What a fit that has succeeded can be asked for."""

from functools import partial
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query

from egm_core import InvalidTableError, Table, align, contributions, fitted_cells, predict
from egm_core.analysis.alignment import Alignment
from egm_core.fitted.prediction.predict import Prediction
from egm_core.fitted.residuals import Contributions, Order
from egm_service.api.access import Tenant
from egm_service.api.answers import CellPage
from egm_service.api.backend import Service
from egm_service.api.bodies import AlignRequest, PredictRequest, parsed
from egm_service.api.parameters import SmallJsonBody, takes
from egm_service.api.problems import declared

router = APIRouter(
    prefix="/v1/fits/{id}", tags=["results"], responses=declared(401, 404, 409, 422, 503)
)

_MOST_PAGED_CELLS = 10_000_000  # A page costs memory in proportion to its position.
_WITH_BODY = declared(400, 413, 415)


@router.get("/cells")
async def list_cells(
    id: str,
    tenant: Tenant,
    service: Service,
    sort: Annotated[
        Order, Query(description="By position, or largest residual of that kind first.")
    ] = "table",
    cursor: Annotated[
        str | None, Query(pattern="^[0-9]{1,7}$", description="The last page's `next_cursor`.")
    ] = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 1_000,
) -> CellPage:
    """Observed and fitted values with their residuals. Paging ends after 10 million cells."""
    first = int(cursor or 0)
    cells, total = await service.compute(
        lambda: fitted_cells(service.restored(tenant, id), sort, first, limit)
    )
    more = first + limit < min(total, _MOST_PAGED_CELLS)
    return CellPage(items=cells, total=total, next_cursor=str(first + limit) if more else None)


@router.get("/contributions")
async def get_contributions(id: str, tenant: Tenant, service: Service) -> Contributions:
    """Each row's and each column's share of the deviance and of each axis."""
    return await service.compute(lambda: contributions(service.restored(tenant, id)))


@router.post("/predict", responses=_WITH_BODY, openapi_extra=takes(PredictRequest))
async def predict_from_fit(
    id: str, body: SmallJsonBody, tenant: Tenant, service: Service
) -> Prediction:
    """Place new rows or columns, classify new cases, or give the value of any cell."""

    def work() -> Prediction:
        fit = service.restored(tenant, id)
        request: PredictRequest = parsed(PredictRequest, body)
        rows, columns = (
            form.build(partial(service.intake.upload, tenant), (name,)) if form else None
            for name, form in (("rows", request.rows), ("columns", request.columns))
        )
        if cases := request.cases:
            if rows or not cases.values:
                raise InvalidTableError(
                    "Give at least one case, and no rows beside them.", ("cases",)
                )
            rows = Table.from_counts(
                np.zeros((len(cases.values), 1)), cases.labels
            ).with_covariates("rows", **dict(cases))
        others = {name: getattr(request, name) for name in ("cells", "blocks", "offsets")}
        return predict(fit, rows=rows, columns=columns, **others)

    return await service.compute(work)


@router.post("/align", responses=_WITH_BODY, openapi_extra=takes(AlignRequest))
async def align_fit(id: str, body: SmallJsonBody, tenant: Tenant, service: Service) -> Alignment:
    """This fit's map, turned and shifted to match another's by the labels that they share."""

    def work() -> Alignment:
        request: AlignRequest = parsed(AlignRequest, body)
        return align(
            service.result(tenant, id), service.result(tenant, request.to), scale=request.scale
        )

    return await service.compute(work)
