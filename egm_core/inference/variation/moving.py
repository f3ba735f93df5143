"""The variation of a fit with time, for the few parameters that all its contests share."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.history import walk_kernel
from egm_core.inference.variation.base import Filling, Variation
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions, root_of

_SOLVED = 1e-5  # The residual of conjugate gradients. An error then has about eight digits.
_MOST_PASSES = 2_000


class MovingVariation(Variation):
    """Its directions are exact for those parameters alone. The paths have errors of their own."""

    is_exact = False

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.origin = fit.theta

    @cached_property
    def _moves(self) -> Floats:
        kernel = walk_kernel(self.fit)
        layout = kernel.layout
        shared = layout.stiffness == 0
        shared[kernel.positions] = False
        if self.fit.dimensions or not shared.any():
            return np.zeros((0, layout.size))
        at = kernel.evaluate(self.origin, Stage(0.0), curvature=True)
        solve = kernel.solver(at, layout.stiffness, _SOLVED, _MOST_PASSES)
        units = (np.arange(layout.size) == position for position in np.flatnonzero(shared))
        columns = np.array([solve(unit * 1.0) for unit in units])
        root = root_of(np.linalg.pinv(columns[:, shared]))
        return np.asarray(root @ columns * kernel.strengths.dispersion**0.5)

    def directions(self, filling: Filling | None = None) -> Directions:
        return Directions(self._moves, self._moves[:0])

    def unshrinking(self) -> Floats:
        return np.zeros(len(self.origin))

    def at(self, move: Floats | float) -> Fit:
        return self.fit.at(self.origin + move)
