"""The quasi-Newton direction from the last few steps, for one start or for a batch of them."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from egm_core.arrays import Floats

FIRST_SCALE = 0.5  # Rows and columns each correct the whole error, so they overshoot by two.
LEAST_TURN = 1e-3  # A step over which the slope changes by less shows no curvature to remember.

Memory = deque[tuple[Floats, Floats, Any]]  # Changes in parameters and gradient; their product.


def direction(gradient: Floats, memory: Memory, first: Callable[[Floats], Floats]) -> Floats:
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
