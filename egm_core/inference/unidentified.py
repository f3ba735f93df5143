"""The estimates that other parameters would change, without changing the fit."""

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.inference.quantities import Quantities
from egm_core.inference.slopes import slopes_along
from egm_core.inference.variation import Variation
from egm_core.model.points import COLUMNS, ROWS, SIDES
from egm_core.model.problem import Problem

_MOVING = 1e-3  # Far above a difference's error, and below nearly every real slope.


def unidentified_estimates(quantities: Quantities, variation: Variation, flat: Floats) -> Mask:
    """Those that change along the `flat` directions. If there are none, all are identified."""
    moves = np.random.default_rng(0).normal(size=(2, len(flat))) @ flat
    if not moves.any():
        return np.zeros(len(quantities.values), dtype=bool)
    slopes = slopes_along(quantities, variation, moves / np.abs(moves).max())
    least = variation.blur * _MOVING * _usual_sizes(quantities, variation)
    are_moved = np.abs(slopes).max(axis=0) > least
    return np.asarray(are_moved | _of_loose_parts(quantities) | _of_unanchored_blocks(quantities))


def _of_unanchored_blocks(quantities: Quantities) -> Mask:
    """Beside a fixed effect no block is centred, so the effects of any other have no level."""
    problem = quantities.fit.design.problem
    margin = problem.predictor.effects.margins[COLUMNS]
    found = np.zeros(len(quantities.values), dtype=bool)
    if margin.blocks is None or margin.fixed is None or not problem.predictor.effects.profiled:
        return found
    is_anchored = np.isin(margin.blocks, margin.blocks[~np.isnan(margin.fixed)])
    columns = quantities.owners()[COLUMNS]
    found[quantities.effects] = ((columns >= 0) & ~is_anchored[columns])[quantities.effects]
    return found


def _of_loose_parts(quantities: Quantities) -> Mask:
    """All that depends on how a map's parts lie to each other, if nothing fixes that.

    Slopes would miss some: a strength is level where two parts' axes are at right angles.
    """
    fit = quantities.fit
    problem = fit.design.problem
    found = np.zeros(len(quantities.values), dtype=bool)
    is_held = fit.penalty or fit.estimator.by_row  # By a ridge, or by the rows' common law.
    if is_held or not _has_loose_parts(problem):
        return found
    for side in SIDES:
        quantities.points(found, side)[...] = True
    found[quantities.association] = True
    if problem.predictor.map.shifts_apart and problem.predictor.effects.both_free:
        found[quantities.effects] = found[quantities.main_effect] = True
    return found


def _has_loose_parts(problem: Problem) -> bool:
    """Whether it has a free map in several parts that share no observation.

    A stray line or two hold no map of their own, and leave the others' errors as they are.
    """
    predictor = problem.predictor
    restrictions = predictor.map.restrictions
    is_free = all(side.basis is None and side.fixed is None for side in restrictions)
    if not (predictor.map.present and is_free) or predictor.effects.layers:
        return False
    has_cells = problem.cells.sizes.any(axis=1)
    sizes = np.bincount(problem.parts[ROWS][has_cells])
    return int((sizes > predictor.map.dimensions + 1).sum()) > 1


def _usual_sizes(quantities: Quantities, variation: Variation) -> Floats:
    """Of each estimate's slope. A coefficient's follows its covariate's unit, and not its value."""
    sizes = np.maximum(1, np.abs(quantities.values))
    are_coefficients = quantities.coefficients
    if are_coefficients.any():
        layout = variation.fit.kernel.layout
        move = np.zeros((1, len(variation.origin)))
        for block in (block for seat in layout.predictor.covariates for block in seat.term.blocks):
            move[:, layout.slices[block.name]] = 1
        slopes = slopes_along(quantities, variation, move)[0]
        sizes[are_coefficients] = np.abs(slopes[are_coefficients])
    return sizes
