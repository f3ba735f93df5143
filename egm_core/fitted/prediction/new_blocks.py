"""A new block's columns share each row's effect, so they are fitted together, to fixed rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats, listed, listed_or_none
from egm_core.data import Table
from egm_core.fitted import notes
from egm_core.fitted.estimates import Placement
from egm_core.fitted.normalisation import normalise
from egm_core.fitted.prediction.fitted_map import FittedMap
from egm_core.fitted.prediction.known import KnownTerms
from egm_core.fitted.prediction.portions import Circumstances
from egm_core.model.design import prepare
from egm_core.model.likelihoods import of_counts
from egm_core.model.points import COLUMNS, ROWS
from egm_core.model.task import Task
from egm_core.model.terms import GEOMETRIES
from egm_core.runtime.monitor import Monitor
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import Options
from egm_core.schema.specification import FixedCoordinates, Geometry, Offsets, Specification
from egm_core.solver.estimators import estimator_for

_STARTS = 4  # Against fixed rows there are few basins.


def place_blocks(fit: FittedMap, table: Table, circumstances: Circumstances) -> Floats:
    """The columns' points."""
    if fit.layers or table.layers:
        message = "New columns would be a new block, which takes no layers. Fit again with them."
        raise InvalidModelError(message, ("columns",))
    findings = circumstances.findings
    known = KnownTerms(fit, table, COLUMNS, 0, table.columns, circumstances.offsets)
    findings.notes += known.require_offsets(np.ones((len(table.columns), 1), dtype=bool))
    points = zip(table.rows, listed_or_none(_row_points(fit, table)), strict=True)
    lines = fit.sides[ROWS].lines_of(table.rows)
    fixed: dict[str, Any] = {
        row: point
        for (row, point), line in zip(points, lines.tolist(), strict=True)
        if point is not None and line >= 0
    }
    findings.unknown([row for row in table.rows if row not in fixed], ("columns",))
    placed = np.array([row in fixed for row in table.rows])
    blocks = table.column_blocks or ("new",) * len(table.columns)
    table = replace(
        table.only(placed[table.row_index]),
        row_covariates=None,
        cell_covariates=None,  # Their shares are among the offsets.
        column_blocks=blocks,
    )
    offsets = None
    slots = fit.sides[ROWS].slots[lines]
    needed = known.lacking
    if known.logs.any() or needed.any():
        logs = np.broadcast_to(known.logs, needed.shape)
        needed[...] = False
        needed[:, slots[placed]] = ~np.isnan(table.dense()[placed]).T
        known.require(needed)
        offsets = Offsets.model_construct(cells=listed(logs.T[slots]))
    theta = fit.likelihood.dispersion
    assert fit.geometry
    model = Specification(
        geometry=fit.geometry,
        dimensions=fit.dimensions,
        column_effects=fit.sides[COLUMNS].has_effects,
        fixed_coordinates=FixedCoordinates.model_construct(rows=fixed, columns={}),
        offsets=offsets,
        distribution="negative_binomial" if theta else "poisson",
        dispersion=theta,
    )
    options = Options(penalty=fit.penalty or "auto", starts=_STARTS, seed=fit.seed)
    design = prepare(Task(table, model, likelihood=of_counts(model)), options)
    found = estimator_for(design).estimate(design.problem, Monitor(options))
    parameters = normalise(design, found.kernel, found.run.theta).parameters
    findings.notes += [n for n in notes.escape(design, found) if n.code == "no_finite_optimum"]
    solved = Placement.of(parameters, design.order[COLUMNS], design.columns).coordinates
    return _as_reported(fit, solved)


def _row_points(fit: FittedMap, table: Table) -> Floats:
    """Of the table's rows, in the frame of the fit's penalty."""
    rows = fit.sides[ROWS]
    lines = rows.labels.find(table.rows)
    points: Floats = rows.coordinates[lines]
    if frame := rows.frame_of(0):
        return np.asarray((points - frame.origins[rows.blocks[lines]]) @ frame.matrix)
    return points


def _as_reported(fit: FittedMap, points: Floats) -> Floats:
    """From the frame of the penalty. Where each block has its own origin, a new one needs none."""
    columns = fit.sides[COLUMNS]
    if not (frame := columns.frame_of(0)):
        return points
    assert fit.geometry
    is_a_product = fit.geometry is Geometry.SQUARED_DISTANCE and columns.has_effects
    shifts_apart = is_a_product or GEOMETRIES[fit.geometry].shifts_apart
    return np.asarray(points @ np.linalg.pinv(frame.matrix) + frame.origins[0] * (not shifts_apart))
