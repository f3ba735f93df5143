"""What to fit and how: the one declaration that the library, the API and the command share."""

from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from egm_core import limits


class Strict(BaseModel):
    """Input that refuses unknown fields, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )


def one_message(message: str) -> WrapValidator:
    """Report a union's failure once, rather than once for each of its members."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _integer_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Label = Annotated[
    str,
    Field(max_length=limits.MAX_LABEL_LENGTH),
    BeforeValidator(_integer_as_text, json_schema_input_type=str | int),
]
Offset = Annotated[float, Field(strict=True, ge=-limits.MAX_OFFSET, le=limits.MAX_OFFSET)]
SideOffsets = Annotated[
    list[Offset] | dict[Label, Offset],
    one_message(
        "Give a list in the table's order or an object keyed by label, holding logarithms "
        f"between -{limits.MAX_OFFSET:g} and {limits.MAX_OFFSET:g}"
    ),
]


class Geometry(StrEnum):
    """The interaction of a row point x and a column point y: x.y, -|x-y|^2 / 2 or -|x-y|."""

    INNER_PRODUCT = "inner_product"
    SQUARED_DISTANCE = "squared_distance"
    DISTANCE = "distance"


class Offsets(Strict):
    """Known log exposures. Those given are added together."""

    rows: SideOffsets | None = None
    """One for each row, in the table's order or by label."""
    columns: SideOffsets | None = None
    """One for each column, in the table's order or by label."""
    cells: list[list[Offset | None]] | None = None
    """A matrix in the table's order. Null is allowed where the cell is not fitted."""


class Model(Strict):
    """log rate = offset + main effect + row effect + column effect + interaction."""

    family: Literal["egm"] = "egm"
    """The family of models."""
    geometry: Geometry = Geometry.INNER_PRODUCT
    """How a row point and a column point interact."""
    dimensions: Annotated[int, Field(strict=True, ge=0, le=limits.MAX_DIMENSIONS)] | None = None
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
    diagonal: Literal["include", "exclude", "free"] = "include"
    """Cells whose row and column share a label: fitted, missing, or one parameter each."""
    offsets: Offsets | None = None
    """Known log exposures."""

    @model_validator(mode="after")
    def _tied_effects_exist(self) -> Self:
        if self.tied_effects and not (self.row_effects and self.column_effects):
            raise ValueError("tied_effects needs both row_effects and column_effects to be on")
        return self

    @property
    def matches_labels(self) -> bool:
        """Whether rows and columns must be the same categories."""
        return self.tied_coordinates or self.tied_effects or self.diagonal != "include"


class Options(Strict):
    """How to search for the optimum, and how to report it."""

    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)] = 0
    """Seeds the random starts. The same request gives the same digits."""
    starts: Annotated[
        Literal["auto"] | Annotated[int, Field(strict=True, ge=1, le=limits.MAX_STARTS)],
        one_message(f"Give 'auto' or a whole number from 1 to {limits.MAX_STARTS}"),
    ] = "auto"
    """The number of starts. 'auto' goes on until they agree or the work allowed is spent."""
    penalty: Annotated[
        Literal["auto"] | Annotated[float, Field(strict=True, ge=0, le=limits.MAX_COUNT)],
        one_message(f"Give 'auto' or a number from 0 to {limits.MAX_COUNT:g}"),
    ] = "auto"
    """Ridge on the coordinates; 0 is maximum likelihood. 'auto' adds one if no maximum exists."""
    max_iterations: Annotated[int, Field(strict=True, ge=1, le=limits.MAX_ITERATIONS)] = 2_000
    """The most Newton iterations for any one start."""
    time_limit: Annotated[float, Field(strict=True, gt=0)] | None = None
    """Seconds after which the best point so far is returned."""
    threads: Annotated[int, Field(strict=True, ge=1, le=1_024)] = 1
    """Threads for the linear algebra, up to the number of cores."""
    weighting: Literal["marginal", "uniform"] = "marginal"
    """The weights that centre and scale the map. They never change the fitted values."""
    sampling: Literal["poisson", "multinomial", "rows", "columns"] = "poisson"
    """Which totals were fixed by design. It changes the log-likelihood's constant only."""
    positive_labels: list[Label | None] = []
    """For each axis in turn, a row (else a column) to put on its positive side."""
