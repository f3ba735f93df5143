"""Goodman's cycles, which take a plain map's starts most of the way to their basins.

Each line in turn moves along one axis, and its effect follows. That costs a tenth of a Newton step,
and leaves a saddle at once, where Newton's damping would crawl past it.
"""

from itertools import compress

import numpy as np

from egm_core.arrays import Floats, Mask, any_in_row
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.solver.runs import Run

_CYCLES = 7  # More gain less than they cost.
_CYCLES_ALONE = 3  # Newton's steps cost less for one start, and it is seldom a random one.
_DAMPING = 2e-3  # Of the Newton step that follows, which is near its optimum.
_LONGEST_MOVE = 2.0  # In any log rate. Further off, exp() is no parabola.
_MOST_IN_DOUBLE = 1_000  # Cells of all the starts. With fewer, single precision saves nothing.
_MET = 0.25  # Of the mean strength of the axes that are left over.


def advance(kernel: DenseKernel, runs: list[Run], penalty: float) -> list[Run]:
    """In place. Gives the later starts that have met the first. One that overflows stays put."""
    if not runs:
        return []
    is_large = len(runs) * kernel.cells.n_observed > _MOST_IN_DOUBLE
    counts = (kernel.rough if is_large else kernel).counts.values
    starts = np.array([run.theta for run in runs], dtype=counts.dtype)
    rows, columns = points = kernel.layout.expand(starts)
    rates = np.exp(kernel.log_rates(points))
    row_totals = counts.sum(axis=1)
    column_totals = counts.sum(axis=0)
    for _ in range(_CYCLES if len(runs) > 1 else _CYCLES_ALONE):
        _move_lines(rows, columns, counts, row_totals, rates, penalty)
        _move_lines(columns, rows, counts.T, column_totals, rates.mT, penalty)
    thetas = kernel.layout.pack(points).astype(float)
    is_finite = ~any_in_row(~np.isfinite(thetas))
    if not is_finite.any():
        return []
    balanced = kernel.balanced(thetas[is_finite])
    for run, theta in zip(compress(runs, is_finite), balanced, strict=True):
        run.theta = theta
        run.damping = _DAMPING
    if len(runs) == 1:
        return []
    return list(compress(runs[1:], _have_met(counts, rates[0], rates[1:])))


def _have_met(counts: Floats, first: Floats, others: Floats) -> Mask:
    """By Pearson's distance between their rates.

    Another optimum has exchanged an axis for one of those that the first leaves, and so is at
    least about as far from it as those are strong.
    """
    misfit = ((counts - first) ** 2 / first).sum()
    distances: Floats = ((others - first) ** 2 / first).sum(axis=(1, 2))
    return distances < float(_MET * misfit / min(counts.shape))


def _move_lines(
    lines: Floats, others: Floats, counts: Floats, totals: Floats, rates: Floats, penalty: float
) -> None:
    """One Newton step on each axis, in place on the lines' slots and on the rates.

    The slots are (starts, slots, lines), and the rates (starts, lines, others). Slot 0 is the
    effect, which keeps the line's total as observed. So a coordinate's pull is the counts' sum of
    the others' scores less the fitted sum, and its curvature the total times the scores' variance.
    """
    powers = np.ones((3, len(others), others.shape[2]), others.dtype)
    for slot in range(1, lines.shape[1]):
        powers[1] = scores = others[:, slot]
        powers[2] = scores * scores
        fitted, of_scores, of_squares = (rates @ powers.transpose(1, 2, 0)).transpose(2, 0, 1)
        mean = of_scores / fitted
        variance = of_squares / fitted - mean * mean
        pull = scores @ counts.T - totals * mean - penalty * lines[:, slot]
        longest = _LONGEST_MOVE / np.abs(scores).max(axis=1, keepdims=True)
        move = np.minimum(np.maximum(pull / (totals * variance + penalty), -longest), longest)
        lines[:, slot] += move

        rates *= np.exp(move[..., None] * scores[:, None])
        factors = totals / (rates @ powers[0, 0])
        rates *= factors[..., None]
        lines[:, 0] += np.log(factors)
