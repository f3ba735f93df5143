"""The rows' best effects at one set of points, without laying the table out for a search."""

from functools import partial

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.kernels.groups import adding_up
from egm_core.model.likelihoods import Groups
from egm_core.model.pairs import Grid
from egm_core.model.points import Points

_SAFE_LOG_RATE = 300.0  # Rates that are no further out neither overflow nor vanish.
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
        anchors = partial(anchors_of, rows) if np.abs(logs).max() > _SAFE_LOG_RATE else None
        if not cells.complete:
            logs[~cells.observed(rows)] = -np.inf
        spread = partial(np.take, indices=blocks, axis=-1)
        return Groups(cells.totals[rows], add_up, spread, anchors).shifts(logs)

    def anchors_of(rows: slice, logs: Floats) -> Floats:
        """The log rate of a counted cell in each group."""
        i, j = cells.counted.only(cells.counted.within(rows))
        anchors = np.zeros(cells.totals[rows].shape)
        anchors[i - rows.start, blocks[j]] = logs[i - rows.start, j]
        return anchors

    return np.vstack([of_band(rows) for rows in cells.bands(_BAND_CELLS)])
