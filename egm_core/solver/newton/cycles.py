"""Goodman's cycles, which take a plain map's starts most of the way to their basins.

Each line in turn moves along one axis, and its effect follows. That costs a tenth of a Newton step,
and leaves a saddle at once, where Newton's damping would crawl past it.
"""

from itertools import compress

import numpy as np

from egm_core.arrays import Floats, any_in_row
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.solver.runs import Run

_CYCLES = 7  # More gain less than they cost.
_LONGEST_MOVE = 2.0  # In any log rate. Further off, exp() is no parabola.
_POWERS = np.arange(3, dtype=np.int8)


def advance(kernel: DenseKernel, runs: list[Run], penalty: float) -> None:
    """In place. A start that overflows stays where it was."""
    if not runs:
        return
    counts = kernel.rough.counts.values
    starts = np.array([run.theta for run in runs], dtype=counts.dtype)
    rows, columns = points = kernel.layout.expand(starts)
    rates = np.exp(kernel.log_rates(points))
    for _ in range(_CYCLES):
        _move_lines(rows, columns, counts, rates, penalty)
        _move_lines(columns, rows, counts.T, rates.mT, penalty)
    thetas = kernel.layout.pack(points).astype(float)
    is_finite = ~any_in_row(~np.isfinite(thetas))
    if not is_finite.any():
        return
    balanced = kernel.balanced(thetas[is_finite])
    for run, theta in zip(compress(runs, is_finite), balanced, strict=True):
        run.theta = theta


def _move_lines(
    lines: Floats, others: Floats, counts: Floats, rates: Floats, penalty: float
) -> None:
    """One Newton step on each axis, in place on the lines' slots and on the rates.

    The slots are (starts, slots, lines), and the rates (starts, lines, others). Slot 0 is the
    effect, which keeps the line's total as observed. So a coordinate's pull is the counts' sum of
    the others' scores less the fitted sum, and its curvature the total times the scores' variance.
    """
    totals = counts.sum(axis=1)
    for slot in range(1, lines.shape[1]):
        scores = others[:, slot]
        fitted, of_scores, of_squares = (rates @ scores[..., None] ** _POWERS).transpose(2, 0, 1)
        mean = of_scores / fitted
        variance = of_squares / fitted - mean * mean
        pull = scores @ counts.T - totals * mean - penalty * lines[:, slot]
        longest = _LONGEST_MOVE / np.abs(scores).max(axis=1, keepdims=True)
        move = np.minimum(np.maximum(pull / (totals * variance + penalty), -longest), longest)
        lines[:, slot] += move

        rates *= np.exp(move[..., None] * scores[:, None])
        factors = totals / rates.sum(axis=2)
        rates *= factors[..., None]
        lines[:, 0] += np.log(factors)
