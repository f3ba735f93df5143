"""The frame in which a penalised fit was solved. Normalising moved the map away from it."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit


class Frame:
    """A penalty pulls a point towards this frame's origin, and so must pull a newcomer there."""

    def __init__(self, fit: Fit) -> None:
        self._reported = self.fit = fit
        if fit.penalty and not (fit.law or fit.parameters.predictor.map.fixes_points):
            self.fit = fit.at(fit.theta, shortest=True)

    def reported(self, points: Floats, side: int, *, new_block: bool = False) -> Floats:
        """The two frames differ by a linear map and a shift on each side.

        Where the effects pay for shifts, each block has its own, and a new block needs none.
        """
        if self.fit is self._reported:
            return points
        estimates = self.fit.estimates.sides[side]
        goal = self._reported.estimates.sides[side]
        placed = ~np.isnan(estimates.coordinates).any(axis=1)
        apart = new_block and self.fit.kernel.predictor.map.shifts_apart
        blocks = estimates.blocks[placed, None] == np.unique(estimates.blocks[placed])
        shifts = blocks if apart else np.ones((placed.sum(), 1))
        moves = np.linalg.lstsq(
            np.hstack([estimates.coordinates[placed], shifts]), goal.coordinates[placed]
        )[0]
        moved: Floats = points @ moves[: points.shape[1]] + moves[-1] * (not apart)
        return moved
