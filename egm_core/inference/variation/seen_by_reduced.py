"""The few sums that a block of columns takes from the rest of a reduced fit."""

import numpy as np

from egm_core.arrays import Floats, or_zero, ratio
from egm_core.fitted.fit import Fit
from egm_core.inference.variation.block_weights import BlockWeights, of_middles
from egm_core.inference.variation.stand_ins import StandIns, chances_in
from egm_core.model.points import COLUMNS


def gradients(stand_ins: StandIns, fit: Fit) -> Floats:
    """(any, phi): of all that one block's estimates, or the main effect, take from the others."""
    likelihood = stand_ins.likelihood
    blocks = likelihood.problem.cells.columns.blocks
    slots = likelihood.columns(stand_ins.origin)[0]
    row_weights, weights = fit.weights
    rows = np.vstack([np.ones(len(row_weights)), or_zero(fit.parameters.coordinates.rows)])
    shares, answered = BlockWeights.of(fit)
    chances = row_weights[:, None] * chances_in(fit)

    # The main effect is made of the rows' mean effect, and of each block's mean log rate.
    each_slot = np.eye(len(slots))[..., None]
    in_slots = [rows @ chances, *(each_slot * (rows @ answered * shares))]
    in_slots += list(each_slot[1:] * answered.sum(axis=0) * shares)
    by_row = np.vstack([row_weights, chances @ slots[1], answered @ (shares * slots[1])])
    by_column = [ratio((rows @ answered * slots).sum(axis=0) * shares, weights)]

    restriction = likelihood.problem.predictor.map.restrictions[COLUMNS]
    if restriction.known:
        in_slots += [of_middles(slots, axis, blocks, weights > 0) for axis in slots[1:]]
    elif not fit.design.task.reframe:  # The columns' second moments scale the map.
        for one, other in zip(*np.triu_indices(len(slots) - 1), strict=True):
            slopes = np.zeros(slots.shape)
            slopes[1 + one] += weights * slots[1 + other]
            slopes[1 + other] += weights * slots[1 + one]
            in_slots.append(slopes)
            by_column.append(slots[1 + one] * slots[1 + other])

    is_shared = np.zeros(len(likelihood.free), dtype=bool)
    is_shared[likelihood.common] = True
    if restriction.scores and restriction.fixed is None and len(slots) > 2:
        for block in likelihood.problem.predictor.map.blocks:  # A rotation sees every slope.
            if COLUMNS in block.sides:
                is_shared[likelihood.layout.slices[block.name]] = True
    alone = np.flatnonzero(is_shared)[:, None] == np.arange(len(is_shared))
    channels = stand_ins.channels(by_row, np.array(by_column))
    return np.vstack([likelihood.pulled(np.array(in_slots)), channels, alone])
