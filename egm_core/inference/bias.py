"""Intervals that allow for two biases: a penalty shrinks every estimate, and noise in the points
inflates the strength of their axis.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, or_zero, pieces, ratio, sums
from egm_core.fitted.noise import quantile
from egm_core.inference.quantities import Intervals, Quantities
from egm_core.inference.variation import Variation
from egm_core.model.points import COLUMNS, ROWS
from egm_core.schema.uncertainty import Noise

_AT_ONCE = 50_000  # Of the deviations. Their working copies stay in the cache.


class _Strengths(NamedTuple):
    """Some strengths, and the share of the rows' and the columns' spread that is noise."""

    positions: Indices  # Among the quantities.
    row_shares: Floats
    column_shares: Floats
    is_signed: bool = False


class _Scatter(NamedTuple):
    """The deviations. Those `by_line` move each line alone, and so cannot move the whole map."""

    deviations: Floats
    by_line: slice = slice(0)


def allowing_for_bias(
    quantities: Quantities,
    variation: Variation,
    errors: Floats,
    deviations: Floats,
    noise: Noise,
    by_line: slice = slice(0),
) -> Intervals:
    """They always hold the estimate. `variation` is of the fit, or of one that is less shrunk."""
    values = quantities.values
    reach = errors * quantile(noise, quantities.fit.design.options.confidence)
    anchor = (
        values if variation.fit is quantities.fit else _finite(quantities.of(variation.fit), values)
    )
    reach *= _blurring(quantities, anchor, errors)
    inflated = list(_strengths(quantities, anchor, _Scatter(deviations, by_line)))

    def around(centres: Floats) -> Intervals:
        figures = np.array([centres, centres - reach, centres + reach])
        for strengths in inflated:
            figures[:, strengths.positions] = _deflated(figures[:, strengths.positions], strengths)
        return Intervals(*figures)

    intervals = around(anchor)
    if variation.fit.penalty:
        # Few counts drive points outwards, by an unknown part of what the penalty draws them in.
        with np.errstate(all="ignore"):
            unshrunk = quantities.of(variation.at(variation.unshrinking()))
            shrinkage = unshrunk - quantities.of(variation.unmoved)
        outer = around(_finite(anchor + shrinkage, anchor))
        middles = (intervals.centres + outer.centres) / 2
        intervals = intervals.holding(outer)._replace(centres=middles)
    return intervals.holding(Intervals(values, values, values))


def positions_of_strengths(quantities: Quantities, deviations: Floats) -> Indices:
    """The estimates that noise inflates."""
    inflated = _strengths(quantities, quantities.values, _Scatter(deviations))
    return np.concatenate([np.zeros(0, int), *(strengths.positions for strengths in inflated)])


def _blurring(quantities: Quantities, values: Floats, errors: Floats) -> Floats:
    """What to widen each interval by. NaN, for no end, where a pattern may be all noise.

    The information on a pattern's strength counts the pattern's own noise as if it were pattern.
    """
    factors = np.ones(len(values))
    details = quantities.fit.interpretation[0]
    for name, pattern in details.multiplies.items() if details else ():
        cells = quantities.detail(pattern)
        cells = cells[errors[cells] > 0]
        signal = np.mean((values[cells] / errors[cells]) ** 2) if len(cells) else np.inf
        strengths = quantities.detail(name)
        factors[strengths[errors[strengths] > 0]] = 1 / (1 - 1 / signal) if signal > 1 else np.nan
    return factors


def _finite(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isfinite(values), values, otherwise)


def _deflated(figures: Floats, strengths: _Strengths) -> Floats:
    """For estimates and their two limits, (3, strengths): the truths that would give those.

    With noise A and B in the two sides, a singular value s is seen as the root of
    (s^2 + A)(s^2 + B) / s^2. Noise alone shows sqrt(A) + sqrt(B), so nothing less is evidence.
    """
    signs = np.where(figures[0] < 0, -1, 1)
    seen = figures * signs
    rows = strengths.row_shares * seen[0] ** 2
    columns = strengths.column_shares * seen[0] ** 2
    middle = (seen**2 - rows - columns) / 2
    truths = np.sqrt((middle + np.sqrt((middle**2 - rows * columns).clip(0))).clip(0))
    unclear = np.minimum(seen, 0) if strengths.is_signed else 0 * seen
    truths = signs * np.where(seen > np.sqrt(rows) + np.sqrt(columns), truths, unclear)
    return np.vstack([truths[:1], np.sort(truths[1:], axis=0)])


def _strengths(quantities: Quantities, values: Floats, scatter: _Scatter) -> Iterator[_Strengths]:
    fit = quantities.fit
    reports = fit.shown.reports
    layers = reports.get("layers")
    has_layer_strengths = bool(layers and layers.association and fit.dimensions)
    if fit.dimensions and (fit.shown.association is not None or has_layer_strengths):
        columns = _shares_by_map(quantities, values, scatter, COLUMNS)
        # A law's spread has none of the rows' noise.
        rows = 0 * columns if fit.law else _shares_by_map(quantities, values, scatter, ROWS)
        if fit.shown.association is not None:
            yield _Strengths(quantities.association, rows[0], columns[0])
        if layers and has_layer_strengths:
            known = ~np.isnan(np.array(layers.association, dtype=float))
            rows, columns = (np.broadcast_to(side, known.shape)[known] for side in (rows, columns))
            positions = quantities.field("layers", "association")
            yield _Strengths(
                positions, rows, columns, is_signed=not fit.parameters.predictor.map.rotates
            )
    if skew := reports.get("skew"):
        placed = np.array([point is not None for point in skew.coordinates])
        positions = quantities.field("skew", "coordinates").reshape(-1, 2)
        weights = _weights(quantities, 1, len(placed))[placed]
        shares = _noise_shares(values[positions], scatter.deviations[:, positions], weights)
        share = shares.mean(keepdims=True)
        yield _Strengths(quantities.field("skew", "association"), share, share)


def _shares_by_map(quantities: Quantities, values: Floats, scatter: _Scatter, side: int) -> Floats:
    """(maps, axes). There is one map, unless each layer has its own."""
    points = quantities.points(values, side)
    moves = quantities.points(scatter.deviations, side)
    design = quantities.fit.design
    size = len((design.rows, design.columns)[side].fields.categories)
    weights = _weights(quantities, side, size)
    maps = (slice(first, first + size) for first in range(0, len(points), size))
    return np.array(
        [_noise_shares(points[lines], moves[:, lines], weights, scatter.by_line) for lines in maps]
    )


def _weights(quantities: Quantities, side: int, size: int) -> Floats:
    """Of one side of the table, pooled over its layers."""
    fit = quantities.fit
    problem_side = fit.design.order[side]
    return sums(fit.design.axes[problem_side].categories, fit.weights[problem_side], size)


def _noise_shares(
    points: Floats, moves: Floats, weights: Floats, by_line: slice = slice(0)
) -> Floats:
    """For each axis, the points' variance over their spread. `moves` is (any, lines, axes).

    A move that only shifts, stretches or turns the map adds nothing to its spread.
    """
    placed = ~np.isnan(points).any(axis=1)
    roots = np.sqrt(weights[placed])[:, None]
    axes = points[placed] * roots
    basis = np.linalg.qr(np.hstack([roots, axes])).Q
    variances = np.zeros(points.shape[1])
    is_of_whole_map = np.ones(len(moves), dtype=bool)
    is_of_whole_map[by_line] = False
    for some in pieces(0, len(moves), max(_AT_ONCE // max(points.size, 1), 1)):
        weighted = or_zero(moves[some].mT.compress(placed, axis=2)) * roots.T
        within = weighted[is_of_whole_map[some]] @ basis
        variances += np.vecdot(weighted, weighted).sum(axis=0)
        variances -= np.vecdot(within, within).sum(axis=0)
    return ratio(variances.clip(0), np.einsum("ik,ik->k", axes, axes))
