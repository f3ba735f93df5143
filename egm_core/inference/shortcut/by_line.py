"""The owners of a joint fit's estimates, where those are its lines."""

import numpy as np

from egm_core.inference.quantities import Quantities
from egm_core.inference.shortcut.passing import Ownership
from egm_core.inference.variation.base import JointVariation


def ownership(quantities: Quantities, variation: JointVariation) -> Ownership:
    """After the lines comes an owner with no parameters, for what belongs to the whole fit."""
    layout = variation.fit.kernel.layout
    widths, sizes = zip(*(kind.parameters.shape for kind in layout.line_blocks), strict=True)
    members = np.full((sum(sizes) + 1, max(widths)), -1)
    owners = np.full(len(quantities.values), sum(sizes))
    by_side = np.array(quantities.owners())
    first = 0
    for parameters, feeds in layout.line_blocks:
        width, size = parameters.shape
        members[first : first + size, :width] = parameters.T
        lines = by_side[list(feeds)].max(axis=0)
        owners[lines >= 0] = first + lines[lines >= 0]
        first += size
    return Ownership(members, variation.seen_gradients, layout.stiffness == 0, owners)
