"""How the lines' fitted totals move with the parameters. A map's weights follow those totals."""

import operator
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
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points

_LEAST_FILLED = 0.25  # The share of observed cells from which a grid is quicker than a list.
_MOST_FORMED = 500_000  # Lines times slots. So few slopes are quickest to form, and then multiply.


def total_slopes(jacobian: Jacobian) -> tuple[Any, Any]:
    """For the rows and for the columns, an operator of the shape (lines, parameters)."""
    cells = jacobian.kernel.cells
    effects = jacobian.kernel.predictor.effects
    is_filled = cells.n_observed >= _LEAST_FILLED * cells.shape[0] * cells.shape[1]
    if is_filled and not effects.profiled and effects.copies == 1:
        on_a_grid = _OnAGrid(jacobian)
        n_slots = sum(map(operator.mul, cells.shape, jacobian.kernel.predictor.widths))
        is_small = max(cells.shape) * n_slots <= _MOST_FORMED
        return on_a_grid.matrices() if is_small else on_a_grid.operators()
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
    """A total weighs its cells as slot 0 does, which is the effect's."""

    def __init__(self, jacobian: Jacobian) -> None:
        self._kernel = kernel = jacobian.kernel
        rows, columns = (slice(0, size) for size in kernel.cells.shape)
        grid = Grid(rows, columns)
        points = kernel.layout.view(jacobian.theta[None])
        logs = kernel.predictor.log_rates(points, grid)[0]
        logs[~kernel.cells.observed(rows)] = NOTHING
        self._slopes = slopes_of_means(kernel.problem.likelihood, logs)
        self._chain = Chain(kernel.predictor, points, grid, FINAL_SMOOTHING)
        self._in_own_slots = self._chain.gradient(self._slopes[None]).at(0)

    def matrices(self) -> tuple[Floats, Floats]:
        cross = self._chain.cross(self._slopes * self._chain.slopes.rows)[0]
        rows, columns = (slopes * np.eye(slopes.shape[1])[:, None] for slopes in self._in_own_slots)
        pull = self._kernel.layout.pull
        of_rows = pull(Points(rows, cross[0]))
        return of_rows, pull(Points(cross[:, :, 0].transpose(2, 0, 1), columns))

    def operators(self) -> tuple[Any, Any]:
        """They make one pass over the table for each product."""
        size = self._kernel.layout.size
        rows, columns = (
            LinearOperator(
                (self._slopes.shape[side], size),
                matvec=partial(self._changes, side),
                matmat=partial(self._changes, side),
                rmatvec=partial(self._gradients, side),
                rmatmat=partial(self._gradients, side),
                dtype=float,
            )
            for side in SIDES
        )
        return rows, columns

    def _changes(self, side: int, moves: Floats) -> Floats:
        """(lines, any): in each total, along moves of the shape (parameters, any)."""
        slots = self._kernel.layout.view(moves.reshape(len(moves), -1).T)
        across = self._chain.across(side, self._slopes, slots[1 - side].T, width=1)
        own = np.einsum("sl,asl->la", self._in_own_slots[side], slots[side])
        return np.asarray(across[:, 0] + own)

    def _gradients(self, side: int, weights: Floats) -> Floats:
        """(parameters, any): of the sums of the totals times the weights, (lines, any)."""
        moves = weights.reshape(len(weights), 1, -1)
        own = self._in_own_slots[side] * moves.T
        other = self._chain.across(1 - side, self._slopes, moves).T
        in_slots = Points(other, own) if side == COLUMNS else Points(own, other)
        return self._kernel.layout.pull(in_slots).T
