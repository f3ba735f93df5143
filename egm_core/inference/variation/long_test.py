"""The variation of a marginal fit that has very many columns.

What the normalisation sees gets whole directions, and each block keeps only its own covariance.
"""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.inference.variation.base import Filling
from egm_core.inference.variation.reduced import ReducedVariation
from egm_core.kernels.by_line import blocks_of, moves_by_line, whole_moves
from egm_core.kernels.directions import Directions
from egm_core.solver.reduced.block_inverse import BlockInverse
from egm_core.solver.reduced.marginal import Marginal


class LongTestVariation(ReducedVariation):
    def __init__(self, fit: Fit, likelihood: Marginal) -> None:
        super().__init__(fit, likelihood)
        self._marginal = likelihood

    @cached_property
    def _inverse(self) -> BlockInverse:
        return self._marginal.block_inverse(self.origin, self.fit.penalty)

    def directions(self, filling: Filling | None = None) -> Directions:
        units, coupling = self._inverse
        flat = units.flat_moves(coupling.flat)
        if filling or self.fit.design.cells.rows.weights is not None:
            return Directions(
                self._inverse.solved(self._marginal.score_root(self.origin).T).T, flat
            )
        pulls = units.of_gradients(self.seen_gradients.T)
        exact = whole_moves(pulls, coupling.solved(pulls))
        pairs = (coupling.moves, coupling.moves / 2), (exact, -exact / 2)
        covariances = [
            np.eye(parameters.shape[1]) * coupling.is_apart[parameters, None]
            + blocks_of(pairs, parameters)
            for parameters, _ in units.roots
        ]
        by_line = moves_by_line(units, covariances)
        by_line[:, self._marginal.common] = 0  # Their directions are whole.
        found = np.vstack([units.as_moves(exact).T, by_line])
        return Directions(found, flat, exact.shape[1], is_by_line=True)

    def unshrinking(self) -> Floats:
        return self._inverse.solved(self._pull[:, None])[:, 0]
