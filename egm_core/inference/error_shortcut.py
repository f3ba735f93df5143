"""A shortcut for the derivatives of the estimates along many moves.

The normalisation sees only a few weighted sums of the points. Along a move that leaves those
alone, each estimate follows its own line's parameters, and a few probes show how.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import orth

from egm_core.arrays import Floats, Indices, ratio
from egm_core.inference.quantities import Quantities
from egm_core.inference.variation.base import JointVariation, Variation
from egm_core.kernels.directions import Directions

Along = Callable[[Floats], Floats]

_WORTHWHILE = 1.3  # The least number of moves for each evaluation that the shortcut still needs.
_SPARE_PROBES = 2  # Beyond a line's parameters. They show whether its estimates follow only those.
_AGREED = 5e-5  # Of a slope, or of 1 if that is more. The error of a difference is less.
_JITTER = 1e-12  # It lets a line's slopes be solved for where it has fewer parameters than slots.


def passed_through(
    quantities: Quantities, variation: Variation, found: Directions, along: Along
) -> Floats | None:
    """Vectors that give each line's estimates the same covariances as `along` each move would.

    None if that would save nothing, or if the probes show that it does not hold.
    """
    if not (isinstance(variation, JointVariation) and variation.has_plain_lines):
        return None
    moves = found.sampled
    seen = variation.seen_gradients
    if found.is_by_line:
        shared, own = np.split(moves, [found.whole or 0])
    elif len(moves) < _WORTHWHILE * (len(seen) + _n_probes(variation)):
        return None
    else:
        basis = np.linalg.qr(moves @ seen.T).Q
        shared = basis.T @ moves
        own = moves - basis @ shared
    probed = partial(_LineSlopes.probed, quantities, variation)
    # Axes of nearly equal strength turn so readily that only central differences are straight.
    by_line = probed(along) or probed(lambda probes: (along(probes) - along(-probes)) / 2)
    return by_line and np.vstack([along(shared), by_line.along(own)])


def _n_probes(variation: JointVariation) -> int:
    layout = variation.fit.kernel.layout
    return max(len(lines.parameters) for lines in layout.line_blocks) + _SPARE_PROBES


class _LineSlopes(NamedTuple):
    """Both are (the most that a line has, estimates). An estimate that is NaN has NaN slopes."""

    parameters: Indices  # Those of each estimate's line.
    slopes: Floats

    @classmethod
    def probed(cls, quantities: Quantities, variation: JointVariation, along: Along) -> Self | None:
        layout = variation.fit.kernel.layout
        seen = variation.seen_gradients
        probes = np.random.default_rng(0).normal(size=(_n_probes(variation), layout.size))
        probes *= layout.stiffness == 0
        basis = orth(ratio(seen.T, np.linalg.norm(seen, axis=1)))
        probes -= probes @ basis @ basis.T
        changes = along(probes)

        shape = len(probes) - _SPARE_PROBES, changes.shape[1]
        found = cls(np.zeros(shape, dtype=np.intp), np.zeros(shape) * changes[0])
        owners = np.array(quantities.owners())
        for own, feeds in layout.line_blocks:
            lines = owners[list(feeds)].max(axis=0)
            estimates = np.flatnonzero(lines >= 0)
            moved = probes[:, own].T  # (lines, parameters of a line, probes)
            least_squares = np.linalg.solve(moved @ moved.mT + _JITTER * np.eye(len(own)), moved)
            slopes = np.einsum("ekr,re->ke", least_squares[lines[estimates]], changes[:, estimates])
            found.parameters[: len(own), estimates] = own[:, lines[estimates]]
            found.slopes[: len(own), estimates] = slopes
        allowed = _AGREED * np.abs(changes).max(axis=0).clip(1)
        return None if (np.abs(changes - found.along(probes)) > allowed).any() else found

    def along(self, moves: Floats) -> Floats:
        """(moves, estimates)"""
        changes = np.empty((len(moves), self.slopes.shape[1]))
        for move, change in zip(moves, changes, strict=True):  # One at a time stays in the cache.
            np.einsum("ke,ke->e", move.take(self.parameters), self.slopes, out=change)
        return changes
