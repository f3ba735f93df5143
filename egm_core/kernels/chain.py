"""The chain rule on a grid of cells: from derivatives in the log rates to those in the slots.

Arrays by cell are (starts, rows, columns). `residuals` and `curvatures` are the likelihood's first
and second derivatives. Without the terms' bends, a Hessian is Fisher's information.
"""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.model.likelihoods import Groups
from egm_core.model.pairs import Pairs
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.predictor import Predictor

_FIRST = "skij,sij->ski", "skij,sij->skj"
_TOTAL = "sij->si", "sij->sj"
_DIAGONAL = "skij,skij->ski", "skij,skij->skj"
_SECOND = "skij,slij->skli", "skij,slij->sklj"


class Hessian(NamedTuple):
    """With a slots in each of n rows, and b in each of m columns. Two rows share no cell."""

    rows: Floats  # (starts, a, a, n): each row's own block.
    columns: Floats  # (starts, b, b, m)
    cross: Floats  # (starts, a, n, b, m)
    fisher: Points  # The diagonal of the Hessian's expectation, which is never negative.
    # (starts, b m, b m): subtract it from the columns' part, if groups' effects are minimised out.
    coupling: Floats | None = None

    def minimised_out(self, groups: Groups, same_block: Floats) -> "Hessian":
        """Once each group's effect follows the other parameters. It overwrites `cross`.

        It is the Schur complement H - sum(s s' / curvature), where s, a group's cross derivatives
        with its own effect, can be read from those with the row's and the columns' effects.
        """
        cross = self.cross
        starts, _, n, b, m = cross.shape
        with_row = groups.add_up(cross[:, :, :, 0])
        with_columns = cross[:, 0].copy()
        inverse = ratio(np.ones(1), with_row[:, 0])
        scaled = with_row * inverse[:, None]
        rows = self.rows - np.einsum("skib,slib->skli", scaled, with_row)
        cross -= groups.spread(scaled)[:, :, :, None] * with_columns[:, None]
        with_columns *= groups.spread(np.sqrt(inverse))[:, :, None]
        flat = with_columns.reshape(starts, n, b * m)
        coupling = (flat.mT @ flat).reshape(starts, b, m, b, m) * same_block[:, None]
        return self._replace(rows=rows, coupling=coupling.reshape(starts, b * m, b * m))


