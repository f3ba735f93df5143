"""The frame in which a penalised fit was solved. Normalising moved the map away from it."""

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.fitted.fit import Fit


class Frame:
    """A penalty pulls a point towards this frame's origin, and so must pull a newcomer there."""

    def __init__(self, fit: Fit) -> None:
        self._reported = self.fit = fit
        is_as_solved = (
            fit.law or fit.design.problem.walk or fit.parameters.predictor.map.fixes_points
        )
        if fit.penalty and not is_as_solved:
            self.fit = fit.at(fit.theta, shortest=True)

    def reported(
        self, points: Floats, side: int, blocks: Indices | None, among: Mask | bool = True
    ) -> Floats:
        """The two frames differ by a linear map and a shift, `among` some of a side's lines.

        `blocks` has each point's, or is None for new ones. Where the effects pay for shifts, each
        block has its own, and a new block needs none.
        """
        if self.fit is self._reported:
            return points
        estimates = self.fit.estimates.sides[side]
        goal = self._reported.estimates.sides[side]
        placed = ~np.isnan(estimates.coordinates).any(axis=1) & among
        apart = self.fit.kernel.predictor.map.shifts_apart
        origins = estimates.blocks[placed] * apart
        indicators = origins[:, None] == np.arange(estimates.blocks.max() + 1)
        moves = np.linalg.lstsq(
            np.hstack([estimates.coordinates[placed], indicators]), goal.coordinates[placed]
        )[0]
        linear, shifts = np.split(moves, [points.shape[1]])
        moved: Floats = points @ linear
        if not apart:
            return np.asarray(moved + shifts[0])
        return moved if blocks is None else moved + shifts[blocks]
