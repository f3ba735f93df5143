"""A model as the numerical code sees it, with no labels and no defaults left to fill in."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from egm_core.arrays import Floats
from egm_core.model import Geometry


class Points(NamedTuple):
    """Both sides' parameters, (..., 1 + dimensions, size): the effect, then the coordinates.

    Leading axes, if any, run over starts. The main effect is folded into the effects.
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

    def transposed(self) -> "Points":
        return Points(self.columns, self.rows)


@dataclass(frozen=True)
class Structure:
    geometry: Geometry
    dimensions: int
    main_effect: bool
    row_effects: bool
    column_effects: bool
    tied_coordinates: bool = False
    tied_effects: bool = False

    @property
    def tied(self) -> bool:
        return self.tied_coordinates or self.tied_effects

    @property
    def both_effects(self) -> bool:
        return self.row_effects and self.column_effects

    @property
    def has_level(self) -> bool:
        """Whether some effect can scale every rate at once."""
        return self.main_effect or self.row_effects or self.column_effects

    @property
    def absorbs_squares(self) -> bool:
        """Whether the effects can take up a term in x alone and the same term in y alone."""
        return self.both_effects and (self.tied_coordinates or not self.tied_effects)

    def simplest(self) -> Self:
        """The equivalent model that is easiest to solve: -|x-y|^2 / 2 is x.y plus effects."""
        absorbed = self.geometry is Geometry.SQUARED_DISTANCE and self.absorbs_squares
        if absorbed or self.dimensions == 0:
            return replace(self, geometry=Geometry.INNER_PRODUCT)
        return self

    def transposed(self) -> Self:
        return replace(self, row_effects=self.column_effects, column_effects=self.row_effects)

    def most_dimensions(self, n_rows: int, n_columns: int) -> int:
        """The highest rank that the interaction can have."""
        squared = self.geometry is Geometry.SQUARED_DISTANCE and self.both_effects
        if self.geometry is Geometry.INNER_PRODUCT or squared:
            return min(n_rows - self.column_effects, n_columns - self.row_effects)
        return min(n_rows, n_columns) - self.tied_coordinates
