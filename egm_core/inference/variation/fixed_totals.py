"""Conditioning on the totals that the sampling fixed, where the information is an operator.

A move loses the change of effect that would explain what it does to a total: it becomes
move - S' (S H move) / diag(S H S'). Each row of S is the move that scales one total.
"""

from typing import Any

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.kernels.cross_product import CrossProduct, block_product


class FixedTotals:
    """Vectors are (parameters, any). There is a total for each line of a side, or one in all."""

    def __init__(self, scaling: Any, information: CrossProduct) -> None:
        self._scaling = scaling
        self._information = information
        self._own_blocks = information.by_line()
        self._are_by_line = scaling.shape[0] > 1
        every = scaling.T @ np.ones((scaling.shape[0], 1))
        own = block_product(self._own_blocks, every)
        # (parameters, 1): of the table's total.
        self.gradient = information.times(every)
        self._sizes = scaling @ (own if self._are_by_line else self.gradient)

    def of_moves(self, moves: Floats) -> Floats:
        return moves - self._explaining(self._information.times(moves))

    def of_lone_moves(self, moves: Floats) -> Floats:
        """For moves that stand for each line's own, and do nothing to another line's total."""
        if not self._are_by_line:
            return moves
        return moves - self._explaining(block_product(self._own_blocks, moves))

    def of_gradients(self, gradients: Floats) -> Floats:
        """Those of the same sums, in the moves before conditioning."""
        return gradients - self._information.times(self._explaining(gradients))

    def _explaining(self, pulls: Floats) -> Floats:
        return np.asarray(self._scaling.T @ ratio(self._scaling @ pulls, self._sizes))
