"""The map: a point for each row and each column. A geometry says how two points interact."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.model.cells import Cells
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.restrictions import Restriction
from egm_core.model.terms.base import Block, Term
from egm_core.model.terms.effects import Effects
from egm_core.schema.specification import Geometry

_M = TypeVar("_M", bound="Map")

Frame = tuple[Indices | slice, Indices | slice]  # Rows and columns that turn together.

NAMES = ("row points", "column points")  # Of its blocks of parameters.


@dataclass(frozen=True, eq=False)
class Map(Term):
    """A slot for each axis. A subclass is a geometry, or a geometry across layers.

    A move is a change of the coordinates, such as a rotation, that leaves every fitted value alone.
    """

    effects: Effects  # They pay for some of its moves.
    dimensions: int
    restrictions: tuple[Restriction, Restriction] = (Restriction(), Restriction())
    tied: bool = False

    geometry: ClassVar[Geometry]
    abbreviation: ClassVar[str]  # As in the papers.
    sums_over_axes: ClassVar[bool] = True  # Each axis adds what it would as a map of its own.
    one_basin: ClassVar[bool] = False  # Given the other side, a point's loss is convex.
    mimics_effects: ClassVar[bool] = False  # One axis can stand in for effects that are off.
    shifts_apart: ClassVar[bool] = False  # Each side, and each block, has an origin of its own.
    curved_moves: ClassVar[bool] = False  # Steps would crawl along the moves that leave it alone.
    rotates: ClassVar[bool] = True  # If not, the data fix its axes.

    @property
    def widths(self) -> tuple[int, int]:
        return self.dimensions, self.dimensions

    @property
    def present(self) -> bool:
        return self.dimensions > 0

    @property
    def linear(self) -> bool:
        return not self.dimensions

    @property
    def stride(self) -> float:
        """How far a free point must move to matter."""
        return 1.0

    @property
    def rank_depends_on_order(self) -> bool:
        """If so, it is taken at the solution and not at a random point."""
        return False

    @cached_property
    def fixes_points(self) -> bool:
        """Whether anything known sets its origin and axes, so that it may not be turned."""
        return any(side.fixed is not None or side.scores for side in self.restrictions)

    @property
    def absorbs_squares(self) -> bool:
        """Whether the effects can take up a term in x alone and the same term in y alone."""
        return self.effects.both_free and (self.tied or not self.effects.tied)

    @property
    def frames(self) -> list[Frame]:
        """The sets of lines that can each be turned without the others."""
        return [(slice(None), slice(None))]

    def parts(self) -> list[tuple[tuple[Indices, Indices], "Map"]]:
        """If it is several maps that are worth a search each: their lines, and each on its own."""
        return []

    def owners(self, side: int) -> Indices:
        """A number for each line, shared by those that have one point."""
        return np.arange(self.effects.margins[side].size)

    def span(self, side: int) -> int:
        """A side's free parameters on one axis."""
        basis = self.restrictions[side].basis
        return self.effects.margins[side].size if basis is None else int(basis.shape[1])

    def shifts(self, side: int) -> int:
        """How many independent shifts of whole blocks keep the points linear in the covariates."""
        blocks = self.effects.margins[side].blocks
        return 1 if blocks is None else self.restrictions[side].n_spanned(blocks)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks = []
        for sides in [SIDES] if self.tied else [(COLUMNS,), (ROWS,)]:
            side = sides[-1]
            span = self.span(side)
            block = Block(
                NAMES[side],
                sides=sides,
                width=self.dimensions,
                span=span,
                design=self.restrictions[side].basis,
                fixed=self.restrictions[side].fixed,
                ridge=1,
                # A basis has columns of unit length, so its parameters are larger than the points.
                spread=self.stride * (self.effects.margins[side].size / span) ** 0.5,
            )
            blocks.append(block)
        return blocks

    @property
    def _distinct_sides(self) -> tuple[int, ...]:
        """Those whose points are counted: tied points count once."""
        return (COLUMNS,) if self.tied else SIDES

    def determined(self, cells: Cells) -> tuple[Mask, Mask]:
        """For each side, the points that have cells to be fitted to."""
        rows, columns = (view.sizes.sum(axis=1) > 0 for view in (cells, cells.transposed))
        return (rows | columns,) * 2 if self.tied else (rows, columns)

    @abstractmethod
    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        """The highest rank that it can have, given how many lines have a point."""

    @abstractmethod
    def moves(self) -> int:
        """How many independent moves of the coordinates leave every fitted value alone."""

    def _unblocked(self, moves: int) -> int:
        """Each fixed coordinate uses up one of the moves that would have changed it."""
        n_fixed = sum(self.restrictions[side].n_fixed for side in self._distinct_sides)
        return max(moves - n_fixed, 0)

    def count(self, cells: Cells) -> int:
        placed = self.determined(cells)
        return -self.moves() + sum(
            min(int(placed[side].sum()), self.span(side)) * self.dimensions
            - self.restrictions[side].n_fixed
            for side in self._distinct_sides
        )

    def lost(self, cells: Cells, parts: tuple[Indices, Indices]) -> int:
        """Points with fewer cells than parameters, and parts of the table that move apart."""
        effects = self.effects
        n_parts = 1 + max(side.max() for side in parts)
        shorter_sides = np.minimum(*(np.bincount(side, minlength=n_parts) for side in parts))
        n_large = int((shorter_sides > self.dimensions).sum())
        lost = max(n_large - 1, 0) * (self.moves() + (effects.both and not effects.tied))
        for side, view in enumerate((cells, cells.transposed)):
            basis, fixed, _ = self.restrictions[side]
            if not (self.tied or effects.tied) and basis is None:
                n_free = self.dimensions if fixed is None else np.isnan(fixed).sum(axis=0)
                n_effects = effects.margins[side].on * (view.sizes > 0).sum(axis=1)
                n_spare_cells = view.sizes.sum(axis=1) - n_effects
                lost += int(np.maximum(n_free - n_spare_cells, 0).sum())
        return lost

    def to_common_units(self, slots: Points) -> None:
        """Rescale what is fixed, in place, as far as that leaves the rank alone."""

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        """Centre and turn each start's map as far as the model allows.

        The result has the least weighted sum of squared coordinates among all equivalent maps, so
        with equal weights it is also the one that a penalty prefers. Weights are positive. Effects
        that a kernel minimises out are not kept up to date.
        """
        self._centre(slots, effects, weights)
        if not self.fixes_points:
            x, y = slots
            moments = np.array([(x * weights.rows) @ x.mT, (y * weights.columns) @ y.mT])
            x[...], y[...] = self._principal_axes(x, y, moments)

    @abstractmethod
    def _centre(self, slots: Points, effects: Points, weights: Points) -> None:
        """Move the origin to the points' weighted mean, in place, as far as the model allows."""

    def _principal_axes(self, x: Floats, y: Floats, moments: Floats) -> tuple[Floats, Floats]:
        """Turn both sides alike. `moments` has their second moments, (2, starts, axes, axes)."""
        rotation = np.linalg.eigh(moments[0] + moments[1])[1][..., ::-1].mT
        return rotation @ x, rotation @ y

    @abstractmethod
    def reach(self, x: Floats, y: Floats) -> Floats:
        """The most that each axis can add to a log rate, from its farthest row and column."""

    def association(self, slots: Points, weights: Points) -> Floats | None:
        """The strength of each normalised axis, if the geometry defines one."""
        return None

    @abstractmethod
    def how_to_read(self) -> str:
        """A caption for its picture."""

    def as_geometry(self, kind: type[_M]) -> _M:
        """A map of another kind, with the same effects, dimensions and restrictions."""
        given: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Map)}
        return kind(**given)

    def unpinned(self) -> Self:
        """With no coordinate fixed."""
        rows, columns = (side._replace(fixed=None) for side in self.restrictions)
        return replace(self, restrictions=(rows, columns))

    def of_rows(self, rows: Indices) -> Self | None:
        basis, fixed, _ = self.restrictions[ROWS]
        effects = self.effects.of_rows(rows)
        if self.tied or effects is None or basis is not None or fixed is not None:
            return None
        return replace(self, effects=effects)

    @property
    def _pair(self) -> str:
        """The subject of a caption."""
        return "Two points" if self.tied else "A row and a column"
