"""A model as the numerical code sees it, with no labels and no defaults left to fill in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.schema.specification import Geometry


class Points(NamedTuple):
    """Both sides' parameters, (..., 1 + dimensions, size): the effect, then the coordinates.

    Leading axes, if any, run over starts. The main effect is folded into the effects. The
    columns come once for each block of rows: the copies share a point, and each has its effect.
    """

    rows: Floats
    columns: Floats

    @property
    def x(self) -> Floats:
        return self.rows[..., 1:, :]

    @property
    def y(self) -> Floats:
        return self.columns[..., 1:, :]

    @property
    def row_effects(self) -> Floats:
        return self.rows[..., 0, :]

    @property
    def column_effects(self) -> Floats:
        return self.columns[..., 0, :]

    def copy(self) -> "Points":
        return Points(self.rows.copy(), self.columns.copy())


@dataclass(frozen=True, eq=False)
class Margin:
    """What the model says of the rows, or of the columns."""

    size: int
    effects: bool
    blocks: Indices | None = None  # The other side has a set of effects for each.
    n_blocks: int = 1
    basis: Floats | None = None  # Orthonormal columns that span the constant and the covariates.
    independent: Mask | None = None  # The covariates that add to the basis.
    fixed: Floats | None = None  # (1 + dimensions, size), NaN where free.

    @cached_property
    def fixes_effects(self) -> bool:
        return self.fixed is not None and not np.isnan(self.fixed[0]).all()

    @cached_property
    def fixes_points(self) -> bool:
        return self.fixed is not None and not np.isnan(self.fixed[1:]).all()

    @cached_property
    def fixes_all_points(self) -> bool:
        return self.fixed is not None and not np.isnan(self.fixed[1:]).any()

    @property
    def free_effects(self) -> bool:
        """Whether all its effects can move, and so take up any term in this side alone."""
        return self.effects and not self.fixes_effects

    @property
    def plain(self) -> bool:
        return self.blocks is None and self.basis is None and self.fixed is None

    @property
    def span(self) -> int:
        """The free parameters on one axis."""
        return self.size if self.basis is None else self.basis.shape[1]

    @cached_property
    def shifts(self) -> int:
        """How many independent shifts of whole blocks keep the points linear in the covariates."""
        if self.blocks is None:
            return 1
        present = np.unique(self.blocks)
        if self.basis is None:
            return len(present)
        indicators = (self.blocks[:, None] == present) * 1.0
        outside = indicators - self.basis @ (self.basis.T @ indicators)
        return len(present) - int(np.linalg.matrix_rank(outside, tol=1e-7))


@dataclass(frozen=True, eq=False)
class Structure:
    geometry: Geometry
    dimensions: int
    main_effect: bool
    rows: Margin
    columns: Margin
    tied_coordinates: bool = False
    tied_effects: bool = False

    @property
    def tied(self) -> bool:
        return self.tied_coordinates or self.tied_effects

    @property
    def both_effects(self) -> bool:
        return self.rows.effects and self.columns.effects

    @property
    def has_level(self) -> bool:
        """Whether some effect can scale every rate at once."""
        return self.main_effect or self.rows.free_effects or self.columns.free_effects

    @property
    def absorbs_squares(self) -> bool:
        """Whether the effects can take up a term in x alone and the same term in y alone."""
        free = self.rows.free_effects and self.columns.free_effects
        return free and (self.tied_coordinates or not self.tied_effects)

    @property
    def fixes_points(self) -> bool:
        return self.rows.fixes_points or self.columns.fixes_points

    @property
    def convex(self) -> bool:
        """Whether the log rates are linear in the parameters, so that one start is enough."""
        known = self.rows.fixes_all_points or self.columns.fixes_all_points
        return not self.dimensions or (known and self.geometry is Geometry.INNER_PRODUCT)

    @cached_property
    def stride(self) -> float:
        """How far a free point must move to matter: 1, or more against tiny known scores."""
        sides = self.rows, self.columns
        known = [
            side.fixed[1:] for side in sides if side.fixed is not None and side.fixes_all_points
        ]
        if not (known and self.dimensions and self.convex):
            return 1.0
        spreads = known[0].std(axis=1)
        return float(1 / (10 * spreads[spreads > 1e-12]).min(initial=1))

    @property
    def copies(self) -> int:
        """How many times `Points` holds the columns."""
        return self.rows.n_blocks

    def blank(self, starts: int = 1) -> Points:
        sizes = self.rows.size, self.columns.size * self.copies
        return Points(*(np.zeros((starts, 1 + self.dimensions, size)) for size in sizes))

    def simplest(self) -> Self:
        """The equivalent model that is easiest to solve: -|x-y|^2 / 2 is x.y plus effects."""
        absorbed = self.geometry is Geometry.SQUARED_DISTANCE and self.absorbs_squares
        if absorbed or self.dimensions == 0:
            return replace(self, geometry=Geometry.INNER_PRODUCT)
        return self

    def unpinned(self) -> Self:
        """With no coordinate fixed."""
        rows, columns = (
            replace(margin, fixed=None if margin.fixed is None else margin.fixed[:1])
            for margin in (self.rows, self.columns)
        )
        return replace(self, rows=rows, columns=columns) if self.fixes_points else self

    def transposed(self) -> Self:
        return replace(self, rows=self.columns, columns=self.rows)

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        """The highest rank that the interaction can have, given how many have a point."""
        rows, columns = self.rows, self.columns
        n_rows, n_columns = min(n_rows, rows.span), min(n_columns, columns.span)
        squared = self.geometry is Geometry.SQUARED_DISTANCE and self.both_effects
        if self.geometry is Geometry.INNER_PRODUCT or squared:
            return min(
                n_rows - rows.shifts * columns.effects, n_columns - columns.shifts * rows.effects
            )
        return min(n_rows, n_columns) - self.tied_coordinates
