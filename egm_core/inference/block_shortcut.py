"""A shortcut for the derivatives of the estimates along many moves, if the columns have blocks.

The normalisation sees only a few sums over the columns. Along a move that leaves those alone,
each estimate follows the parameters of one block, and a few probes show which and how.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import orth

from egm_core.arrays import Floats, Indices, Mask, pieces, ratio, sums
from egm_core.inference import joint_blocks
from egm_core.inference.variation.base import JointVariation, Variation
from egm_core.inference.variation.reduced import ReducedVariation
from egm_core.inference.variation.stand_ins import StandIns, chances_in
from egm_core.model.points import COLUMNS

Along = Callable[[Floats], Floats]

_WORTHWHILE = 1.3  # The least number of moves for each evaluation that the shortcut still needs.
_SPARE_PROBES = 3  # Beyond a block's parameters. They show whether an estimate follows only those.
_AGREED = 5e-5  # Of a slope, or of 1 if that is more. The error of a difference is less.
_UNMOVED = 1e-8  # Probes that move some mix of a block's parameters by less leave it alone.
_TRIED_AT_ONCE = 1_000_000  # Blocks times estimates.


def by_blocks(variation: Variation, moves: Floats, along: Along) -> Floats | None:
    """`along(moves)`. None if that would be no slower, or if the probes show that it must be."""
    is_linear = variation.fit.design.problem.predictor.separable
    if not (is_linear and variation.fit.dimensions):
        return None
    if isinstance(variation, ReducedVariation):
        members = _members(_sole_blocks(variation.stand_ins))
        seen = _seen_gradients(variation.stand_ins, members)
        return _passed(moves, along, members, seen, variation.stand_ins.likelihood.free)
    if isinstance(variation, JointVariation) and joint_blocks.has_plain_blocks(variation):
        members = _members(joint_blocks.owners(variation))
        seen = joint_blocks.seen_gradients(variation)
        moves = joint_blocks.with_totals(variation, moves)
        return _passed(moves, along, members, seen, np.ones(moves.shape[1], dtype=bool))
    return None


def _passed(
    moves: Floats, along: Along, members: Indices, seen: Floats, free: Mask
) -> Floats | None:
    """`seen` has the gradients of all that one block's estimates take from the others."""
    basis = orth(ratio(seen.T, np.linalg.norm(seen, axis=1)))
    n_probes = members.shape[1] + _SPARE_PROBES
    if len(moves) < _WORTHWHILE * (basis.shape[1] + n_probes):
        return None
    probes = np.random.default_rng(0).normal(size=(n_probes, len(basis)))
    probes *= free
    probes -= probes @ basis @ basis.T
    changes = along(probes)
    by_block = np.where(members >= 0, probes[:, members], 0).swapaxes(0, 1)
    solvers = np.linalg.pinv(by_block, _UNMOVED)  # (blocks, members, probes)
    owners = _owners(by_block, np.nan_to_num(changes))
    slopes = np.einsum("emp,pe->me", solvers[owners], changes)

    def by_own_block(steps: Floats) -> Floats:
        found = np.zeros((len(steps), len(owners)))
        for parameters, slope in zip(members[owners].T, slopes, strict=True):
            found += steps.take(parameters, axis=1) * slope
        return found

    if (
        np.abs(changes - by_own_block(probes)) > _AGREED * np.abs(changes).max(axis=0).clip(1)
    ).any():
        return None
    mixes = np.linalg.qr(moves @ basis).Q
    shared = mixes.T @ moves
    return np.asarray(mixes @ along(shared) + by_own_block(moves - mixes @ shared))


