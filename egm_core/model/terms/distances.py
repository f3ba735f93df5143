"""The squared distance -|x - y|^2 / 2, and the distance -|x - y|.

Cell by cell they come from the gaps y - x, since expanding the square would lose small distances
to rounding. Tiles take the expanded square, which is a product.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.model.cells import Cells
from egm_core.model.pairs import Grid, Pairs, sum_of_products
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.terms.base import Bend, Bends, Product, Term
from egm_core.model.terms.inner_product import InnerProduct
from egm_core.model.terms.maps import Map
from egm_core.schema.base import Note
from egm_core.schema.specification import Geometry

LEAST_SQUARE = 1e-30  # Its root can be divided by, in single precision too.
_ROUNDINGS = 4  # Those of an expanded square, beside one for each axis.


@dataclass(frozen=True, eq=False)
class _OfGaps(Map):
    """A shift or a rotation of both sides together leaves it alone."""

    is_product = True
    fall: ClassVar[str]  # For a caption: how the rate falls with the distance.

    def _bends(self, steepness: Floats | float, along: Floats | None) -> Bends:
        """Where the slope in x is steepness * (y - x), and that in y is its opposite."""
        axes = slice(0, self.dimensions)
        flattening = -steepness
        between_sides = Bend(SIDES, (axes, axes), steepness)
        within_sides = [Bend((side, side), (axes, axes), flattening) for side in SIDES]
        return Bends([between_sides, *within_sides], along)

    def solved(self) -> Term:
        return self if self.dimensions else self.as_geometry(InnerProduct)

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        return min(n_rows, n_columns, self.span(ROWS), self.span(COLUMNS)) - self.tied

    def moves(self) -> int:
        """The p shifts and the p (p - 1) / 2 rotations."""
        return self._unblocked(self.dimensions * (self.dimensions + 1) // 2)

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        """A column that is alone in its block has nothing to be compared with."""
        blocks = self.effects.margins[COLUMNS].blocks
        alone = 0
        if blocks is not None and self.restrictions[COLUMNS].fixed is None:
            alone = int((np.bincount(blocks) == 1).sum())
        return super().lost(cells, parts) + self.dimensions * alone

    def _centre(self, slots: Points, effects: Points, weights: Points) -> None:
        if not self.fixes_points:
            x, y = slots
            total_weight = weights.rows.sum() + weights.columns.sum()
            centre = ((x @ weights.rows + y @ weights.columns) / total_weight)[..., None]
            x -= centre
            y -= centre

    def how_to_read(self) -> str:
        return (
            f"{self._pair} go together more the closer they are; the rate falls {self.fall} with "
            "their distance."
        )


@dataclass(frozen=True, eq=False)
class SquaredDistance(_OfGaps):
    """It is x . y - |x|^2 / 2 - |y|^2 / 2: an inner product, if effects take up the squares."""

    geometry = Geometry.SQUARED_DISTANCE
    abbreviation = "SD"
    fall = "like a bell curve"

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        gaps = y - x
        return -0.5 * sum_of_products(gaps, gaps)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        np.negative(np.subtract(y, x, out=out.rows), out=out.columns)
        return self._bends(1.0, None)

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        return Product(Points(x, y), Points(-_squares(x) / 2, -_squares(y) / 2))

    def chain(self, side: int, slots: Floats, total: Floats, moments: Floats) -> Floats:
        return moments - slots * total

    def solved(self) -> Term:
        return self.as_geometry(InnerProduct) if self.absorbs_squares else super().solved()

    def surplus(self, slots: Points) -> Points | None:
        return Points(*(_squares(side) / 2 for side in slots)) if self.absorbs_squares else None

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        if self.effects.both:
            return self.as_geometry(InnerProduct).most_dimensions(n_rows, n_columns)
        return super().most_dimensions(n_rows, n_columns)

    def moves(self) -> int:
        """With both effects it has an inner product's too, as far as fixed effects allow."""
        p = self.dimensions
        effects = self.effects
        if self.tied or effects.tied or not effects.both:
            return super().moves()
        blocked = sum(map(effects.blocked_moves, SIDES))
        return max(super().moves(), self._unblocked(p * p + 2 * p - blocked))

    def reach(self, x: Floats, y: Floats) -> Floats:
        return np.maximum(x, y) ** 2  # Even a flat axis matters if it holds the sides apart.

    @property
    def _conventional(self) -> bool:
        """Whether the data leave the rows' scale against the columns' undetermined."""
        return self.present and self.absorbs_squares and not (self.tied or self.fixes_points)

    def notes(self) -> Iterator[Note]:
        if self._conventional:
            yield Note(
                code="distances_are_conventional",
                message="With both effects this is the inner-product model. The rows' scale "
                "against the columns' is a convention, so row-to-column distances are not "
                "estimates.",
            )

    def how_to_read(self) -> str:
        if not self._conventional:
            return super().how_to_read()
        return (
            "Points of one kind that lie close are alike. Compare a row with a column by direction "
            "from the origin: the distance between them is a convention, not an estimate."
        )


@dataclass(frozen=True, eq=False)
class Distance(_OfGaps):
    """It is -sqrt(d^2 + smoothing^2), which rounds off the kink at d = 0."""

    geometry = Geometry.DISTANCE
    abbreviation = "ND"
    fall = "exponentially"
    kinked = True
    sums_over_axes = False

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        gaps = y - x
        distances: Floats = np.sqrt(sum_of_products(gaps, gaps) + smoothing**2)
        return np.negative(distances, out=distances)

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        gaps = np.subtract(y, x, out=out.rows)
        squares = sum_of_products(gaps, gaps)
        steepness = 1 / np.sqrt(squares + max(smoothing**2, LEAST_SQUARE))
        if self.tied:
            steepness[squares == 0] = 0  # A point never moves away from itself.
        gaps *= steepness[..., None, :, :]
        np.negative(gaps, out=out.columns)
        return self._bends(steepness, steepness)

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        """The squares, with a margin so that rounding cannot leave one below zero."""
        margin = 1 + (len(x) + _ROUNDINGS) * rounding
        least = smoothing**2 + LEAST_SQUARE
        squares = Points(margin * _squares(x), margin * _squares(y) + least)
        return Product(Points(x, -2 * y), squares)

    def add_kinked(self, products: Floats, logs: Floats, tile: Grid, smoothing: float) -> Floats:
        if self.tied:
            tile.fill_diagonal(products, smoothing**2)
        distances = np.sqrt(products, out=products)
        logs -= distances
        if self.tied:
            tile.fill_diagonal(distances, np.inf)
        return distances

    def chain(self, side: int, slots: Floats, total: Floats, moments: Floats) -> Floats:
        """The columns' factor is -2 y, as `product` gives it."""
        return (moments / -2 if side == ROWS else moments) - slots * total

    @property
    def rank_depends_on_order(self) -> bool:
        """In one dimension a distance is piecewise linear."""
        return self.dimensions == 1

    def reach(self, x: Floats, y: Floats) -> Floats:
        return np.maximum(x, y)


def _squares(points: Floats) -> Floats:
    """Each point's squared length, (..., lines), from (..., axes, lines)."""
    return np.asarray((points * points).sum(axis=-2))
