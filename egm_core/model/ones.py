"""One array of ones for all the large lists of answers that need it at the same time."""

from weakref import WeakValueDictionary

import numpy as np

from egm_core.arrays import Floats

_IN_USE: WeakValueDictionary[int, Floats] = WeakValueDictionary()


def shared_ones(size: int) -> Floats:
    """It cannot be written to."""
    ones = _IN_USE.get(size)
    if ones is None:
        ones = _IN_USE[size] = np.ones(size)
        ones.flags.writeable = False
    return ones
