"""From weighted sums of the other side's factors to one side's derivatives."""

from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.points import Points
from egm_core.model.predictor import Seat
from egm_core.model.terms import Product

# Products whose slopes have the same divisor in each cell: the plain ones, or the one with a kink.
Strand = list[tuple[Seat, Product]]


class Moments:
    """`sums` is to hold each of `features` times a weight by cell, added over the other side.

    The weights are the residuals, once for each strand, and then if wanted the curvatures, once
    for each pair of strands. Each is divided by its strands' divisors.
    """

    def __init__(self, side: int, points: Points, strands: list[Strand], curvature: bool) -> None:
        self._side = side
        self._points = points
        self._strands = strands
        ones = np.ones(points[1 - side].shape[1])
        firsts = [
            np.vstack([ones, *(product.factors[1 - side] for _, product in s)]) for s in strands
        ]
        self._pairs = list(combinations_with_replacement(range(len(strands) * curvature), 2))
        self._widths = [len(first) for first in firsts]
        self.features = firsts + [
            np.vstack([line * firsts[h][at * (k == h) :] for at, line in enumerate(firsts[k])])
            for k, h in self._pairs
        ]
        ends = [0, *accumulate(map(len, self.features))]
        self.runs = [slice(*pair) for pair in pairwise(ends)]
        self.sums = np.zeros((ends[-1], points[side].shape[1]))

    def gradient(self) -> Floats:
        firsts: list[Floats] = [self.sums[run, None] for run in self.runs[: len(self._strands)]]
        return self._chained(firsts)[:, 0]

    def curvature(self) -> Floats:
        count = len(self._strands)
        seconds = {}
        for (k, h), run in zip(self._pairs, self.runs[count:], strict=True):
            block = np.empty((self._widths[k], self._widths[h], self.sums.shape[1]))
            if k == h:
                upper = np.triu_indices(len(block))
                block[upper] = block[upper[::-1]] = self.sums[run]
            else:
                block[...] = self.sums[run].reshape(block.shape)
            seconds[h, k] = block.swapaxes(0, 1)
            seconds[k, h] = block
        halves = [self._chained([seconds[k, h] for k in range(count)]) for h in range(count)]
        blocks = self._chained([half.swapaxes(0, 1) for half in halves])
        for seat, _ in self._strands[1] if count > 1 else ():
            # How its gradient changes with its own slots, while the divisors stay as they are.
            slots = seat.of(self._points)[self._side]
            sums = self.sums[self.runs[1]]
            bowls = seat.term.chain(self._side, np.ones_like(slots), sums[0], 0 * sums[1:])
            for k, bowl in enumerate(bowls, seat.first(self._side)):
                blocks[k, k] += np.maximum(bowl, 0)
        return blocks

    def _chained(self, by_strand: list[Floats]) -> Floats:
        """(slots, any, lines), from each strand's (features, any, lines)."""
        side = self._side
        found = np.empty((len(self._points[side]), *by_strand[0].shape[1:]))
        for strand, sums in zip(self._strands, by_strand, strict=True):
            end = 1
            for seat, product in strand:
                factor_rows = slice(end, end := end + len(product.factors.rows))
                slots = seat.of(self._points)[side][:, None]
                run = seat.columns if side else seat.rows
                found[run] = seat.term.chain(side, slots, sums[0], sums[factor_rows])
        return found
