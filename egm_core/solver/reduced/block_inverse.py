"""The inverse of a long test's information, with no matrix of all its parameters.

In the units of each block's information at known points, the blocks' own parameters have
I - G G'. G has a few vectors for each pattern, from `louis_factors.py`. The few common
parameters, such as the law's, are a border to that.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask
from egm_core.kernels.coupling import Coupling
from egm_core.kernels.cross_product import LineMatrices
from egm_core.kernels.directions import Directions
from egm_core.kernels.own_units import OwnUnits
from egm_core.solver.reduced.integral import Integral
from egm_core.solver.reduced.louis_factors import at_known_points, score_deviations
from egm_core.solver.reduced.observed_information import Louis

# Of a common parameter's information. The grid leaves a tenth of this where nothing identifies it.
_FLAT = 1e-3
_LEAST_SHARE = 1e-4  # Of the rough information. With more, an item that runs off would crawl.
_VECTORS_AT_ONCE = 1_000  # Adding to a large matrix for fewer would be slow.


class BlockInverse(NamedTuple):
    units: OwnUnits
    coupling: Coupling

    def solved(self, gradients: Floats) -> Floats:
        """The inverse times these, which are (phi, any)."""
        return self.units.as_moves(self.coupling.solved(self.units.of_gradients(gradients)))


def whitening_by_block(likelihood: Integral, louis: Louis, strength: float) -> Any:
    """Sparse: an inverse square root of the information at known points."""
    rough = likelihood.scales**-2.0
    shared = slice(likelihood.shared)
    added = _LEAST_SHARE * rough[shared] + strength * likelihood.layout.ridge[shared]
    units = _units(likelihood, louis, added, rough[likelihood.common])
    entries = [
        np.broadcast_arrays(roots, parameters[..., None], parameters[:, None])
        for parameters, roots in units.roots
    ]
    values, ones, others = (np.concatenate(part, axis=None) for part in zip(*entries, strict=True))
    return sparse.csr_array((values, (ones, others)), (len(rough), len(rough)))


def inverse_by_block(
    likelihood: Integral, louis: Louis, phi: Floats, strength: float
) -> BlockInverse:
    """Of the Hessian, with a penalty's of this strength."""

    def gradient_at(point: Floats) -> Floats:
        return likelihood.loss(point, exact=True)[1] + strength * likelihood.penalty(point)[1]

    common = likelihood.common
    of_common = likelihood.differences_in(common, gradient_at, phi)
    ridge = strength * likelihood.layout.ridge
    units = _units(likelihood, louis, ridge, of_common[:, common].diagonal().clip(0))
    is_own = units.is_live.copy()
    is_own[common] = False
    deviations = _gathered(map(likelihood.pulled, score_deviations(louis)))
    in_units = (units.of_gradients(some.T)[is_own].T for some in deviations)
    own = _among_own(in_units, is_own)
    return BlockInverse(units, _bordered(own, units, common, of_common) if len(common) else own)


def _units(likelihood: Integral, louis: Louis, added: Floats, of_common: Floats) -> OwnUnits:
    """Each block's diagonal has something `added`. A common parameter has the information given."""
    layout = likelihood.layout
    to_slots = layout.columns.matrix(layout.size)
    known = (to_slots.T @ at_known_points(louis) @ to_slots).tocsr()
    members = likelihood.members
    widths = (members >= 0).sum(axis=1)
    blocks = []
    for width in np.unique(widths[widths > 0]):
        parameters = members[widths == width, :width]
        ones, others = np.broadcast_arrays(parameters[..., None], parameters[:, None])
        matrices = known[ones.ravel(), others.ravel()].reshape(ones.shape)
        matrices[~np.isfinite(matrices).all(axis=(1, 2))] = 0  # Rates overflow along an escape.
        blocks.append(LineMatrices(parameters, matrices + added[parameters, None] * np.eye(width)))
    if len(of_common):
        blocks.append(LineMatrices(likelihood.common[:, None], of_common[:, None, None]))
    return OwnUnits(blocks, likelihood.free)


def _bordered(own: Coupling, units: OwnUnits, common: Indices, of_common: Floats) -> Coupling:
    """With the common parameters too, which the others follow. `of_common` are their rows."""
    unit_moves = np.zeros((len(units.is_live), len(common)))
    unit_moves[common, np.arange(len(common))] = 1
    pulls = units.of_gradients(of_common.T) @ units.as_moves(unit_moves)[common]
    followed = unit_moves - own.solved(pulls)
    found = Directions.of(pulls.T @ followed, units.is_live[common], _FLAT, is_scaled=True)
    moves = np.hstack([own.moves, followed @ found.sampled.T])
    return own._replace(moves=moves, flat=np.hstack([own.flat, followed @ found.flat.T]))


def _gathered(deviations: Iterable[Floats]) -> Iterator[Floats]:
    batch = []
    n_vectors = 0
    for some in deviations:
        batch.append(some)
        n_vectors += len(some)
        if n_vectors >= _VECTORS_AT_ONCE:
            yield np.vstack(batch)
            batch = []
            n_vectors = 0
    if batch:
        yield np.vstack(batch)


def _among_own(deviations: Iterator[Floats], is_own: Mask) -> Coupling:
    """The inverse of I - G G', through whichever of G's two cross products is the smaller."""
    n_own = int(is_own.sum())
    vectors = np.zeros((0, n_own))
    while len(vectors) < n_own and (some := next(deviations, None)) is not None:
        vectors = np.vstack([vectors, some])

    parts: tuple[Floats, Floats]
    is_low_rank = len(vectors) < n_own
    if is_low_rank:  # Woodbury's identity.
        found = _directions_of_what_is_left(vectors @ vectors.T)
        parts = found.sampled @ vectors, found.flat @ vectors
    else:
        product = vectors.T @ vectors
        for some in deviations:
            product += some.T @ some
        parts = _directions_of_what_is_left(product)[:2]
    moves, flat = (np.zeros((len(is_own), len(part))) for part in parts)
    moves[is_own], flat[is_own] = (part.T for part in parts)
    return Coupling(is_own & is_low_rank, np.zeros((0, 0)), moves, flat)


def _directions_of_what_is_left(taken: Floats) -> Directions:
    """No differences blur it. Its least eigenvalue, that of the scale, falls as the items grow."""
    size = len(taken)
    return Directions.of(np.eye(size) - taken, np.ones(size, dtype=bool), is_scaled=True)
