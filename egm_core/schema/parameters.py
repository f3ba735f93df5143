"""The parameters of a result."""

from egm_core.schema.base import Report


class Weights(Report):
    """A point is the intercept plus each covariate, in its own units, times its slopes."""

    names: list[str]
    intercept: list[float]
    slopes: list[list[float] | None]
    """For each covariate, one for each axis. Null if it is constant or repeats the others."""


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


class Coefficients(Report):
    """Of the cell covariates, in their own units."""

    names: list[str]
    values: list[float | None]
    """Null for one that the effects and the covariates before it account for."""


class Layers(Report):
    """Of a layered table, in the request's order."""

    labels: list[str]
    association: list[list[float | None]] | None
    """For each layer, each axis's strength. Null for distances, unless they are scaled."""


class SkewPlane(Report):
    """With points (u, v), cell (i, j) has v_i u_j - u_i v_j added to its log rate."""

    association: float | None
    """The leading singular value of that matrix, centred and weighted by the averaged margins."""
    labels: list[str]
    coordinates: list[list[float | None] | None]
    """More flows from a point to those clockwise of it than back."""


class RowLaw(Report):
    """The normal law over which the rows' points were integrated, in the reported coordinates."""

    mean: list[float]
    covariance: list[list[float]]
    root: list[list[float]]
    """A node of the integral is at mean + z . root."""
    spacing: float
    """Of the nodes in z, which is standard normal."""
