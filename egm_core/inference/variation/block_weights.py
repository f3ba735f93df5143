"""How a fit's normalisation weighs its blocks of columns."""

from typing import NamedTuple, Self

from egm_core.arrays import Floats, ratio, sums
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
