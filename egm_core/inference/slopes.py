"""The derivatives of a fit's estimates along moves of its parameters, by differences."""

from collections.abc import Callable, Iterable

import numpy as np

from egm_core.arrays import Floats, pieces
from egm_core.fitted.fit import Fit
from egm_core.inference.quantities import Quantities
from egm_core.inference.variation import Variation

STEP = 1e-6  # It leaves a derivative about six digits.
_AT_ONCE = 16  # Moves. One pass over the table finds what they all do to its totals.

Mover = Callable[[Floats], Iterable[Fit]]  # As `Variation.at_each`.


def slopes_along(
    quantities: Quantities, variation: Variation, moves: Floats, at: Mover | None = None
) -> Floats:
    """(moves, estimates). `at` makes the moves, if they are not the variation's own kind."""
    at = at or variation.at_each
    centre = quantities.of(variation.unmoved)
    centre[np.isinf(centre)] = np.nan
    slopes = np.empty((len(moves), len(centre)))
    for some in pieces(0, len(moves), _AT_ONCE):
        lengths = np.abs(moves[some]).max(axis=1, keepdims=True)
        steps = STEP / np.where(lengths > 0, lengths, 1)
        for slope, step, moved in zip(slopes[some], steps, at(steps * moves[some]), strict=True):
            quantities.fit.monitor.check_in()  # So that it can be canceled.
            slope[:] = (quantities.of(moved) - centre) / step
    return slopes
