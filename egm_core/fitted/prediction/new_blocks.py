"""A new block's columns share each row's effect, so they are fitted together, to fixed rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats, listed, listed_points
from egm_core.data import Table
from egm_core.data.checks import positions
from egm_core.fitted import notes
from egm_core.fitted.estimates import Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import normalise
from egm_core.fitted.prediction.known import KnownTerms
from egm_core.model.design import prepare
from egm_core.model.likelihoods import of_counts
from egm_core.model.task import Task
from egm_core.runtime.monitor import Monitor
from egm_core.schema.base import Note
from egm_core.schema.options import Options
from egm_core.schema.specification import FixedCoordinates, Offsets, Specification
from egm_core.solver.estimators import estimator_for

_STARTS = 4  # Against fixed rows there are few basins.


def place_blocks(fit: Fit, table: Table, known: KnownTerms) -> tuple[Floats, list[str], list[Note]]:
    """The columns' points, the rows that the fit has no point for, and what to beware of."""
    points = dict(zip(fit.rows.labels, listed_points(fit.rows.coordinates), strict=True))
    fixed: dict[str, Any] = {row: points[row] for row in table.rows if points.get(row) is not None}
    placed = np.array([row in fixed for row in table.rows])
    blocks = table.column_blocks or ("new",) * len(table.columns)
    table = replace(table.only(placed[table.row_index]), row_covariates=None, column_blocks=blocks)
    offsets = None
    rows = positions(table.rows, fit.design.rows.kept_labels)
    if known.logs.any() or known.lacking.any():
        needed = np.zeros(known.logs.shape, dtype=bool)
        needed[:, rows[placed]] = ~np.isnan(table.dense()[placed]).T
        known.require(needed)
        offsets = Offsets.model_construct(cells=listed(known.logs.T[rows]))
    theta = fit.design.problem.likelihood.dispersion
    model = Specification(
        geometry=fit.design.task.model.geometry,
        dimensions=fit.dimensions,
        column_effects=fit.design.task.model.column_effects,
        fixed_coordinates=FixedCoordinates.model_construct(rows=fixed, columns={}),
        offsets=offsets,
        distribution="negative_binomial" if theta else "poisson",
        dispersion=theta,
    )
    options = Options(penalty=fit.penalty or "auto", starts=_STARTS, seed=fit.design.options.seed)
    design = prepare(Task(table, model, likelihood=of_counts(model)), options)
    found = estimator_for(design).estimate(design.problem, Monitor(options))
    parameters = normalise(design, found.kernel, found.run.theta).parameters
    return (
        Placement.of(parameters, design.order[1], design.columns).coordinates,
        [row for row in table.rows if row not in fixed],
        [note for note in notes.escape(design, found) if note.code == "no_finite_optimum"],
    )
