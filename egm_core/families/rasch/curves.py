"""From a total to an ability by interpolation, where many persons answered the same items."""

from collections.abc import Callable

import numpy as np
import scipy

from egm_core.arrays import Floats

# In logits on a typical item: closest in the middle, and out to where hardly anyone is.
_KNOTS = 2 * np.sinh(np.linspace(-2, 2, 241))
_DEGREE = 7
# Of a spline through every other knot. One through them all is a hundred times nearer.
_ROUGH_ERROR = 1e-6


def read_off(
    totals_and_errors: Callable[[Floats], tuple[Floats, Floats]],
    middle: float,
    unit: float,
    totals: Floats,
) -> tuple[Floats, Floats]:
    """The abilities and the errors of these totals. They are NaN where the curve is not sure.

    `totals_and_errors` gives those of some abilities. The items lie about `middle`, and a typical
    one's log odds change by 1 over `unit`.
    """
    abilities = middle + unit * _KNOTS
    at_knots, errors = totals_and_errors(abilities)
    found = np.full((len(totals), 2), np.nan)
    gaps = np.diff(at_knots)
    if (gaps > 0).all():  # Otherwise a total may have several abilities.
        values = np.column_stack([abilities, errors])
        fit = scipy.interpolate.make_interp_spline
        rough = fit(at_knots[::2], values[::2], _DEGREE)(at_knots[1::2])
        is_sure = (np.abs(rough - values[1::2]) < _ROUGH_ERROR * unit).all(axis=1)
        spans = at_knots[::2].searchsorted(totals)
        sure = np.flatnonzero(np.pad(is_sure, 1)[spans])
        sure = sure[totals[sure].argsort()]  # A spline finds each one's span from the last one's.
        found[sure] = fit(at_knots, values, _DEGREE)(totals[sure])
    return found[:, 0], found[:, 1]
