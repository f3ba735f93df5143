"""The owners of a joint fit's estimates, where its columns have blocks, as roll calls do.

A block is centred by its columns' totals, and those move with every row's point. So each move is
lengthened by what it does to them, and a block then counts its totals among its own parameters.
"""

from functools import partial

import numpy as np

from egm_core.arrays import Floats, Indices, ratio
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import weighed_totals
from egm_core.inference.shortcut.block_weights import BlockWeights
from egm_core.inference.shortcut.passing import LongerMoves, Ownership, members_of
from egm_core.inference.variation.base import JointVariation
from egm_core.inference.variation.seen import moments_of_lines, on_side
from egm_core.inference.variation.stand_ins import chances_in
from egm_core.kernels.chain import Chain
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS


def has_plain_blocks(variation: JointVariation) -> bool:
    """Whether it has a free inner product, and every line has its parameters to itself."""
    layout = variation.fit.kernel.layout
    effects = layout.predictor.effects
    is_free = layout.rows_are_private and layout.columns.one_to_one
    is_free &= not layout.predictor.map.fixes_points
    has_blocks = effects.profiled and effects.margins[COLUMNS].blocks is not None
    return is_free and has_blocks


def ownership(variation: JointVariation) -> Ownership:
    owners = _owners_of_entries(variation)
    return Ownership(
        members_of(owners),
        _seen_gradients(variation),
        free=np.ones(len(owners), dtype=bool),
        longer=LongerMoves(partial(_with_totals, variation), partial(_at, variation)),
    )


def _at(variation: JointVariation, lengthened: Floats) -> Fit:
    move, shares = np.split(lengthened, [len(variation.origin)])
    return variation.at_with_totals(move, shares * weighed_totals(variation.fit.design, COLUMNS))


def _with_totals(variation: JointVariation, moves: Floats) -> Floats:
    """Each with the relative changes in the columns' totals at its end."""
    totals = weighed_totals(variation.fit.design, COLUMNS)
    changes: Floats = np.zeros((len(moves), len(totals)))
    if variation.total_slopes:
        changes = ratio(moves @ variation.total_slopes[COLUMNS].T, totals)
    return np.hstack([moves, changes])


def _owners_of_entries(variation: JointVariation) -> Indices:
    """For each entry of such a move: its block of columns, or after those its row."""
    layout = variation.fit.kernel.layout
    blocks = variation.fit.design.cells.columns.blocks
    found = np.append(np.zeros(layout.size, dtype=int), blocks)
    found[layout.columns.own_parameters] = blocks
    found[layout.rows.own_parameters] = blocks.max() + 1 + np.arange(layout.rows.shape[1])
    return found


def _seen_gradients(variation: JointVariation) -> Floats:
    """(any, such a move): of each side's moments, and of the main effect."""
    fit = variation.fit
    layout = fit.kernel.layout
    row_weights, weights = fit.weights
    blocks = fit.design.cells.columns.blocks
    shares, answered = BlockWeights.of(fit)

    def from_centres(values: Floats) -> Floats:
        """Along the last axis, which has the columns."""
        return np.array([line - np.bincount(blocks, line * shares)[blocks] for line in values])

    points = layout.view(variation.origin[None])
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

    in_parameters = np.vstack([of_rows, of_columns, np.zeros(layout.size), of_level])
    unseen = np.zeros((len(of_rows), len(weights)))
    in_totals = np.vstack([unseen, moments * weights, weights, level_by_total])
    return np.hstack([in_parameters, in_totals * (fit.design.options.weighting == "marginal")])
