"""The variation from the whole information matrix."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.kernels.directions import Directions, root_of


class WholeVariation(JointVariation):
    @cached_property
    def _information(self) -> Floats:
        return self.jacobian.information() + np.diag(self.ridge)

    @cached_property
    def _inverse_root(self) -> Directions:
        return Directions.of(self._information, self.jacobian.free)

    def directions(self, filling: Filling | None = None) -> Directions:
        moves = self._inverse_root.sampled
        if filling:
            weighted = ((band, filling.weights(band)) for band in self.jacobian.bands())
            variance = self.jacobian.cross_product(weighted)
            variance += np.diag(filling.ridge_factor * self.ridge)
            moves = root_of(moves @ variance @ moves.T) @ moves
        if fixed := self.fixed_totals(self._information):
            moves = fixed.of_moves(moves.T).T
        return self._inverse_root._replace(sampled=moves)

    def unshrinking(self) -> Floats:
        root = self._inverse_root.sampled
        return np.asarray(root @ (self.ridge * self.origin) @ root)
