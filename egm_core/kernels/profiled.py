"""The rows' best effects at one set of points, without laying the table out for a search."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.kernels.groups import adding_up
from egm_core.model.likelihoods import NOTHING, Groups
from egm_core.model.pairs import Grid
from egm_core.model.points import Points

_BAND_CELLS = 40_000  # Their working copies stay in the cache.


def best_effects(kernel: Kernel, points: Points) -> Floats:
    """As `Kernel.profiled_effects`. Under a log-linear likelihood they have a closed form."""
    cells = kernel.cells
    predictor = kernel.predictor
    if not (kernel.problem.likelihood.loglinear and cells.full and predictor.effects.copies == 1):
        return kernel.profiled_effects(points)
    blocks = cells.columns.blocks
    add_up = adding_up(blocks, cells.totals.shape[1])

    def of_band(rows: slice) -> Floats:
        logs = predictor.log_rates(points, Grid(rows, slice(0, len(blocks))))[0]
        if not cells.complete:
            logs[~cells.observed(rows)] = NOTHING
        totals = cells.totals[rows]
        i, j = cells.counted.only(cells.counted.within(rows))
        i = (i - rows.start).astype(np.intp)
        anchors = np.zeros(totals.shape)
        anchors.reshape(-1)[i * totals.shape[1] + blocks.take(j)] = logs.take(i * len(blocks) + j)
        groups = Groups(
            totals, add_up, lambda by_group: by_group.take(blocks, -1), lambda _: anchors
        )
        return groups.shifts(logs)

    return np.vstack([of_band(rows) for rows in cells.bands(_BAND_CELLS)])
