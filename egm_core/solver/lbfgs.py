"""What L-BFGS is, for one start or for a batch: its memory of steps, and the direction from that.

Vectors have the parameters on their last axis.
"""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats

FIRST_SCALE = 0.5  # Rows and columns each correct the whole error, so they overshoot by two.
_LEAST_TURN = 1e-3  # A step over which the slope changes by less shows no curvature to remember.

Inverse = Callable[[Floats], Floats]  # It multiplies by a guess at the inverse Hessian.


class Pair(NamedTuple):
    """What one step showed."""

    moved: Floats  # The change in the parameters.
    turned: Floats  # The change in the gradient.
    product: Any  # Of the two, for each start.

    @classmethod
    def of(cls, moved: Floats, turned: Floats) -> "Pair":
        return cls(moved, turned, np.vecdot(moved, turned))

    def shows_curvature(self, gradient: Floats) -> Any:
        """Whether it is worth remembering. `gradient` is that before the step."""
        return self.product > _LEAST_TURN * np.abs(np.vecdot(self.moved, gradient))

    def scale(self, inverse: Inverse) -> Any:
        """The multiple of `inverse` that has the curvature which this step met."""
        return self.product / np.vecdot(self.turned, inverse(self.turned))


Memory = deque[Pair]


def direction(gradient: Floats, memory: Memory, first: Inverse) -> Floats:
    """Nocedal's two loops. `first` stands for the inverse Hessian before any step."""
    change = -gradient
    weights = []
    for moved, turned, product in reversed(memory):
        weights.append(np.vecdot(moved, change) / product)
        change -= weights[-1][..., None] * turned
    change = first(change)
    for (moved, turned, product), weight in zip(memory, reversed(weights), strict=True):
        change += (weight - np.vecdot(turned, change) / product)[..., None] * moved
    return change
