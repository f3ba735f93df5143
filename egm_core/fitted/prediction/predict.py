"""Predict from a fit: place new rows or columns, and give the value of any cell. All by label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import JsonValue

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.data.checks import positions
from egm_core.data.fixtures import Fixtures
from egm_core.data.new_covariates import with_indicators_of
from egm_core.fitted.fit import Fit
from egm_core.fitted.prediction.new_lines import NewLines, Placed
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.specification import Offsets
from egm_core.schema.validation import validated


class Prediction(Report):
    rows: Placed | None
    columns: Placed | None
    details: dict[str, JsonValue] | None
    """The new rows or the cells in the family's own terms, such as `win`, `draw` and `loss`."""
    cells: list[float | None] | None
    """For each pair asked for: its expected count, or the probability of a win or of an edge."""
    unknown_labels: list[str]
    """Those that the fit has no estimate for. They were left out, or with time are newcomers."""
    notes: list[Note]


def predict(
    fit: Fit,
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
) -> Prediction:
    """`rows` holds new rows' counts in the fit's columns, and `columns` the reverse.

    `blocks` gives the block of each new row, if the fit's rows have blocks. `offsets` are the
    new lines', as in a model. In a layered fit a cell is a row, a column and a layer.

    For contests, `cells` are fixtures, unless `fixtures` has them. `neutral` and `time` are one
    value or one for each, and `cell_covariates` has `names` and a line of `values` for each.
    """
    circumstances = {"neutral": neutral, "cell_covariates": cell_covariates, "time": time}
    _check_forecast(fit, cells, fixtures, circumstances)
    if rows is None and columns is None and cells is None and fixtures is None:
        raise InvalidModelError("Give rows, columns or cells to predict.")
    new_offsets: Offsets = validated(Offsets, offsets or {}, ("offsets",))
    if rows is None and columns is None and (blocks or new_offsets != Offsets()):
        field = "blocks" if blocks else "offsets"
        raise InvalidModelError(
            f"The {field} are those of new rows or columns, and there are none. Leave `{field}` "
            "out.",
            (field,),
        )
    if fit.translation.forecasting and rows is None and columns is None:
        return _forecast(fit, (fixtures or Fixtures.of(cells or ())).given(**circumstances))
    new = NewLines(fit, blocks or {}, new_offsets)
    details: dict[str, Any] | None = None
    with one_blas_thread(), np.errstate(all="ignore"):
        fitted = fit.translation.task.table
        background = fit.design.task.background
        of_law = background.named if background and background.named.names else None
        rows = rows and with_indicators_of(fitted.row_covariates or of_law, rows)
        if columns and columns.column_covariates:
            matched = with_indicators_of(fitted.column_covariates, columns.transposed())
            columns = replace(columns, column_covariates=matched.row_covariates)
        rows = rows and fit.translation.new_rows(rows)
        placed_rows, placed_columns = new.place(rows, columns)
        if rows and placed_rows and fit.translation.place:
            blank = [np.nan] * fit.dimensions
            points = np.array([point or blank for point in placed_rows.coordinates])
            details = fit.translation.place(fit, rows, points)
        values = None if cells is None else _cells(fit, cells, new.unknown)
    notes = new.notes
    if unknown := list(dict.fromkeys(new.unknown)):
        notes.append(
            Note(code="unknown_labels", message=f"The fit has no estimate for {quoted(unknown)}.")
        )
    return Prediction(
        rows=placed_rows,
        columns=placed_columns,
        details=details or None,
        cells=values,
        unknown_labels=unknown,
        notes=notes,
    )


def _check_forecast(
    fit: Fit, cells: object, fixtures: Fixtures | None, circumstances: dict[str, Any]
) -> None:
    """Refuse what only a fit of contests takes, and fixtures that are given twice."""
    given = [name for name, value in circumstances.items() if value is not None]
    given += [] if fixtures is None else ["fixtures"]
    if given and not fit.translation.forecasting:
        raise InvalidModelError(
            f"`{given[0]}` is for forecasts of contests, by the family 'bradley_terry'. Leave it "
            "out.",
            (given[0],),
        )
    if fixtures and cells is not None:
        raise InvalidModelError("Give `cells` or `fixtures`, and not both.", ("cells",))


def _forecast(fit: Fit, fixtures: Fixtures) -> Prediction:
    assert fit.translation.forecasting
    assert fit.result
    chances, unknown, notes = fit.translation.forecasting.forecast(fit.result, fixtures)
    win, draw, loss = listed(chances)
    return Prediction(
        rows=None,
        columns=None,
        details={"win": win, "draw": draw, "loss": loss},
        cells=win,
        unknown_labels=unknown,
        notes=notes,
    )


def _cells(fit: Fit, cells: Sequence[Sequence[str]], unknown: list[str]) -> Any:
    """Their values, as a list."""
    view = fit.translation.view
    places = []
    cells = view.asked(cells)
    for k, (_, cell_labels, kept) in enumerate(view.cell_lines(fit.design)):
        labels = [cell[k] for cell in cells]
        places.append(
            np.append(kept, -1)[positions(labels, (cell_labels[i] for i in kept.tolist()))]
        )
        unknown += [labels[i] for i in np.flatnonzero(places[-1] < 0)]
    known = (places[0] >= 0) & (places[1] >= 0)
    i = places[0][known]
    j = places[1][known]
    order = np.where(known, known.cumsum() - 1, -1)
    return listed(np.append(view.predicted(fit, i, j), np.nan)[order])
