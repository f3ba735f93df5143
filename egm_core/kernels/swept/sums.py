"""What a sweep is asked for, and what it gives."""

from typing import NamedTuple, Protocol

from egm_core.arrays import Floats
from egm_core.model.points import Points
from egm_core.model.predictor import Predictor
from egm_core.runtime.threads import Crew


class Request(NamedTuple):
    predictor: Predictor
    points: Points  # Of one start, with no leading axis.
    smoothing: float
    single: bool  # Whether single precision will do.
    curvature: bool
    crew: Crew


class Sums(NamedTuple):
    half_deviance: float
    gradient: Points
    # Each point's own block of Fisher's information, (slots, slots, lines). That misses the sharp
    # bowl of a point that is drawn onto a kink, so the bowl is added.
    curvature: Points | None
    shifts: Floats  # The effects that were minimised out, (rows, blocks).


class Sweep(Protocol):
    cancelling: float  # The size of what cancels in its sums, which adds to their rounding error.

    def __call__(self, request: Request) -> Sums: ...
