"""A first map and first effects for a small table."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.points import COLUMNS, ROWS, Points

_PRIOR = 0.5  # It is added to each count, so that a zero has a log.
_PRIOR_SHARE = 0.25  # Of a typical count, if that is less.
_WILDEST = 3  # Rare rows get wild scores, and exp() would make them wilder.
_EMPTY_TOTAL = 0.1  # In the kernel's unit. It stands in for a total of 0, which has no log.
_UNSEEN = -1e300  # A missing cell's log rate. Minus infinity would give NaN.
# Of 2,700 simulated tables, a quarter were below this. Another start won on 94, none below 1.14.
_CLEAR_LEAD = 1.1
_TINY = np.finfo(float).tiny
_NO_AXIS = 1e-3  # A weaker axis leads nothing.


class Spectrum:
    """The weighted SVD of the log ratio of the counts to the model without a map."""

    def __init__(self, kernel: DenseKernel) -> None:
        self._kernel = kernel
        self._ratios = _log_ratios(kernel)
        row_shares, column_shares = _shares(kernel)
        self._row_roots = np.sqrt(row_shares)
        self._column_roots = np.sqrt(column_shares)
        left_over = _left_for_the_map(kernel, self._ratios, row_shares, column_shares)
        weighted = left_over * self._row_roots[:, None] * self._column_roots
        geometry = kernel.predictor.map
        axes = _leading_axes(weighted, geometry.dimensions + 1, tied=geometry.tied)
        self._strengths, self._left, self._right = axes

    def map(self) -> Points:
        """Its leading axes as one start, with no effects."""
        predictor = self._kernel.predictor
        axes = slice(min(len(self._strengths), predictor.map.dimensions))
        scales = np.sqrt(self._strengths[axes, None])
        points = predictor.blank()
        x, y = predictor.coordinates(points)
        rows = scales * self._left[axes] / self._row_roots
        columns = scales * self._right[axes] / self._column_roots
        x[0, axes] = rows.clip(-_WILDEST, _WILDEST)
        y[0, axes, : columns.shape[1]] = columns.clip(-_WILDEST, _WILDEST)
        return points

    @property
    def has_a_clear_lead(self) -> bool:
        """Whether the last axis is so far ahead of the next that they cannot change places.

        This is `lead.py`'s question, asked of the counts themselves before any start.
        """
        last, following = self._strengths[-2:]
        return bool(following * np.exp(2 * self._ratios.std()) + _NO_AXIS < _CLEAR_LEAD * last)


def _left_for_the_map(
    kernel: DenseKernel, ratios: Floats, row_shares: Floats, column_shares: Floats
) -> Floats:
    """What the effects will take up, or the map cannot, must not use up an axis."""
    margins = kernel.predictor.effects.margins
    restrictions = kernel.predictor.map.restrictions
    if margins[COLUMNS].free:
        ratios = ratios - row_shares @ ratios
    if margins[ROWS].free:
        ratios = ratios - (ratios @ column_shares)[:, None]
    if (basis := restrictions[ROWS].basis) is not None:
        ratios = basis @ (basis.T @ ratios)
    if (basis := restrictions[COLUMNS].basis) is not None:
        ratios = (ratios @ basis) @ basis.T
    return ratios


def _log_ratios(kernel: DenseKernel) -> Floats:
    """Of the counts to the model without a map, (rows, columns)."""
    predictor = kernel.predictor
    no_map = predictor.blank()
    _match_totals(kernel, no_map, every_effect=not predictor.map.mimics_effects)
    expected = np.exp(kernel.log_rates(no_map)[0])
    prior = min(_PRIOR, _PRIOR_SHARE * kernel.unit)
    ratios = np.log((kernel.counts.values + prior) / (expected + prior))
    return np.asarray(ratios.reshape(len(ratios), predictor.effects.copies, -1).sum(axis=1))


def _shares(kernel: DenseKernel) -> tuple[Floats, Floats]:
    """Each row's and each column's share of the counts. None is 0."""
    counts = kernel.counts.values
    by_copy = counts.reshape(len(counts), kernel.predictor.effects.copies, -1)
    rows = by_copy.sum(axis=(1, 2)) + kernel.unit
    columns = by_copy.sum(axis=(0, 1)) + kernel.unit
    if kernel.predictor.map.tied:
        rows = columns = rows + columns
    return rows / rows.sum(), columns / columns.sum()


def _leading_axes(matrix: Floats, count: int, *, tied: bool) -> tuple[Floats, Floats, Floats]:
    """Singular values, and vectors as (axes, lines). If tied, those of the symmetric part."""
    if tied:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix + matrix.T)
        vectors = eigenvectors.T[::-1][:count]
        return np.abs(eigenvalues[::-1][:count]) / 2, vectors, vectors
    right = np.linalg.eigh(matrix.T @ matrix)[1].T[::-1][:count]
    left = right @ matrix.T
    strengths = np.sqrt(np.vecdot(left, left))
    return strengths, left / np.maximum(strengths, _TINY)[:, None], right


def with_effects(kernel: DenseKernel, theta: Floats) -> Floats:
    """The same maps, with effects that match the totals. Both are (starts, parameters)."""
    points = kernel.layout.expand(theta)
    points.rows[:, 0] = points.columns[:, 0] = 0
    for first in range(0, len(theta), kernel.batch_size):
        _match_totals(kernel, points.at(slice(first, first + kernel.batch_size)))
    return kernel.layout.pack(points)


def _match_totals(kernel: DenseKernel, points: Points, *, every_effect: bool = False) -> None:
    """Proportional fitting on the log scale, in place on the points' effects."""
    margins = kernel.predictor.effects.margins
    complete = kernel.counts.observed is None
    logs = kernel.predictor.log_rates(points, kernel.grid)
    sweep: list[tuple[tuple[int, ...], Floats]] = [
        ((2 - side,), points.effects[side])
        for side in (COLUMNS, ROWS)
        if margins[side].on or every_effect
    ]
    if kernel.predictor.effects.scales and not sweep:
        sweep.append(((1, 2), points.effects.columns))
    for axes, effects in sweep * (1 if complete else len(sweep)):
        seen = kernel.counts.masked(logs, _UNSEEN)
        peak = seen.max(axis=axes, keepdims=True)
        fitted = np.exp(seen - peak).sum(axis=axes, keepdims=True)
        totals = kernel.counts.values[None].sum(axis=axes, keepdims=True)
        totals[totals == 0] = _EMPTY_TOTAL * kernel.unit
        shift = np.log(totals / fitted) - peak
        if not complete:
            shift[peak <= _UNSEEN] = 0
        logs += shift
        effects += shift.reshape(len(logs), -1)
