"""The owners of a reduced fit's estimates, which are its blocks of columns."""

import numpy as np

from egm_core.inference.quantities import Quantities
from egm_core.inference.shortcut.passing import Ownership
from egm_core.inference.variation.reduced import ReducedVariation


def ownership(quantities: Quantities, variation: ReducedVariation) -> Ownership:
    likelihood = variation.stand_ins.likelihood
    unknown = np.full(len(quantities.values), -1)
    return Ownership(likelihood.members, variation.seen_gradients, likelihood.free, unknown)
