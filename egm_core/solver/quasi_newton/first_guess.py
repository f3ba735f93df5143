"""A first map and first effects for a large table."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.kernels.base import Kernel
from egm_core.kernels.departures import departures
from egm_core.kernels.swept.kernel import SweptKernel
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.runtime.threads import Crew

_POWER_STEPS = 4  # Enough for the leading axes, which are all that is wanted.
_SPARE_VECTORS = 4  # They speed the iteration where the next axes are nearly as strong.
_PRIOR_COUNTS = 3  # In the kernel's unit, added to each total so that rare lines do not lead.
_WILDEST = 2  # Rare rows get wild scores, and exp() would make them wilder.
_EMPTY_TOTAL = 0.1  # Of the least count. It stands in for a total of 0, which has no log.
_SMOOTHING = 0.3  # Round enough for single precision.
_LEAST_FITTED = 1e-6  # Of the observed total. A smaller one is lost to rounding in the surplus.


class _Margin(NamedTuple):
    free: bool  # Whether its effects are parameters.
    totals: Floats
    sizes: Floats
    offsets: Floats


def spectral_map(kernel: Kernel, random: np.random.Generator, crew: Crew) -> Points:
    """Correspondence analysis, roughly, by a few steps of subspace iteration."""
    cells = kernel.cells
    geometry = kernel.predictor.map
    points = kernel.predictor.blank()
    operator = departures(cells, crew)
    row_totals, column_totals = (
        view.totals.sum(axis=1, keepdims=True) + _PRIOR_COUNTS * kernel.unit
        for view in (cells, cells.transposed)
    )
    if geometry.tied:
        row_totals = column_totals = (row_totals + column_totals) / 2
        operator = (operator + operator.T) * 0.5
    row_roots = np.sqrt(row_totals)
    column_roots = np.sqrt(column_totals)
    vectors = min(geometry.dimensions + _SPARE_VECTORS, len(row_roots), len(column_roots))
    right = random.normal(size=(len(column_roots), vectors))
    for _ in range(_POWER_STEPS):
        left = np.linalg.qr(operator @ (right / column_roots) / row_roots).Q
        right = operator.T @ (left / row_roots) / column_roots
        crew.check_in()
    if geometry.tied:
        eigenvalues, turn = np.linalg.eigh(left.T @ right)
        strengths = np.abs(eigenvalues[::-1])
        left = right = left @ turn[:, ::-1]
    else:
        right, strengths, turn = np.linalg.svd(right, full_matrices=False)
        left = left @ turn.T
    standard_scores = left / row_roots, right / column_roots
    for side, standard in zip(kernel.predictor.coordinates(points), standard_scores, strict=True):
        scores = (standard * np.sqrt(strengths * cells.total)).T[: geometry.dimensions]
        tamed = scores / np.maximum(1, np.linalg.norm(scores, axis=0) / _WILDEST)
        side[0, : len(scores), : scores.shape[1]] = tamed
    return points


def with_effects(kernel: SweptKernel, theta: Floats) -> Floats:
    """Those of independence, which cost no sweep. `matched` allows for the map."""
    points = kernel.layout.expand(theta)
    level = np.log(kernel.cells.total / kernel.cells.n_observed)
    for side, (free, totals, sizes, offsets) in zip(points, _margins(kernel), strict=True):
        excess = np.log(ratio(totals, sizes, kernel.unit)) - level - offsets
        side[:, 0] = (excess if free else -offsets.mean()) + level / 2
    return _packed(kernel, points)


def matched(kernel: SweptKernel, theta: Floats) -> Floats:
    """One start, after a round of proportional fitting."""
    points = kernel.layout.expand(theta[None])
    margins = _margins(kernel)
    for k in [k for k in SIDES if margins[k].free] or [COLUMNS]:
        free, totals, sizes, _ = margins[k]
        surplus = kernel.sums(points, _SMOOTHING, single=True).gradient[k][0]
        if not np.isfinite(surplus).all():
            surplus = kernel.sums(points, _SMOOTHING, single=False).gradient[k][0]
        fitted = np.maximum(totals + surplus, _LEAST_FITTED * totals)
        shares = totals / fitted if free else kernel.cells.total / fitted.sum()
        points[k][0, 0] += np.log(shares) * ((sizes > 0) | (not free))
    return _packed(kernel, points)[0, :]


def _margins(kernel: SweptKernel) -> tuple[_Margin, _Margin]:
    cells = kernel.cells
    effects = kernel.predictor.effects
    offsets = kernel.predictor.offsets.known
    least = _EMPTY_TOTAL * cells.least_count
    rows = _Margin(
        effects.margins[ROWS].on and not effects.profiled,
        np.maximum(cells.totals.sum(axis=1), least),
        cells.sizes.sum(axis=1),
        offsets.rows,
    )
    columns = _Margin(
        effects.margins[COLUMNS].on,
        np.maximum(cells.transposed.totals.T.ravel(), least),
        cells.transposed.sizes.T.ravel() * 1.0,
        np.tile(offsets.columns, effects.copies),
    )
    return rows, columns


def _packed(kernel: SweptKernel, points: Points) -> Floats:
    """A constant on a side with no effects goes to the other, unless the level takes it."""
    effects = kernel.predictor.effects
    if not (effects.has_level or effects.both):
        holder = int(effects.margins[COLUMNS].on)
        points[holder][:, 0] += points[1 - holder][:, 0, :1]
    return kernel.layout.pack(points)
