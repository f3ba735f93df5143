"""The frame in which a penalised fit was solved. Normalising moved the map away from it."""

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats
from egm_core.fitted.normalisation import normalise
from egm_core.schema.specification import Geometry


class Frame:
    """A penalty pulls a point towards this frame's origin, and so must pull a newcomer there."""

    def __init__(self, fit: Restored) -> None:
        self._reported = self.parameters = fit.parameters
        if fit.result.penalty and not fit.design.structure.fixes_points:
            self.parameters = normalise(
                fit.design, fit.method.problem, fit.theta, shortest=True
            ).parameters

    def reported(self, points: Floats, side: int, *, shift: bool = True) -> Floats:
        """The two frames differ by a linear map and a shift on each side.

        Without `shift`, an inner product's points are of a block that is centred on its own.
        """
        if self.parameters is self._reported:
            return points
        own, goal = (
            (parameters.rows, parameters.columns)[side]
            for parameters in (self.parameters, self._reported)
        )
        placed = ~np.isnan(own.coordinates).any(axis=1)
        apart = not shift and self._reported.geometry is not Geometry.DISTANCE
        blocks = (
            own.blocks[placed, None] == np.unique(own.blocks[placed])
            if apart
            else np.ones((placed.sum(), 1))
        )
        moves = np.linalg.lstsq(
            np.hstack([own.coordinates[placed], blocks]), goal.coordinates[placed]
        )[0]
        moved: Floats = points @ moves[: points.shape[1]] + moves[-1] * (not apart)
        return moved
