"""The derivatives of a fit's estimates along moves of its parameters, by differences."""

from collections.abc import Callable

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.inference.quantities import Quantities
from egm_core.inference.variation import Variation

STEP = 1e-6  # It leaves a derivative about six digits.

Mover = Callable[[Floats], Fit]  # As `Variation.at`.


def slopes_along(
    quantities: Quantities, variation: Variation, moves: Floats, at: Mover | None = None
) -> Floats:
    """(moves, estimates). `at` makes the moves, if they are not the variation's own kind."""
    at = at or variation.at
    centre = quantities.of(variation.unmoved)
    centre[np.isinf(centre)] = np.nan
    slopes = np.empty((len(moves), len(centre)))
    for slope, move in zip(slopes, moves, strict=True):
        quantities.fit.monitor.check_in()  # So that it can be canceled.
        step = STEP / (np.abs(move).max() or 1)
        slope[:] = (quantities.of(at(step * move)) - centre) / step
    return slopes
