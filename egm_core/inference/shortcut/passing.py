"""Pass many moves through the normalisation, with a few evaluations of it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices, Mask, or_zero, pieces, ratio
from egm_core.inference.quantities import Quantities
from egm_core.inference.slopes import Mover, slopes_along
from egm_core.inference.variation import Variation
from egm_core.kernels.directions import Directions

Along = Callable[[Floats], Floats]

_WORTHWHILE = 1.3  # The least number of moves for each evaluation that the shortcut still needs.
# Probes beyond an owner's parameters. They show whether an estimate follows only those.
_SPARE_PROBES = 2
_SPARE_PROBES_TO_CHOOSE = 3  # With fewer, one of many owners might explain it by chance.
_AGREED = 5e-5  # Of a slope, or of 1 if that is more. The error of a difference is less.
_JITTER = 1e-12  # It lets slopes be solved for where the probes leave some of them alone.
_TRIED_AT_ONCE = 30_000  # Owners times estimates.
_FEWEST_AT_ONCE = 8  # Estimates. A product of fewer is slow.


class LongerMoves(NamedTuple):
    """For moves that hold more than the parameters."""

    of: Callable[[Directions], Floats]  # From the sampled ones.
    at: Mover


class Ownership(NamedTuple):
    """Which parameters each owner has, and what its estimates take from all the others."""

    members: Indices  # (owners, any): their places in a move, padded with -1.
    seen: Floats  # (sums, a move's length): the gradients of what is taken.
    free: Mask  # Of a move's entries.
    owners: Indices  # Of each estimate. Where it is -1, the probes find it.
    longer: LongerMoves | None = None

    @property
    def n_probes(self) -> int:
        spare = _SPARE_PROBES_TO_CHOOSE if (self.owners < 0).any() else _SPARE_PROBES
        return int(self.members.shape[1] + spare)


def passed(
    quantities: Quantities, variation: Variation, ownership: Ownership, found: Directions
) -> Floats | None:
    """(directions, estimates). None if it would save nothing, or if the ownership does not hold."""
    n_evaluations = len(ownership.seen) + ownership.n_probes
    if not found.is_by_line and len(found.sampled) < _WORTHWHILE * n_evaluations:
        return None
    longer = ownership.longer
    along = partial(slopes_along, quantities, variation, at=longer.at if longer else None)
    seen = np.where(ownership.free, ownership.seen, 0)
    basis = orth(ratio(seen.T, np.linalg.norm(seen, axis=1)))
    if (own_slopes := _own_slopes(ownership, basis, along)) is None:
        return None

    moves = longer.of(found) if longer else found.sampled
    whole = moves[: found.whole] if found.is_by_line else moves  # No sum sees the others.
    mixes = np.linalg.qr(whole @ basis).Q
    seen_moves = mixes.T @ whole
    slopes = _times(own_slopes, moves)
    slopes[: len(whole)] += mixes @ (along(seen_moves) - _times(own_slopes, seen_moves))
    return slopes


def _own_slopes(ownership: Ownership, basis: Floats, along: Along) -> csr_array | None:
    """(estimates, a move's length), for the moves that `basis` does not see."""
    probes = np.random.default_rng(0).normal(size=(ownership.n_probes, len(basis)))
    probes *= ownership.free
    probes -= probes @ basis @ basis.T
    forwards = along(probes)
    if (slopes := _explaining(ownership, probes, forwards)) is not None:
        return slopes
    # Axes of nearly equal strength turn so readily that only central differences are straight.
    return _explaining(ownership, probes, (forwards - along(-probes)) / 2)


def _explaining(ownership: Ownership, probes: Floats, changes: Floats) -> csr_array | None:
    """The slopes by which the owners' parameters give these changes, if any do."""
    members = ownership.members
    moved = np.where(members[..., None] >= 0, probes.T[members], 0)  # (owners, members, probes)
    owners = ownership.owners.copy()
    if (is_unknown := owners < 0).any():
        owners[is_unknown] = _likeliest(moved, or_zero(changes[:, is_unknown]))
    solvers = np.linalg.solve(moved @ moved.mT + _JITTER * np.eye(moved.shape[1]), moved)
    values = np.einsum("emp,pe->em", solvers[owners], changes)
    places = members[owners]
    is_member = places >= 0
    starts = np.append(0, is_member.sum(axis=1).cumsum())
    entries = values[is_member], places[is_member], starts
    slopes = csr_array(entries, (len(owners), probes.shape[1]))
    allowed = _AGREED * np.abs(changes).max(axis=0).clip(1)
    return None if (np.abs(changes - _times(slopes, probes)) > allowed).any() else slopes


def _likeliest(moved: Floats, changes: Floats) -> Indices:
    """For each estimate, the owner whose parameters leave the least of its changes unexplained."""
    unexplained = np.linalg.svd(moved).Vh[:, -_SPARE_PROBES_TO_CHOOSE:].transpose(1, 2, 0).copy()
    parts = pieces(0, changes.shape[1], max(_TRIED_AT_ONCE // len(moved), _FEWEST_AT_ONCE))
    left = (changes.T[part] @ unexplained for part in parts)  # (spare probes, estimates, owners)
    return np.concatenate([np.einsum("seo,seo->eo", some, some).argmin(axis=1) for some in left])


def _times(slopes: csr_array, moves: Floats) -> Floats:
    """(moves, estimates). One move at a time stays in the cache."""
    changes = np.empty((len(moves), slopes.shape[0]))
    for change, move in zip(changes, moves, strict=True):
        change[:] = slopes @ move
    return changes
