"""A moving map's first start: the map in which no row moves.

From most others, some periods would come to rest as mirror images of the rest.
"""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Indices, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Translation
from egm_core.model.design import Design, prepare
from egm_core.model.likelihoods import Poisson
from egm_core.runtime.monitor import Monitor
from egm_core.schema.errors import EgmError
from egm_core.solver.estimators import Earlier, estimator_for


def pooled_starts(translation: Translation, design: Design, monitor: Monitor) -> list[Earlier]:
    """None if the fit has no time, needs no start, or has too few rows for a map without time."""
    timeline = design.task.timeline
    term = design.problem.predictor.map
    if not timeline or term.linear or term.restrictions[1].scores:
        return []
    task = replace(
        design.task,
        table=_pooled(design.task.table, timeline.labels, timeline.owners),
        model=design.task.model.model_copy(update={"dimensions": term.dimensions, "offsets": None}),
        likelihood=Poisson(),
        timeline=None,
    )
    changes = {"starts": 1, "penalty": 1.0, "estimator": "penalized", "positive_labels": []}
    options = design.options.model_copy(update=changes)
    try:
        pooled = prepare(task, options, monitor.crew)
    except EgmError:
        return []
    aside = monitor.aside(options)
    found = estimator_for(pooled).estimate(pooled.problem, aside)
    estimates = Fit.of(Translation(translation.model, task), pooled, found, aside).estimates
    return [Earlier(translation.view.unshown(estimates).start(design))]


def _pooled(table: Table, labels: Labels, owners: Indices) -> Table:
    """Each owner's rows added up. A cell is missing if it is so in all of them."""
    width = np.int64(len(table.columns))
    keys = owners[table.row_index] * width + table.column_index
    keys, cells, n_stored = np.unique(keys, return_inverse=True, return_counts=True)
    rows, columns = np.divmod(keys, width)
    n_gaps = sums(cells, np.isnan(table.values), len(keys))
    n_periods = np.bincount(owners)[rows] if table.absent == "zero" else n_stored
    totals = sums(cells, np.nan_to_num(table.values), len(keys))
    return replace(
        table,
        rows=labels,
        row_index=rows.astype(np.int32),
        column_index=columns.astype(np.int32),
        values=np.where(n_gaps == n_periods, np.nan, totals),
        case_weights=None,
        times=None,
        owners=None,
    )