def _owners(probes: Floats, changes: Floats) -> Indices:
    """The block whose `probes`, (blocks, probes, members), best explain each estimate's changes."""
    unexplained = np.linalg.svd(probes).U[..., -_SPARE_PROBES:].mT
    parts = pieces(0, changes.shape[1], max(_TRIED_AT_ONCE // len(probes), 1))
    return np.concatenate(
        [((unexplained @ changes[:, part]) ** 2).sum(axis=1).argmin(axis=0) for part in parts]
    )


def _members(blocks: Indices) -> Indices:
    """(blocks, any): the parameters of each, padded with -1. A parameter in none has block -1."""
    own = np.flatnonzero(blocks >= 0)
    own = own[np.argsort(blocks[own], kind="stable")]
    owners = blocks[own]
    places = np.arange(len(own)) - owners.searchsorted(owners)
    members = np.full((owners.max(initial=0) + 1, places.max(initial=0) + 1), -1)
    members[owners, places] = own
    return members


def _sole_blocks(stand_ins: StandIns) -> Indices:
    """For each free parameter that reaches one block and no other, that block. Otherwise -1."""
    likelihood = stand_ins.likelihood
    blocks = likelihood.problem.cells.columns.blocks
    side = likelihood.layout.columns
    powers = np.tile(blocks, side.shape[0]) ** np.arange(3.0)[:, None]
    reach, firsts, seconds = side.pull(powers, np.zeros((3, len(likelihood.free))), power=2)
    means = ratio(firsts, reach)
    is_own = (reach > 0) & (ratio(seconds, reach) - means**2 < _AGREED) & likelihood.free
    return np.where(is_own, means.round().astype(int), -1)


def _seen_gradients(stand_ins: StandIns, members: Indices) -> Floats:
    """(any, phi): of all that one block's estimates, or the main effect, take from the others."""
    likelihood = stand_ins.likelihood
    blocks = likelihood.problem.cells.columns.blocks
    slots = likelihood.columns(stand_ins.origin)[0]
    fit = stand_ins.at(0 * stand_ins.origin)
    row_weights, weights = fit.weights
    rows = np.vstack([np.ones(len(row_weights)), np.nan_to_num(fit.parameters.coordinates.rows)])
    shares = ratio(weights, sums(blocks, weights, blocks.max() + 1)[blocks])
    answered = row_weights[:, None] * (fit.design.cells.sizes > 0)[:, blocks]
    chances = row_weights[:, None] * chances_in(fit)

    # The main effect is made of the rows' mean effect, and of each block's mean log rate.
    each_slot = np.eye(len(slots))[..., None]
    in_slots = [rows @ chances, *(each_slot * (rows @ answered * shares))]
    in_slots += list(each_slot[1:] * answered.sum(axis=0) * shares)
    by_row = np.vstack([row_weights, chances @ slots[1], answered @ (shares * slots[1])])
    by_column = [ratio((rows @ answered * slots).sum(axis=0) * shares, weights)]

    restriction = likelihood.problem.predictor.map.restrictions[COLUMNS]
    if restriction.known:
        in_slots += [_of_middles(slots, axis, blocks, weights > 0) for axis in slots[1:]]
    elif not fit.design.task.reframe:  # The columns' second moments scale the map.
        for one, other in zip(*np.triu_indices(len(slots) - 1), strict=True):
            slopes = np.zeros(slots.shape)
            slopes[1 + one] += weights * slots[1 + other]
            slopes[1 + other] += weights * slots[1 + one]
            in_slots.append(slopes)
            by_column.append(slots[1 + one] * slots[1 + other])

    is_shared = likelihood.free.copy()
    is_shared[members[members >= 0]] = False
    if restriction.scores and restriction.fixed is None and len(slots) > 2:
        for block in likelihood.problem.predictor.map.blocks:  # A rotation sees every slope.
            if COLUMNS in block.sides:
                is_shared[likelihood.layout.slices[block.name]] = True
    alone = np.flatnonzero(is_shared)[:, None] == np.arange(len(is_shared))
    channels = stand_ins.channels(by_row, np.array(by_column))
    seen = np.vstack([likelihood.pulled(np.array(in_slots)), channels, alone])
    return np.where(likelihood.free, seen, 0)


def _of_middles(slots: Floats, axis: Floats, blocks: Indices, is_fitted: Mask) -> Floats:
    """The slopes in the slots of a sum over the blocks, about which a family may centre an axis.

    It adds up where on that axis each block's end columns are equally probable.
    """
    columns = np.flatnonzero(is_fitted)
    columns = columns[np.lexsort([axis[columns], blocks[columns]])]
    is_first = np.diff(blocks[columns], prepend=-1) > 0
    lowest = columns[is_first]
    highest = columns[np.roll(is_first, -1)]
    slopes = np.zeros(slots.shape)
    slopes[0, lowest] = ratio(np.ones(1), axis[highest] - axis[lowest])
    slopes[0, highest] -= slopes[0, lowest]
    return slopes
