"""The fitted value of any cell, by label."""

from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.fitted.prediction.facing import interactions
from egm_core.fitted.prediction.findings import Findings
from egm_core.fitted.prediction.fitted_map import CellsLeftOutError, FittedMap
from egm_core.model.line_fields import line_name
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.schema.errors import InvalidModelError

_PLACE = ("cells",)


def cell_values(fit: FittedMap, cells: Sequence[Sequence[str]], findings: Findings) -> Floats:
    """NaN where a label has no estimate, or a cell lacks its offset or its covariates."""
    if any(len(cell) != 2 + bool(fit.layers) for cell in cells):
        message = "Each cell is a row's label and a column's."
        if fit.layers:
            message = "The fit has layers, so give each cell as a row, a column and a layer."
        raise InvalidModelError(message, _PLACE)
    if not fit.has_its_cells:
        raise CellsLeftOutError
    i, j = (_lines(fit, cells, side, findings) for side in SIDES)
    is_known = (i >= 0) & (j >= 0)
    i = i[is_known]
    j = j[is_known]
    values = np.full(len(cells), np.nan)
    by_formula = fit.likelihood.means(_log_rates(fit, i, j)) if fit.geometry else fit.unlisted
    values[is_known] = fit.exact.at(i, j, otherwise=by_formula)
    return values


def _lines(
    fit: FittedMap, cells: Sequence[Sequence[str]], side: int, findings: Findings
) -> Indices:
    """Each cell's on one side, or -1."""
    names = [line_name(cell[side], cell[2]) if fit.layers else cell[side] for cell in cells]
    lines = fit.sides[side].lines_of(names)
    if fit.latest and side == ROWS:  # A row's own label stands for it at its last time.
        lasts = fit.latest.entries[fit.latest.labels.find(names)]
        lines = np.where(lasts >= 0, lasts, lines)
    findings.unknown([names[k] for k in np.flatnonzero(lines < 0)], _PLACE)
    return lines


def _log_rates(fit: FittedMap, i: Indices, j: Indices) -> Floats:
    """Of the cells (i[k], j[k])."""
    assert fit.geometry
    rows = fit.sides[ROWS]
    columns = fit.sides[COLUMNS]
    weights = fit.axis_weights
    if weights is not None:
        weights = weights[i // (len(rows.labels) // len(fit.layers))]
    logs = interactions(fit.geometry, rows.coordinates[i], columns.coordinates[j], weights)
    logs += rows.effects[i, columns.blocks[j]] + columns.effects[j, rows.blocks[i]]
    logs += fit.main_effect
    for side, lines in ((rows, i), (columns, j)):
        if side.offsets is not None:
            logs += side.offsets[lines]
    if fit.has_cell_offsets:
        logs += fit.cell_offsets.at(i, j)
    if fit.coefficients is not None:
        logs += fit.covariate_shares.at(i, j)
    for term in fit.further:
        logs += term.at(i, j)
    return np.where(fit.are_linked(i, j), logs, np.nan)
