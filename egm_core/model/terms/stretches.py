"""A layer's multiple s of an association that the layers share: a scaled map's, or UNIDIFF's.

The rows carry s - 1, so that a penalty draws towards layers that are alike.
"""

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.model.layers import Strata
from egm_core.model.points import ROWS
from egm_core.model.terms.base import Block

_SPREAD = 0.5  # Most random starts then keep each layer's sign.
_NEWTON_STEPS = 12  # Any scale fits alike, so one that is nearly the best will do.
_SETTLED = 1e-5  # After a step of this share, the next would be its square.


def stretch_block(name: str, strata: Strata, width: int, first_slot: int) -> Block:
    """`width` stretches for each layer, which all of the layer's rows carry."""
    return Block(
        name,
        sides=(ROWS,),
        width=width,
        span=strata.count,
        design=strata.members,
        ridge=1,
        spread=_SPREAD,
        first=(first_slot, 0),
    )


def least_penalty_scale(squares: Floats, stretches: Floats, power: int) -> Floats:
    """The t that minimises squares / t^power + sum_k (t s_k - 1)^2, by Newton's method.

    `stretches` is (..., layers). `squares` and the result are (...).
    """
    total = stretches.sum(axis=-1)
    total_square = (stretches**2).sum(axis=-1)
    t = np.ones_like(squares)
    for _ in range(_NEWTON_STEPS):
        pull = power * squares / t ** (power + 1)
        slope = 2 * (t * total_square - total) - pull
        curvature = 2 * total_square + (power + 1) * pull / t
        steps = ratio(slope, curvature)
        t = np.maximum(t - steps, t / 2)
        if (np.abs(steps) < _SETTLED * t).all():
            break
    return t
