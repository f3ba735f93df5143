"""The loss of a table whose cells are zeros, but for those that are listed."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods.responses import Counts, Groups, Response, beyond_groups


class SparseCounts(NamedTuple):
    """The counts of a contiguous array of cells."""

    positions: Indices  # In the flattened array.
    values: Floats


class Share(NamedTuple):
    """What some cells add to the loss, and each one's derivatives in its log rate."""

    loss: float
    slopes: Floats
    curvatures: Floats  # If they were asked for: what is left when each group's effect follows.
    shifts: Floats | None  # For each group, the effect that was minimised out.


class SparseLoss:
    """The plain way, which fills in the zeros. A likelihood may supply a quicker subclass.

    Half the deviance is the sum of the shares, the constants and the remainder.
    """

    # If a count adds only this times count * log rate, and a constant. Then a kernel may take
    # every cell for a zero, and sum that product apart.
    count_slope: ClassVar[float] = 0.0
    zeros_curve_as_they_slope: ClassVar[bool] = False  # Then one sum serves for both.

    def __init__(self, respond: Callable[[Floats, Counts, Groups | None], Response]) -> None:
        self._respond = respond

    def share(
        self, logs: Floats, counts: SparseCounts, groups: Groups | None, *, curvature: bool
    ) -> Share:
        """With each group's effect at its best. It may overwrite `logs`."""
        filled = np.zeros_like(logs)
        filled.reshape(-1)[counts.positions] = counts.values
        losses, slopes, curvatures, shifts = self._respond(logs, Counts(filled), groups)
        if curvature:
            curvatures = beyond_groups(curvatures, groups)
        return Share(float(losses.sum(dtype=float)), slopes, curvatures, shifts)

    def constant(self, counts: Floats) -> float:
        """What the shares leave out that depends on these counts alone."""
        return 0.0

    def remainder(self, total_slope: float) -> float:
        """What else they leave out, from the sum of every cell's slope."""
        return 0.0
