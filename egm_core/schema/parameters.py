"""The parameters of a result."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

from egm_core.schema.base import Report, absent_from_older


class Listed(NamedTuple):
    """How summaries, exports and frames show some of a report's estimates."""

    path: tuple[str, ...]  # To a field with an entry for each label, or to a single number.
    labels: Sequence[str]
    term: str  # Its name among a frame's coefficients.
    title: str | None = None  # Of its listing, if it has one.
    heading: str = ""  # Of its columns there.


class TermReport(Report):
    """A field of the result that holds estimates. The errors have a field of the same shape."""

    settings: ClassVar[tuple[str, ...]] = ()  # Its numbers that are no estimates.

    def listed(self) -> Iterator[Listed]:
        yield from ()


class Weights(Report):
    """A point is the intercept plus each covariate, in its own units, times its slopes."""

    model_config = absent_from_older("standardized")

    names: list[str]
    intercept: list[float]
    slopes: list[list[float] | None]
    """For each covariate, one for each axis. Null if it is constant or repeats the others."""
    standardized: list[list[float] | None] | None = None
    """The slopes for one standard deviation of each covariate, so that they compare."""


class Side(Report):
    """The rows or the columns. Null marks what the data do not determine."""

    labels: list[str]
    coordinates: list[list[float] | None]
    effects: list[float | None] | None
    """On the log scale; 0 when the effects are off, and null when they differ by block."""
    blocks: list[str] | None = None
    """Each label's block, if this side is partitioned."""
    block_effects: dict[str, list[float | None]] | None = None
    """For each block of the other side, or each layer, each label's effect in it.

    With both, a key is 'block (layer)'.
    """
    weights: Weights | None = None
    """If the points are linear in covariates."""


class Coefficients(TermReport):
    """Of the cell covariates, in their own units."""

    names: list[str]
    values: list[float | None]
    """Null for one that the effects and the covariates before it account for."""

    def listed(self) -> Iterator[Listed]:
        yield Listed(("values",), self.names, "covariates", "covariates", "coefficient")


class Layers(TermReport):
    """Of a layered table, in the request's order."""

    labels: list[str]
    association: list[list[float | None]] | None
    """For each layer, each axis's strength. Null for distances, unless they are scaled."""

    def listed(self) -> Iterator[Listed]:
        if self.association and self.association[0]:
            yield Listed(
                ("association",), self.labels, "layer association", "layers", "association"
            )


class SkewPlane(TermReport):
    """With points (u, v), cell (i, j) has v_i u_j - u_i v_j added to its log rate."""

    association: float | None
    """The leading singular value of that matrix, centred and weighted by the averaged margins."""
    labels: list[str]
    coordinates: list[list[float | None] | None]
    """More flows from a point to those clockwise of it than back."""

    def listed(self) -> Iterator[Listed]:
        yield Listed(("association",), ["skew"], "skew association")
        yield Listed(("coordinates",), self.labels, "skew coordinates", "skew", "axis")
