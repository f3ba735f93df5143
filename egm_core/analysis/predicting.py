"""Predict from a result: place new rows or columns, and give any cell's value. All by label."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from egm_core.analysis.restoring import Restored, scorer_of
from egm_core.analysis.result import Result
from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.data.fixtures import Fixtures
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.portions import NO_OFFSETS, Circumstances
from egm_core.fitted.prediction.predict import Prediction
from egm_core.fitted.prediction.scorer import ContestScorer, MapScorer, PlacedLines, Scorer
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.specification import Offsets
from egm_core.schema.validation import validated


def predict(
    fit: Result | Restored | Scorer,
    *,
    rows: Table | None = None,
    columns: Table | None = None,
    cells: Sequence[Sequence[str]] | None = None,
    blocks: dict[str, str] | None = None,
    offsets: Offsets | dict[str, Any] | None = None,
    fixtures: Fixtures | None = None,
    neutral: Any = None,
    cell_covariates: Any = None,
    time: Any = None,
    strict: bool = False,
) -> Prediction:
    """`rows` holds new rows' counts in the fit's columns, and `columns` the reverse.

    `blocks` gives the block of each new row, if the fit's rows have blocks. `offsets` are the
    new lines', as in a model. In a layered fit a cell is a row, a column and a layer.

    For contests, `cells` are fixtures, unless `fixtures` has them. `neutral` and `time` are one
    value or one for each, and `cell_covariates` has `names` and a line of `values` for each.

    With `strict`, an unknown label or an impossible answer is refused, and not left out.
    To predict many times from a result, give its `scorer_of(result)`.
    """
    scorer = _scorer(fit)
    of_contests = {"neutral": neutral, "cell_covariates": cell_covariates, "time": time}
    _check_forecast(scorer, cells, fixtures, of_contests)
    has_lines = rows is not None or columns is not None
    if not has_lines and cells is None and fixtures is None:
        raise InvalidModelError("Give rows, columns or cells to predict.")
    findings = Findings(strict=strict)
    circumstances = Circumstances(findings, blocks or {}, _checked(offsets))
    if not has_lines and (blocks or circumstances.offsets != NO_OFFSETS):
        field = "blocks" if blocks else "offsets"
        raise InvalidModelError(
            f"The {field} are those of new rows or columns, and there are none. Leave `{field}` "
            "out.",
            (field,),
        )
    values = None
    with one_blas_thread(), np.errstate(all="ignore"):
        placed = scorer.place(rows, columns, circumstances) if has_lines else PlacedLines()
        details = placed.details
        if isinstance(scorer, ContestScorer):
            asked = (fixtures or Fixtures.of(cells or ())).given(**of_contests)
            fixtures = fixtures and asked
            values, draw, loss = listed(scorer.chances(asked, findings))
            details = {"win": values, "draw": draw, "loss": loss}
        elif isinstance(scorer, MapScorer) and cells is not None:
            values = listed(scorer.cells(cells, findings))
    return Prediction(
        rows=placed.rows,
        columns=placed.columns,
        details=details,
        cells=values,
        fixtures=fixtures.columns if fixtures else None,
        unknown_labels=findings.unknown_labels,
        notes=findings.all_notes(),
    )


def _scorer(fit: Result | Restored | Scorer) -> Scorer:
    if isinstance(fit, Scorer):
        return fit
    return fit.scorer if isinstance(fit, Restored) else scorer_of(fit)


def _checked(offsets: Offsets | dict[str, Any] | None) -> Offsets:
    checked: Offsets = validated(Offsets, offsets, ("offsets",)) if offsets else NO_OFFSETS
    return checked


def _check_forecast(
    scorer: Scorer, cells: object, fixtures: Fixtures | None, of_contests: dict[str, Any]
) -> None:
    """Refuse what only a fit of contests takes, and fixtures that are given twice."""
    given = [name for name, value in of_contests.items() if value is not None]
    given += [] if fixtures is None else ["fixtures"]
    if given and not isinstance(scorer, ContestScorer):
        raise InvalidModelError(
            f"`{given[0]}` is for forecasts of contests, by the family 'bradley_terry'. Leave it "
            "out.",
            (given[0],),
        )
    if fixtures and cells is not None:
        raise InvalidModelError("Give `cells` or `fixtures`, and not both.", ("cells",))
