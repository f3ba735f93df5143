"""The few sums that a block of columns takes from the rest of a joint fit."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.fitted.fit import Fit
from egm_core.inference.variation import seen
from egm_core.inference.variation.block_weights import BlockWeights, of_middles
from egm_core.inference.variation.seen import moments_of_lines, on_side
from egm_core.inference.variation.stand_ins import chances_in
from egm_core.kernels.chain import Chain
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS


def are_complete(fit: Fit) -> bool:
    """Whether it has an inner product, and every line has its parameters to itself."""
    layout = fit.kernel.layout
    predictor = layout.predictor
    is_free = layout.rows_are_private and layout.columns.one_to_one
    is_free &= fit.dimensions > 0
    has_blocks = (
        predictor.effects.profiled and predictor.effects.margins[COLUMNS].blocks is not None
    )
    return is_free and has_blocks and predictor.separable and seen.are_complete(fit)


class Gradients(NamedTuple):
    """Of some sums."""

    in_parameters: Floats  # (sums, parameters), at fixed totals.
    in_totals: Floats  # (sums, columns): in the relative change of each one's total.


def gradients(fit: Fit, theta: Floats) -> Gradients:
    """Of each side's moments, and of the parts of the main effect."""
    sums = _Sums(fit, theta)
    found = [*sums.of_moments(), sums.of_all_totals(), *sums.of_level()]
    if fit.kernel.predictor.map.restrictions[COLUMNS].known:
        found.append(sums.of_middles())
    if not fit.design.problem.predictor.separable:  # It was only solved as an inner product.
        found += sums.of_squares()
    in_parameters, in_totals = map(np.vstack, zip(*found, strict=True))
    return Gradients(in_parameters, in_totals * (fit.design.options.weighting == "marginal"))


class _Sums:
    def __init__(self, fit: Fit, theta: Floats) -> None:
        self._fit = fit
        self._layout = layout = fit.kernel.layout
        self._blocks = fit.design.cells.columns.blocks
        self._points = layout.view(theta[None])
        self._shares, self._answered = BlockWeights.of(fit)
        self._in_level = self._answered * self._shares  # Each cell's weight in the main effect.
        self._row_slopes = moments_of_lines(layout, self._points.rows[0])[1]
        centred = self._from_centres(self._points.columns[0])
        self._column_moments, self._column_slopes = moments_of_lines(layout, centred)

    def _from_centres(self, values: Floats) -> Floats:
        """Along the last axis, which has the columns."""
        blocks = self._blocks
        return np.array(
            [line - np.bincount(blocks, line * self._shares)[blocks] for line in values]
        )

    def _of_side(self, side: int, slopes: Floats, in_totals: Floats | float = 0.0) -> Gradients:
        """From slopes in one side's slots, (sums, slots, lines)."""
        in_parameters = self._layout.pull(on_side(self._layout, side, slopes))
        return Gradients(in_parameters, in_totals + np.zeros((len(slopes), len(self._blocks))))

    def of_moments(self) -> list[Gradients]:
        row_weights, weights = self._fit.weights
        return [
            self._of_side(ROWS, self._row_slopes * row_weights),
            self._of_side(COLUMNS, self._column_slopes * weights, self._column_moments * weights),
        ]

    def of_all_totals(self) -> Gradients:
        return Gradients(np.zeros((1, self._layout.size)), self._fit.weights.columns[None])

    def of_level(self) -> list[Gradients]:
        """The main effect is the mean of each row's log rates in each block that it answered.

        Fixed points or effects are not centred, and leave only some of its three parts.
        """
        layout = self._layout
        cells = self._fit.design.cells
        grid = Grid(*(slice(0, size) for size in cells.shape))
        chain = Chain(layout.predictor, self._points, grid, 0.0)
        chances = ratio(chances_in(self._fit), cells.totals[:, self._blocks])
        of_own_effects = layout.pull(chain.gradient((self._answered * chances)[None]))

        x, y = layout.predictor.coordinates(self._points.at(0))
        centred_logs = self._column_moments[0] + x.T @ self._from_centres(y)
        of_means = Gradients(
            layout.pull(chain.gradient(self._in_level[None])),
            (self._in_level * centred_logs).sum(axis=0, keepdims=True),
        )
        weights = self._in_level.sum(axis=0)
        of_effects = self._column_slopes[:1] * weights, self._column_moments[:1] * weights
        return [
            Gradients(of_own_effects, np.zeros((1, len(weights)))),
            of_means,
            self._of_side(COLUMNS, *of_effects),
        ]

    def of_middles(self) -> Gradients:
        slots = self._points.columns[0]
        is_fitted = self._fit.weights.columns > 0
        slopes = [of_middles(slots, axis, self._blocks, is_fitted) for axis in slots[1:]]
        return self._of_side(COLUMNS, np.array(slopes))

    def of_squares(self) -> list[Gradients]:
        """A squared distance's level also has the points' squares, weighted as its cells are."""
        weights = self._in_level.sum(axis=0)
        in_totals = self._from_centres(self._column_moments) * weights
        return [
            self._of_side(ROWS, self._row_slopes * self._in_level.sum(axis=1)),
            self._of_side(COLUMNS, self._column_slopes * weights, in_totals),
        ]
