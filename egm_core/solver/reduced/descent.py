"""SciPy's L-BFGS, for a function whose curvature is about 1 in every direction."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats

_MEMORY = 30  # A long test has a few slow directions beside the many quick ones.
_FIRST_STEP = 0.7  # Of Newton's, since the curvature is only a guess.


class _Place(NamedTuple):
    point: Floats
    value: float
    gradient: Floats


class _SpentError(Exception):
    """The step that is about to be tried could gain too little."""


def descend(
    evaluate: Callable[[Floats], tuple[float, Floats]],
    size: int,
    tolerance: float,
    most_steps: int,
    after_step: Callable[[], None],
) -> None:
    """From zero, until a step would gain less than `tolerance` as a share of the value.

    `evaluate` gives the value and the gradient, and must itself keep the best point.
    """
    start = _Place(np.zeros(size), *evaluate(np.zeros(size)))
    footing = trial = start
    # SciPy's first step has a length of 1, whatever the slope.
    unit = _FIRST_STEP * float(np.linalg.norm(start.gradient)) or 1.0

    def in_units(scaled: Floats) -> tuple[float, Floats]:
        nonlocal trial
        if not scaled.any():
            return start.value, unit * start.gradient
        point = unit * scaled
        promise = float(footing.gradient @ (footing.point - point))
        # A first step knows nothing of the curvature yet, and may have to grow.
        may_grow = footing is start and trial.value <= start.value
        if promise < tolerance * abs(footing.value) and not may_grow:
            raise _SpentError
        trial = _Place(point, *evaluate(point))
        return trial.value, unit * trial.gradient

    def step_taken(_: Floats) -> None:
        nonlocal footing
        footing = trial
        after_step()

    options: Any = {
        "ftol": tolerance,
        "gtol": 0,
        "maxcor": _MEMORY,
        "maxiter": most_steps,
        "maxfun": np.inf,
    }
    settings: Any = {"method": "L-BFGS-B", "jac": True, "callback": step_taken}
    with suppress(_SpentError):
        scipy.optimize.minimize(in_units, np.zeros(size), options=options, **settings)
