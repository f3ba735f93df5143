"""The inner product x . y of a row's point and a column's: Goodman's RC(M) association."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import Bend, Bends, Product
from egm_core.model.terms.maps import Map
from egm_core.schema.specification import Geometry

_USUAL_SPREAD = 0.1  # Against known scores that vary less than this, a point must move further.
_CONSTANT_SCORES = 1e-12  # Known scores that vary less than this differ only by rounding.
_LEAST_VARIANCE_SHARE = 1e-16  # Rounding error, beside the strongest axis.
_LEAST_STRENGTH_SHARE = 1e-14  # An axis weaker than this would be blown up by a division.


@dataclass(frozen=True, eq=False)
class InnerProduct(Map):
    geometry = Geometry.INNER_PRODUCT
    abbreviation = "IP"
    separable = True
    is_product = True
    one_basin = True
    mimics_effects = True
    shifts_apart = True
    curved_moves = True

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return pairs.dot(x, y)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows[...] = y
        out.columns[...] = x
        return self._bends

    @cached_property
    def _bends(self) -> Bends:
        axes = slice(0, self.dimensions)
        return Bends([Bend(SIDES, (axes, axes), 1.0)])

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        return Product(Points(x, y))

    @cached_property
    def linear(self) -> bool:
        return not self.dimensions or any(side.known for side in self.restrictions)

    @cached_property
    def stride(self) -> float:
        known = [side.fixed for side in self.restrictions if side.fixed is not None and side.known]
        if not known:
            return 1.0
        spreads = known[0].std(axis=1)
        return float(1 / (spreads[spreads > _CONSTANT_SCORES] / _USUAL_SPREAD).min(initial=1))

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        """Each set of the other side's effects takes up one."""
        return min(
            min(size, self.span(side)) - self.shifts(side) * self.effects.margins[1 - side].on
            for side, size in enumerate((n_rows, n_columns))
        )

    def _can_shift(self, side: int) -> bool:
        """Whether the other side's effects can make up for a shift of this side's points."""
        if self.tied or self.effects.tied:
            return self.absorbs_squares
        return self.effects.margins[1 - side].free

    def moves(self) -> int:
        """Untied, X may be mapped by any invertible matrix, with Y making up for it."""
        p = self.dimensions
        if self.tied:
            return self._unblocked(p * (p - 1) // 2 + p * self.absorbs_squares)
        effects = self.effects
        shifts = [
            max(p * self.shifts(side) - effects.blocked_moves(1 - side), 0)
            * (effects.margins[1 - side].on and not effects.tied)
            for side in SIDES
        ]
        pinned = sum(shifts[side] for side in SIDES if self.restrictions[side].fixed is not None)
        return sum(shifts) - pinned + self._unblocked(p * p + pinned)

    def count_is_rank(self, cells: Cells) -> bool:
        free = all(side.basis is None and side.fixed is None for side in self.restrictions)
        return free and not self.tied and cells.complete

    def to_common_units(self, slots: Points) -> None:
        for points, (basis, fixed, _) in zip(slots, self.restrictions, strict=True):
            if fixed is not None and basis is None:
                known = np.tile(~np.isnan(fixed), points.shape[-1] // fixed.shape[-1])
                units = np.abs(points * known).max(axis=-1, keepdims=True)
                np.divide(points, units, out=points, where=known & (units > 0))

    def _centre(self, slots: Points, effects: Points, weights: Points) -> None:
        """Each side has its own origin. What a shift takes away goes to the other's effects."""
        x, y = slots
        copies = self.effects.copies
        if self._can_shift(ROWS) and self.restrictions[ROWS].fixed is None:
            centres = self.centred(ROWS, x, weights.rows)
            by_copy = y.reshape(*y.shape[:2], copies, -1)
            effects.columns[...] += (centres[..., None] * by_copy).sum(axis=1).reshape(len(y), -1)
        _, fixed, scores = self.restrictions[COLUMNS]
        if self._can_shift(COLUMNS) and fixed is None and not scores:
            centres = self.centred(COLUMNS, y, weights.columns)
            effects.rows[...] += (centres[..., :1].mT @ x)[:, 0]
        if self.effects.tied and self._can_shift(ROWS):
            self.effects.equalise(effects)

    @cached_property
    def _blocks_shift_apart(self) -> list[bool]:
        """For each side. A tie holds them together, and so do covariates that do not span them."""
        if self.tied or self.effects.tied:
            return [False, False]
        return [
            margin.blocks is not None and self.shifts(side) == len(np.unique(margin.blocks))
            for side, margin in enumerate(self.effects.margins)
        ]

    def centred(self, side: int, points: Floats, weights: Floats) -> Floats:
        """Subtract the weighted means in place, and return them: (starts, axes, blocks)."""
        margin = self.effects.margins[side]
        if margin.blocks is None or not self._blocks_shift_apart[side]:
            centres: Floats = (points @ weights / weights.sum())[..., None]
            points -= centres
            return centres
        blocks: Indices = np.resize(margin.blocks, len(weights))
        shares = weights / sums(blocks, weights, margin.n_blocks)[blocks]
        centres = np.array(
            [[sums(blocks, axis * shares, margin.n_blocks) for axis in start] for start in points]
        )
        points -= centres[..., blocks]
        return centres

    def _principal_axes(self, x: Floats, y: Floats, moments: Floats) -> tuple[Floats, Floats]:
        """Give each side the root of each singular value of the weighted X Y', never forming it."""
        if self.tied:
            return super()._principal_axes(x, y, moments)
        if self.dimensions == 1:  # As below, without the cost of calling LAPACK.
            of_rows, of_columns = moments**0.25
            return ratio(of_columns, of_rows) * x, ratio(of_rows, of_columns) * y
        variances, axes = np.linalg.eigh(moments)
        # Any invertible factors keep X Y' exactly, so rounding here can only blur the balance.
        variances = np.maximum(variances, _LEAST_VARIANCE_SHARE * variances[..., -1:])
        row_factor, column_factor = np.sqrt(variances)[..., None] * axes.mT
        left, singular, right = np.linalg.svd(row_factor @ column_factor.mT)
        usable = singular > _LEAST_STRENGTH_SHARE * singular[:, :1]
        scale = (usable / np.sqrt(np.where(usable, singular, 1)))[..., None]
        return (scale * right @ column_factor) @ x, (scale * left.mT @ row_factor) @ y

    def reach(self, x: Floats, y: Floats) -> Floats:
        return x * y

    def association(self, slots: Points, weights: Points) -> Floats:
        """The product of the two sides' weighted standard deviations on each axis."""
        # Differentiating in an empty line's total makes its weight slightly negative.
        return np.sqrt(
            np.abs((slots.rows**2 @ weights.rows) * (slots.columns**2 @ weights.columns))
        )

    def how_to_read(self) -> str:
        return (
            f"{self._pair} go together more when they lie far out in the same direction from the "
            "origin, and less when opposite."
        )
