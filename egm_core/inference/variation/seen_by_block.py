"""The few sums that a block of columns takes from the rest of a joint fit."""

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.fitted.fit import Fit
from egm_core.inference.variation import seen
from egm_core.inference.variation.block_weights import BlockWeights
from egm_core.inference.variation.seen import moments_of_lines, on_side
from egm_core.inference.variation.stand_ins import chances_in
from egm_core.kernels.chain import Chain
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS


def are_complete(fit: Fit) -> bool:
    """Whether it has a free inner product, and every line has its parameters to itself."""
    layout = fit.kernel.layout
    predictor = layout.predictor
    is_free = layout.rows_are_private and layout.columns.one_to_one
    is_free &= fit.dimensions > 0 and not predictor.map.fixes_points
    has_blocks = (
        predictor.effects.profiled and predictor.effects.margins[COLUMNS].blocks is not None
    )
    return is_free and has_blocks and predictor.separable and seen.are_complete(fit)


def gradients(fit: Fit, theta: Floats) -> tuple[Floats, Floats]:
    """Of each side's moments, and of the main effect.

    They are in the parameters at fixed totals, and in the relative changes of the columns' totals.
    """
    layout = fit.kernel.layout
    row_weights, weights = fit.weights
    blocks = fit.design.cells.columns.blocks
    shares, answered = BlockWeights.of(fit)

    def from_centres(values: Floats) -> Floats:
        """Along the last axis, which has the columns."""
        return np.array([line - np.bincount(blocks, line * shares)[blocks] for line in values])

    points = layout.view(theta[None])
    _, row_slopes = moments_of_lines(layout, points.rows[0])
    of_rows = layout.pull(on_side(layout, ROWS, row_slopes * row_weights))
    moments, slopes = moments_of_lines(layout, from_centres(points.columns[0]))
    of_columns = layout.pull(on_side(layout, COLUMNS, slopes * weights))

    # The main effect is the mean of each row's log rates in each block that it answered.
    grid = Grid(*(slice(0, size) for size in fit.design.cells.shape))
    chances = ratio(chances_in(fit), fit.design.cells.totals[:, blocks])
    chain = Chain(layout.predictor, points, grid, 0.0)
    of_level = layout.pull(chain.gradient((answered * (shares - chances))[None]))
    logs = from_centres(layout.predictor.log_rates(points, grid)[0])
    level_by_total = (answered * logs).sum(axis=0) * shares

    unseen = np.zeros((len(of_rows), len(weights)))
    in_parameters = [of_rows, of_columns, np.zeros(layout.size), of_level]
    in_totals = [unseen, moments * weights, weights, level_by_total]
    if not fit.design.problem.predictor.separable:
        # A squared distance's level also has the points' squares, weighted as the log rates are.
        in_level = answered * shares
        in_parameters.append(layout.pull(on_side(layout, ROWS, row_slopes * in_level.sum(axis=1))))
        in_parameters.append(layout.pull(on_side(layout, COLUMNS, slopes * in_level.sum(axis=0))))
        in_totals += [unseen, from_centres(moments) * in_level.sum(axis=0)]
    follows_totals = fit.design.options.weighting == "marginal"
    return np.vstack(in_parameters), np.vstack(in_totals) * follows_totals
