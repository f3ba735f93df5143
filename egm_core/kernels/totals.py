"""How the lines' fitted totals move with the parameters. A map's weights follow those totals."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.jacobian import Jacobian
from egm_core.model.likelihoods import NOTHING, Likelihood
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS, SIDES

_LEAST_FILLED = 0.25  # The share of observed cells from which a grid is quicker than a list.


def total_slopes(jacobian: Jacobian) -> tuple[Any, Any]:
    """For the rows and for the columns, an operator of the shape (lines, parameters)."""
    cells = jacobian.kernel.cells
    effects = jacobian.kernel.predictor.effects
    is_filled = cells.n_observed >= _LEAST_FILLED * cells.shape[0] * cells.shape[1]
    if is_filled and not effects.profiled and effects.copies == 1:
        return _OnAGrid(jacobian).operators()
    likelihood = jacobian.kernel.problem.likelihood
    totals = [sparse.csr_array((n_lines, len(jacobian.free))) for n_lines in cells.shape]
    # A log-linear model's effects that are minimised out keep the rows' totals as they are.
    moving = (COLUMNS,) if effects.profiled and likelihood.loglinear else SIDES
    for in_slots in jacobian.bands():
        band = in_slots.in_parameters(jacobian.to_slots)
        slopes = slopes_of_means(likelihood, band.cells.logs)
        for side in moving:
            places = band.cells[side], np.arange(len(slopes))
            by_line: Any = sparse.csr_array((slopes, places), (cells.shape[side], len(slopes)))
            totals[side] += band.sums(by_line)
    return totals[ROWS], totals[COLUMNS]


def slopes_of_means(likelihood: Likelihood, logs: Floats) -> Floats:
    """A cell's information is that slope squared over its variance."""
    if likelihood.loglinear:
        return likelihood.means(logs)
    return np.sqrt(likelihood.information(logs) * likelihood.variances(logs))


class _OnAGrid:
    """It forms no slopes by cell, and makes one pass over the table for each product."""

    def __init__(self, jacobian: Jacobian) -> None:
        self._kernel = kernel = jacobian.kernel
        rows, columns = (slice(0, size) for size in kernel.cells.shape)
        grid = Grid(rows, columns)
        points = kernel.layout.view(jacobian.theta[None])
        logs = kernel.predictor.log_rates(points, grid)[0]
        logs[~kernel.cells.observed(rows)] = NOTHING
        self._slopes = slopes_of_means(kernel.problem.likelihood, logs)
        self._chain = Chain(kernel.predictor, points, grid, FINAL_SMOOTHING)
        self._latest = b"", self._slopes

    def operators(self) -> tuple[Any, Any]:
        size = self._kernel.layout.size
        rows, columns = (
            LinearOperator(
                (self._slopes.shape[side], size),
                partial(self._changes, side),
                partial(self._gradient, side),
                dtype=float,
            )
            for side in SIDES
        )
        return rows, columns

    def _changes(self, side: int, move: Floats) -> Floats:
        """In each total along a move. The two sides ask for the same one in turn."""
        if self._latest[0] != (key := move.tobytes()):
            by_cell = self._chain.along(self._kernel.layout.view(move.reshape(1, -1)))[0]
            by_cell *= self._slopes
            self._latest = key, by_cell
        by_cell = self._latest[1].T if side == COLUMNS else self._latest[1]
        return by_cell @ np.ones(by_cell.shape[1])

    def _gradient(self, side: int, weights: Floats) -> Floats:
        """Of the sum of the totals times these."""
        by_cell = self._slopes * weights.reshape((1, -1) if side == COLUMNS else (-1, 1))
        return self._kernel.layout.pull(self._chain.gradient(by_cell[None]))[0, :]
