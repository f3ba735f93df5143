"""Predict from a fit: place new rows or columns, and give the value of any cell. All by label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import JsonValue
from scipy.special import expit

from egm_core.analysis.restoring import Restored
from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.fitted.prediction.new_lines import NewLines, Placed
from egm_core.runtime.threads import one_blas_thread
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, quoted


class Prediction(Report):
    rows: Placed | None
    columns: Placed | None
    details: dict[str, JsonValue] | None
    """The new rows in the family's own terms."""
    cells: list[float | None] | None
    """For each pair asked for: its expected count, or the probability of a win or of an edge."""
    unknown_labels: list[str]
    """Those that the fit has no estimate for. They were left out."""
    notes: list[Note]


def predict(
    fit: Restored,
    *,
    rows: Table | None = None,
    columns: Table | None = None,
    cells: Sequence[tuple[str, str]] | None = None,
    blocks: dict[str, str] | None = None,
) -> Prediction:
    """`rows` holds new rows' counts in the fit's columns, and `columns` the reverse.

    `blocks` gives the block of each new row, if the fit's rows have blocks.
    """
    if rows is None and columns is None and cells is None:
        raise InvalidModelError("Give rows, columns or cells to predict.")
    new = NewLines(fit, blocks or {})
    details: dict[str, Any] | None = None
    with one_blas_thread(), np.errstate(all="ignore"):
        rows = rows and fit.result.model.new_rows(rows)
        placed_rows, placed_columns = new.place(rows, columns)
        if rows and placed_rows and fit.translation.place:
            blank = [np.nan] * fit.design.structure.dimensions
            points = np.array([point or blank for point in placed_rows.coordinates])
            details = fit.translation.place(fit.solution, rows, points)
        values = None if cells is None else _cells(fit, cells, new.unknown)
    notes = new.notes
    if unknown := list(dict.fromkeys(new.unknown)):
        notes.append(
            Note(code="unknown_labels", message=f"The fit has no estimate for {quoted(unknown)}.")
        )
    return Prediction(
        rows=placed_rows,
        columns=placed_columns,
        details=details,
        cells=values,
        unknown_labels=unknown,
        notes=notes,
    )


def _cells(fit: Restored, cells: Sequence[tuple[str, str]], unknown: list[str]) -> Any:
    design, parameters, paired = fit.design, fit.parameters, fit.design.task.internal_rows
    axes = (design.columns, design.columns) if paired else (design.rows, design.columns)
    places = []
    for k, axis in enumerate(axes):
        position = {axis.labels[index]: own for own, index in enumerate(axis.kept)}
        unknown += [cell[k] for cell in cells if cell[k] not in position]
        places.append(np.array([position.get(cell[k], -1) for cell in cells], dtype=int))
    i, j = axes[0].kept[places[0]], axes[1].kept[places[1]]
    known = (places[0] >= 0) & (places[1] >= 0)
    if paired:  # The row's share of what passes between the two.
        strengths, parts = parameters.columns.effects[:, 0], fit.solution.parts[1]
        known &= parts[places[0]] == parts[places[1]]
        return listed(np.where(known, expit(strengths[i] - strengths[j]), np.nan))
    logs = parameters.log_rates_at(i, j) + design.cells.offsets(
        *(places[::-1] if design.transposed else places)
    )
    own, other = fit.solution.parts[::-1] if design.transposed else fit.solution.parts
    known &= own[places[0]] == other[places[1]]
    values = expit(logs) if design.task.binary else np.exp(logs)
    values = np.where(
        (i == j) & ~np.isnan(design.free_diagonal[i]), design.free_diagonal[i], values
    )
    return listed(np.where(known, values, np.nan))
