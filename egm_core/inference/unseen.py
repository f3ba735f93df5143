"""Effects for the groups in which a fold has no count. A group is a line's cells in one block."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Mask, ratio
from egm_core.kernels.observed import observed_cells
from egm_core.model.cells import Cells, Places
from egm_core.model.design import Design
from egm_core.model.parameters import Parameters
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.terms import Margin

UNSEEN_COUNT = 0.5  # What the level above a group counts for: Jeffreys's prior.


def set_aside(design: Design, training: Cells) -> Cells:
    """Without the groups whose effect would be minus infinity, as in a whole table."""
    effects = design.problem.predictor.effects
    totals = [training.totals, training.transposed.totals]
    if effects.tied:
        totals = [totals[ROWS] + totals[COLUMNS]] * 2
    empty = [(totals[side] == 0) & _is_estimated(effects.margins[side]) for side in SIDES]
    if design.task.keeps_empty_columns:
        empty[COLUMNS][...] = False
    return training.with_live(
        training.rows.live & ~empty[ROWS], training.columns.live & ~empty[COLUMNS]
    )


def _is_estimated(margin: Margin) -> Mask:
    """Whether each line's effect is, as (lines, 1)."""
    if margin.fixed is None:
        return np.full((margin.size, 1), margin.on)
    return np.isnan(margin.fixed)[:, None]


def with_unseen_effects(
    parameters: Parameters, whole: Cells, training: Cells, fitted: Cells
) -> Parameters:
    """With an effect for each group of `whole` that has no cell in `fitted`.

    `training` is the same as `fitted`, and the zeros that were set aside.
    """
    effects = parameters.predictor.effects
    wanted = effects.determined(whole)
    known = effects.determined(fitted)
    unseen = [wanted[side] & ~known[side] & _is_estimated(effects.margins[side]) for side in SIDES]
    parameters = replace(parameters, effects=parameters.effects.copy())
    # A row with no effect yet must add nothing to the rates from which the columns get theirs.
    parameters.effects.rows[unseen[ROWS]] = -np.inf
    prior_count = UNSEEN_COUNT * min(1, whole.total / len(whole.counts))
    for side in (COLUMNS, ROWS):
        if not unseen[side].any():
            continue
        side_effects = parameters.effects[side]
        side_effects[unseen[side]] = 0
        expected = _expected_totals(replace(parameters), training, side)
        view = (training, training.transposed)[side]
        priors = _from_the_level_above(view, side_effects, expected, unseen[side], prior_count)
        # The mean of a gamma prior, once the group's remaining cells have shown no count.
        factors = priors * prior_count / (prior_count + priors * expected)
        side_effects[unseen[side]] = np.log(factors[unseen[side]])
    return replace(parameters)  # It caches what it derives from the effects.


def _expected_totals(parameters: Parameters, cells: Cells, side: int) -> Floats:
    """The sum of the rates in each of a side's groups."""
    view = (cells, cells.transposed)[side]
    totals = np.zeros(view.rows.live.shape)
    for part in observed_cells(cells, parameters):
        places = Places(part.j, part.i) if side == COLUMNS else Places(part.i, part.j)
        totals += view.by_group(places, np.exp(part.logs))
    return totals


def _from_the_level_above(
    cells: Cells, effects: Floats, expected: Floats, unseen: Mask, prior_count: float
) -> Floats:
    """For each of the rows' groups, exp(effect) as its block's level times its line's.

    A block's level is its groups' mean. A line's is how far its other groups exceed theirs.
    """
    totals = np.where(unseen, 0, expected)
    exposures = ratio(expected, np.exp(effects))
    # Lines in different blocks of their own side have effects with different origins.
    shape = cells.columns.live.shape[1], effects.shape[1]
    block_totals = np.zeros(shape)
    block_exposures = np.zeros(shape)
    np.add.at(block_totals, cells.rows.blocks, totals)
    np.add.at(block_exposures, cells.rows.blocks, exposures)
    table_level = totals.sum() / exposures.sum()
    block_totals = np.where(block_totals > 0, block_totals, prior_count)
    block_levels = ratio(block_totals, block_exposures, table_level)[cells.rows.blocks]
    observed = prior_count + totals.sum(axis=1, keepdims=True)
    usual = prior_count + (block_levels * exposures).sum(axis=1, keepdims=True)
    return np.asarray(block_levels * observed / usual)
