"""A first map and first effects for a small table."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.points import COLUMNS, ROWS, Points

_PRIOR, _PRIOR_SHARE = (
    0.5,
    0.25,
)  # Added to each count before its log: half, or less of small units.
_WILDEST = 3  # Rare rows get wild scores, and exp() would make them wilder.
_EMPTY_TOTAL = 0.1  # In the kernel's unit. It stands in for a total of 0, which has no log.
_UNSEEN = -1e300
# Half of 4,000 simulated tables were below this. Another start won on 105, none below 1.4.
_CLEAR_LEAD, _NO_AXIS = 1.25, 1e-3


def spectral_map(kernel: DenseKernel) -> Points:
    """The weighted SVD of the log ratio of the counts to the model without a map."""
    predictor = kernel.predictor
    counts = kernel.counts.values
    unit = kernel.unit
    own = predictor.map
    effects = predictor.effects
    points = predictor.blank()
    _match_totals(kernel, plain := predictor.blank(), every_effect=not own.mimics_effects)
    expected = np.exp(kernel.log_rates(plain)[0])
    prior = min(_PRIOR, _PRIOR_SHARE * unit)
    by_copy = len(expected), effects.copies, -1
    ratios = np.log((counts + prior) / (expected + prior)).reshape(by_copy).sum(axis=1)
    r, c = (counts.reshape(by_copy).sum(axis=axes) + unit for axes in ((1, 2), (0, 1)))
    if own.tied:
        r = c = r + c
    r = r / r.sum()
    c = c / c.sum()
    # What the effects will take up must not use up an axis.
    if effects.margins[COLUMNS].free:
        ratios -= r @ ratios
    if effects.margins[ROWS].free:
        ratios -= (ratios @ c)[:, None]
    r = np.sqrt(r)
    c = np.sqrt(c)
    p = own.dimensions
    if (basis := own.restrictions[ROWS].basis) is not None:
        ratios = basis @ (basis.T @ ratios)
    if (basis := own.restrictions[COLUMNS].basis) is not None:
        ratios = (ratios @ basis) @ basis.T
    weighted = ratios * r[:, None] * c
    if own.tied:
        strengths, vectors = np.linalg.eigh(weighted + weighted.T)
        strengths = np.abs(strengths[::-1][:p]) / 2
        left = vectors.T[::-1][:p]
        right = left
    else:
        right = np.linalg.eigh(weighted.T @ weighted)[1].T[::-1][:p]
        left = right @ weighted.T
        strengths = np.linalg.norm(left, axis=1)
        left = left / np.maximum(strengths, np.finfo(float).tiny)[:, None]
    root = np.sqrt(strengths)[:, None]
    (x, y) = predictor.coordinates(points)
    x[0, : len(root)] = np.clip(root * left / r, -_WILDEST, _WILDEST)
    y[0, : len(root), : len(c)] = np.clip(root * right / c, -_WILDEST, _WILDEST)
    return points


def has_a_clear_lead(kernel: DenseKernel) -> bool:
    """Whether the last axis is so far ahead of the next that they cannot change places.

    If the counts were a product of their margins, this would be a weighted PCA, which has no local
    optimum. The more they depart from that, the larger the lead has to be.
    """
    own = kernel.predictor
    counts = kernel.counts.values
    plain = len(own.seats) == 2 and own.map.present and own.effects.both_free
    if not (plain and kernel.problem.likelihood.loglinear):
        return False
    if not all(seat.term.count_is_rank(kernel.cells) for seat in own.seats):
        return False
    total = kernel.cells.total
    prior = min(_PRIOR, _PRIOR_SHARE * kernel.unit)
    r = counts.sum(axis=1) / total
    c = counts.sum(axis=0) / total
    ratios = np.log((counts + prior) / (total * (shares := r[:, None] * c) + prior))
    spread = ratios.std()
    ratios = ratios - r @ ratios
    strengths = np.linalg.svdvals((ratios - (ratios @ c)[:, None]) * np.sqrt(shares))
    last, following = strengths[own.map.dimensions - 1 :][:2]
    return bool(following * np.exp(2 * spread) + _NO_AXIS < _CLEAR_LEAD * last)


def with_effects(kernel: DenseKernel, theta: Floats) -> Floats:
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