class Chain:
    def __init__(self, predictor: Predictor, points: Points, grid: Pairs, smoothing: float) -> None:
        self.slopes, self._bends = predictor.slopes(points, grid, smoothing)
        self._separable = predictor.separable

    def side_gradient(self, side: int, residuals: Floats) -> Floats:
        """Of the sum of these times the log rates."""
        slopes = self.slopes[side]
        if self._separable:
            return slopes[..., 0] @ residuals if side else slopes[:, :, 0] @ residuals.mT
        return self._sums(_FIRST, side, slopes, residuals)

    def _sums(self, subscripts: tuple[str, str], side: int, *arrays: Floats) -> Floats:
        """Of the arrays' products, over each of a side's lines."""
        sums: Floats = np.einsum(subscripts[side], *arrays)
        return sums

    def gradient(self, residuals: Floats) -> Points:
        return Points(self.side_gradient(ROWS, residuals), self.side_gradient(COLUMNS, residuals))

    def own_blocks(self, side: int, curvatures: Floats, residuals: Floats | None) -> Floats:
        """Each line's second derivatives in its own slots."""
        return self._own(side, curvatures, residuals)[0]

    def fisher(self, curvatures: Floats) -> Points:
        """The diagonal of the Hessian's expectation."""
        return Points(*(self._own(side, curvatures, None)[1] for side in SIDES))

    def across(
        self, side: int, curvatures: Floats, moves: Floats, width: int | None = None
    ) -> Floats:
        """For one start: Fisher's information between the sides, times moves of the other side.

        The moves and the product are (lines, slots, any), and may have only the first slots: the
        product has `width`. `curvatures` is (rows, columns).
        """
        own = self.slopes[side][0, :width]
        other = self.slopes[1 - side][0, : moves.shape[1]]
        if side == COLUMNS:
            own, other, curvatures = own.mT, other.mT, curvatures.T
        if not self._separable:
            weighted = (curvatures * slopes for slopes in own)
            by_slot = [((left * other) @ moves.swapaxes(0, 1)).sum(axis=0) for left in weighted]
            return np.stack(by_slot, axis=1)
        # One wide product. Each side's slopes belong to the other's lines.
        spread = moves[:, :, None] * own[:, 0].T[:, None, :, None]
        summed = curvatures @ spread.reshape(len(spread), -1)
        by_line = other[..., 0].T[:, None] @ summed.reshape(len(summed), len(other), -1)
        return by_line.reshape(len(summed), len(own), -1)

    def cross(self, weighted: Floats) -> Floats:
        """As `Hessian.cross` without the bends, from the rows' slopes times the curvatures."""
        return np.multiply(weighted[:, :, :, None], self._of_columns, order="C")

    @property
    def _of_columns(self) -> Floats:
        """Their slopes, laid out as `Hessian.cross` is."""
        return self.slopes.columns.swapaxes(1, 2)[:, None]

    def hessian(self, curvatures: Floats, residuals: Floats | None) -> Hessian:
        rows, row_fisher, left = self._own(ROWS, curvatures, residuals)
        columns, column_fisher, _ = self._own(COLUMNS, curvatures, residuals)
        cross = self.cross(left)
        hessian = Hessian(rows, columns, cross, Points(row_fisher, column_fisher))
        if residuals is None:
            return hessian
        for seat, (diagonal, along) in self._bends:
            if along is not None:  # `left` holds it, but it applies only within the term's slots.
                plain = (curvatures[:, None] * self.slopes.rows[:, seat.rows])[:, :, :, None]
                right = self._of_columns
                for rest in _outside(seat.columns, len(right[0, 0, 0])):
                    np.multiply(plain, right[:, :, :, rest], out=cross[:, seat.rows, :, rest])
            for sides, slots, values in diagonal:
                if sides == SIDES:
                    pulls = residuals * values
                    for k, h in seat.slot_pairs(sides, slots):
                        cross[:, k, :, h] += pulls
        return hessian

    def _own(
        self, side: int, curvatures: Floats, residuals: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """The blocks, Fisher's diagonal, and on the rows' side the slopes times their weights."""
        slopes = self.slopes[side]
        if self._separable:
            starts, width = slopes.shape[:2]
            products = (slopes[:, :, None] * slopes[:, None]).reshape(starts, width * width, -1)
            flat = products @ (curvatures if side else curvatures.mT)
            left = slopes if side else curvatures[:, None] * slopes
            return flat.reshape(starts, width, width, -1), flat[:, :: width + 1], left
        left = curvatures[:, None] * slopes
        if residuals is None or not self._bends:
            blocks = self._sums(_SECOND, side, left, slopes)
            return blocks, np.einsum("skki->ski", blocks), left
        fisher = self._sums(_DIAGONAL, side, left, slopes)
        for seat, (_, along) in self._bends:
            if along is not None:
                term_slots = seat.columns if side else seat.rows
                left[:, term_slots] += (residuals * along)[:, None] * slopes[:, term_slots]
        blocks = self._sums(_SECOND, side, left, slopes)
        for seat, (diagonal, along) in self._bends:
            term_slots = seat.columns if side else seat.rows
            for rest in _outside(term_slots, len(slopes[0])) if along is not None else ():
                blocks[:, term_slots, rest] = blocks[:, rest, term_slots].swapaxes(1, 2)
            for sides, slots, values in diagonal:
                if sides == (side, side):
                    pulls = self._sums(_TOTAL, side, residuals * values)
                    for k, h in seat.slot_pairs(sides, slots):
                        blocks[:, k, h] += pulls
        return blocks, fisher, left


def _outside(term_slots: slice, width: int) -> list[slice]:
    return [slice(term_slots.start), slice(term_slots.stop, width)][: 1 + (term_slots.stop < width)]
