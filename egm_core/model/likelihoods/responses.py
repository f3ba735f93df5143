"""What a likelihood is given for some cells, and what it gives back."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, ratio

NOTHING = -1e30  # A log rate of minus infinity that a product with zero leaves finite.


class Counts:
    """The counts of some cells. One that is not `observed` must be 0, and adds nothing."""

    def __init__(
        self, values: Floats, observed: Mask | None = None, unit: Floats | float = 1.0
    ) -> None:
        self.values = values
        self.observed = observed
        self._unit = unit

    @cached_property
    def reference(self) -> Floats:
        """The size that each rate may be expected to have: its count, or else a typical one."""
        return self.masked(np.where(self.values > 0, self.values, self._unit), 0)

    @cached_property
    def log_reference(self) -> Floats:
        return self.masked(np.log(np.where(self.values > 0, self.values, self._unit)), -NOTHING)

    def masked(self, values: Floats, otherwise: float) -> Floats:
        return values if self.observed is None else np.where(self.observed, values, otherwise)


class Groups:
    """Sets of cells, each of which shares an effect that is minimised out.

    `anchors` gives the log rate of a counted cell in each. Rates relative to it cannot all
    underflow. It is not needed where the effects are near their best already.
    """

    def __init__(
        self,
        totals: Floats,
        add_up: Callable[[Floats], Floats],
        spread: Callable[[Floats], Floats],
        anchors: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self.totals = totals
        self.add_up = add_up
        self.spread = spread
        self._anchors = anchors
        self._empty = (totals == 0) * 1.0
        self._wanted = totals + self._empty

    def anchored(self, logs: Floats) -> Floats | None:
        """Lower each group by its anchor, in place, and return those. An empty group vanishes."""
        if self._anchors is None:
            return None
        anchors = np.where(self._empty, -NOTHING, self._anchors(logs))
        logs -= self.spread(anchors)
        return anchors

    def factors(self, rates: Floats) -> Floats:
        """What to multiply each group's rates by to reproduce its total."""
        factors: Floats = self._wanted / (self.add_up(rates) + self._empty)
        return factors

    def shifts(self, logs: Floats) -> Floats:
        """What to add to each group's log rates to reproduce its total."""
        logs = logs.copy()
        anchors = self.anchored(logs)
        shifts: Floats = np.log(self.factors(np.exp(logs)))
        return shifts if anchors is None else shifts - anchors


class Response(NamedTuple):
    """For each cell: half its deviance, and the first two derivatives of that in its log rate."""

    losses: Floats
    slopes: Floats
    curvatures: Floats
    shifts: Floats | None = None  # For each group, the effect that was minimised out.


def beyond_groups(curvatures: Floats, groups: Groups | None) -> Floats:
    """What is left of each cell's curvature when its group's effect follows."""
    if not groups:
        return curvatures
    totals = groups.add_up(curvatures)
    inverses = ratio(totals**0, totals).astype(curvatures.dtype)
    return curvatures * (1 - curvatures * groups.spread(inverses))
