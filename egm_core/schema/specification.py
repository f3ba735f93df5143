"""The one model that every family is translated into."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from egm_core.schema import limits
from egm_core.schema.base import Label, Strict, one_message

Offset = Annotated[float, Field(strict=True, ge=-limits.MAX_OFFSET, le=limits.MAX_OFFSET)]
Coordinate = Annotated[
    float, Field(strict=True, ge=-limits.MAX_COORDINATE, le=limits.MAX_COORDINATE)
]
SideOffsets = Annotated[
    list[Offset] | dict[Label, Offset],
    one_message(
        "Give a list in the table's order or an object keyed by label, holding logarithms "
        f"between -{limits.MAX_OFFSET:g} and {limits.MAX_OFFSET:g}"
    ),
]
Blocks = Annotated[
    list[Label] | dict[Label, Label],
    one_message("Give a list of block names in the table's order, or an object keyed by label"),
]
Dimensions = Annotated[int, Field(strict=True, ge=0, le=limits.MAX_DIMENSIONS)]
Diagonal = Literal["include", "exclude", "free"]
LayerAssociation = Literal["shared", "scaled", "separate"]


class Geometry(StrEnum):
    """The interaction of a row point x and a column point y: x.y, -|x-y|^2 / 2 or -|x-y|."""

    INNER_PRODUCT = "inner_product"
    SQUARED_DISTANCE = "squared_distance"
    DISTANCE = "distance"


class LayerOffsets(Strict):
    """Known log exposures in one layer."""

    rows: SideOffsets | None = None
    """One for each row, in the table's order or by label."""
    columns: SideOffsets | None = None
    """One for each column, in the table's order or by label."""
    cells: list[list[Offset | None]] | None = None
    """A matrix in the table's order. Null is allowed where the cell is not fitted."""


class Offsets(LayerOffsets):
    """Known log exposures. Those given are added together, and hold in every layer."""

    layers: dict[Label, LayerOffsets] | None = None
    """Those that hold in just one layer of a layered table, by its name."""


class FixedCoordinates(Strict):
    """Points that are known, by label. Null leaves one axis of a point free."""

    rows: dict[Label, list[Coordinate | None]] = {}
    columns: dict[Label, list[Coordinate | None]] = {}


class FixedEffects(Strict):
    """Effects that are known, by label, on the log scale."""

    rows: dict[Label, Offset] = {}
    columns: dict[Label, Offset] = {}


class Distribution(Strict):
    distribution: Literal["poisson", "negative_binomial"] = "poisson"
    """Of a count. The negative binomial's variance is mean + mean^2 / dispersion."""
    dispersion: Annotated[float, Field(strict=True, ge=1e-4, le=limits.MAX_COUNT)] | None = None
    """The negative binomial's theta, if it is known. By default it is estimated."""

    @model_validator(mode="after")
    def _dispersion_applies(self) -> Self:
        if self.dispersion and self.distribution == "poisson":
            raise ValueError("`dispersion` needs `distribution` to be 'negative_binomial'")
        return self


class Specification(Distribution):
    geometry: Geometry = Geometry.INNER_PRODUCT
    """How a row point and a column point interact."""
    dimensions: Dimensions | None = None
    """Dimensions of the map; 0 is no map. By default 2, or fewer if the table allows no more."""
    main_effect: StrictBool = True
    """Fit an overall level."""
    row_effects: StrictBool = True
    """Fit an effect for each row."""
    column_effects: StrictBool = True
    """Fit an effect for each column."""
    tied_coordinates: StrictBool = False
    """A row and the column of the same label share one point."""
    tied_effects: StrictBool = False
    """A row and the column of the same label share one effect."""
    diagonal: Diagonal = "include"
    """Cells whose row and column share a label: fitted, missing, or one parameter each."""
    column_blocks: Blocks | None = None
    """A block name for each column. Each row then has its own effect in each block."""
    row_blocks: Blocks | None = None
    """A block name for each row. Each column then has its own effect in each block."""
    fixed_coordinates: FixedCoordinates | None = None
    """Points that are known."""
    fixed_effects: FixedEffects | None = None
    """Effects that are known."""
    offsets: Offsets | None = None
    """Known log exposures."""

    @model_validator(mode="after")
    def _tied_effects_exist(self) -> Self:
        if self.tied_effects and not (self.row_effects and self.column_effects):
            raise ValueError(
                "`tied_effects` needs both `row_effects` and `column_effects` to be on"
            )
        return self

    @property
    def needs_square(self) -> str | None:
        """The field, if any, that needs rows and columns to be the same categories."""
        tie = next((n for n in ("tied_coordinates", "tied_effects") if getattr(self, n)), None)
        return tie or (None if self.diagonal == "include" else "diagonal")
