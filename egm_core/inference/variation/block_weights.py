"""How a fit's normalisation weighs and centres its blocks of columns."""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio, sums
from egm_core.fitted.fit import Fit


class BlockWeights(NamedTuple):
    shares: Floats  # (columns,): each one's weight within its block.
    answered: Floats  # (rows, columns): a row's weight, in the blocks that it answered.

    @classmethod
    def of(cls, fit: Fit) -> Self:
        row_weights, weights = fit.weights
        cells = fit.design.cells
        blocks = cells.columns.blocks
        shares = ratio(weights, sums(blocks, weights, blocks.max() + 1)[blocks])
        return cls(shares, row_weights[:, None] * (cells.sizes > 0)[:, blocks])


def of_middles(slots: Floats, axis: Floats, blocks: Indices, is_fitted: Mask) -> Floats:
    """The slopes in the slots of a sum over the blocks, about which a family may centre an axis.

    It adds up where on that axis each block's end columns are equally probable.
    """
    columns = np.flatnonzero(is_fitted)
    columns = columns[np.lexsort([axis[columns], blocks[columns]])]
    is_first = np.diff(blocks[columns], prepend=-1) > 0
    lowest = columns[is_first]
    highest = columns[np.roll(is_first, -1)]
    slopes = np.zeros(slots.shape)
    slopes[0, lowest] = ratio(np.ones(1), axis[highest] - axis[lowest])
    slopes[0, highest] -= slopes[0, lowest]
    return slopes
