"""Many small minimisations that do not depend on each other, advanced together by Newton's method.

This is how a row is placed against columns that stay where they are. Throughout, `points` are
(rows, dimensions).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask

_MOST_STEPS = 60  # A point that still moves after so many is running off.
_TOLERANCE = 1e-9  # A step that changes no digit of a point that anyone reads.
_LONGEST_STEP = 2  # Along each of the curvature's axes. Further off, exp() is no parabola.
_BACKTRACKING = 3  # A step that fails is divided by this.
_ROUNDING = 1e-13  # Of a loss's magnitude: a smaller change is rounding error.
_CLEAR_PROMISE = 1e3  # Times that error. A slope that promises so much is not noise.
_LONGEST_IDLE_STEP = 1e-3  # A longer step must gain something.
_SINGULAR = 1e-12  # Of the largest curvature. No step is taken along an axis with less.


class Derivatives(NamedTuple):
    gradient: Floats  # (rows, dimensions)
    curvature: Floats  # (rows, dimensions, dimensions): the Hessian, or something near it.


class Local(NamedTuple):
    """Each row's loss around its point."""

    loss: Floats  # (rows,)
    magnitude: Floats  # (rows,): the size of the loss's terms, which sets its rounding error.
    derivatives: Callable[[], Derivatives]  # A trial that fails never needs them.


Losses = Callable[[Floats], Local]  # Of some rows, at their points.


class _Footing(NamedTuple):
    """Where each row's step begins."""

    loss: Floats
    rounding: Floats  # The loss's error.
    gradient: Floats


def minimise(
    losses_of: Callable[[Indices], Losses], starts: Floats, tolerance: float = _TOLERANCE
) -> tuple[Floats, Mask]:
    """Each row's best point near its start, and whether it was still on its way at the end.

    `losses_of` is given the numbers of the rows that still move, in order, whenever those change.
    A row has settled once its step is within `tolerance`.
    """
    points = starts.copy()
    rows = np.arange(len(points))
    losses = losses_of(rows)
    here = losses(points)
    stuck = np.zeros(len(rows), dtype=bool)
    for _ in range(_MOST_STEPS):
        derivatives = here.derivatives()
        steps = _newton_steps(derivatives)
        steps[stuck] = 0
        moving = _lengths(steps) > tolerance
        footing = _Footing(here.loss, _ROUNDING * here.magnitude, derivatives.gradient)
        if not moving.all():
            points[rows[~moving]] += steps[~moving]
            rows = rows[moving]
            if not len(rows):
                break
            steps = steps[moving]
            footing = _Footing(*(values[moving] for values in footing))
            losses = losses_of(rows)
        here, stuck = _shorten(steps, losses, points[rows], footing, tolerance)
        steps[stuck] = 0
        points[rows] += steps
    unsettled = np.zeros(len(points), dtype=bool)
    unsettled[rows] = True
    return points, unsettled


def _newton_steps(derivatives: Derivatives) -> Floats:
    """With the curvature's eigenvalues made positive, so that they lead downhill."""
    gradient = _finite(derivatives.gradient)
    curvature = _finite(derivatives.curvature)
    if gradient.shape[1] == 1:  # Its one axis is known.
        return _steps_along(gradient, np.abs(curvature[:, 0]))
    values, vectors = np.linalg.eigh(curvature)
    along = _steps_along(np.vecdot(vectors.mT, gradient[:, None]), np.abs(values))
    return np.asarray(np.vecdot(vectors, along[:, None]))


def _steps_along(slopes: Floats, curvatures: Floats) -> Floats:
    """Each of the curvature's axes. All are (rows, axes)."""
    is_curved = curvatures > _SINGULAR * np.maximum.reduce(curvatures, axis=1, keepdims=True)
    longest = _LONGEST_STEP * curvatures
    capped = np.minimum(np.maximum(slopes, -longest), longest)
    return np.asarray(np.divide(-capped, curvatures, out=np.zeros(slopes.shape), where=is_curved))


def _shorten(
    steps: Floats, losses: Losses, points: Floats, before: _Footing, tolerance: float
) -> tuple[Local, Mask]:
    """Shorten, in place, the steps that fail. Gives the losses at their ends, and who is stuck.

    A row is stuck if no step gains. Past the last point on a line of distances, for example, the
    loss is flat and steps are noise.
    """
    while True:
        trial = losses(points + steps)
        lengths = _lengths(steps)
        if (trial.loss <= before.loss - before.rounding).all():  # As usual, every step gains.
            return trial, lengths <= tolerance
        worse = trial.loss > before.loss + before.rounding
        idle = (trial.loss > before.loss - before.rounding) & (lengths > _LONGEST_IDLE_STEP)
        # A step also gains nothing if it crosses a valley to the same height.
        promising = -np.vecdot(before.gradient, steps) > _CLEAR_PROMISE * before.rounding
        failed = (worse | (idle & promising)) & (lengths > tolerance)
        if not failed.any():
            return trial, idle | (lengths <= tolerance)
        steps[failed] /= _BACKTRACKING


def _finite(values: Floats) -> Floats:
    """Looking first is much quicker than `nan_to_num` on a few rows."""
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def _lengths(steps: Floats) -> Floats:
    return np.asarray(np.maximum.reduce(np.abs(steps), axis=1))
