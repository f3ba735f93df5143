"""The normal laws over which the rows' points were integrated, in the reported coordinates."""

from collections.abc import Iterator

from pydantic import JsonValue

from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.parameters import Listed, TermReport, Weights

Numbers = list[float | None]


class GroupLaws(Report):
    """With covariates, a mean is that at the covariates' own means, and a spread is residual."""

    labels: list[str]
    """Sorted."""
    sizes: list[int]
    """How many rows of each were fitted."""
    means: list[Numbers]
    covariances: list[list[Numbers]]
    deviations: list[Numbers]
    """The standard deviation on each axis."""
    gaps: list[Numbers] | None = None
    """For each group after the first, its mean less the first's."""


class RowLaw(TermReport):
    """The normal law over which the rows' points were integrated, in the reported coordinates."""

    model_config = absent_from_older("reach", "groups", "weights")
    settings = ("root", "spacing", "reach")

    mean: list[float]
    """Over all the groups."""
    covariance: list[list[float]]
    """Within a group, given the covariates, and averaged over the groups."""
    root: list[list[float]]
    """A node of the integral is at mean + z . root."""
    spacing: float
    """Of the nodes in z, which is standard normal."""
    reach: float = 1.0
    """How many times further out than usual the nodes go."""
    groups: GroupLaws | None = None
    weights: Weights | None = None
    """The latent regression: each row is drawn about the point that its covariates give."""

    def listed(self) -> Iterator[Listed]:
        if groups := self.groups:
            if groups.gaps:
                first, *others = groups.labels
                contrasts = [f"{label} less {first}" for label in others]
                yield Listed(("groups", "gaps"), contrasts, "group gaps", "group gaps", "gap")
            yield Listed(("groups", "means"), groups.labels, "group means", "group means", "mean")
            spreads = "group deviations"
            yield Listed(("groups", "deviations"), groups.labels, spreads, spreads, "deviation")
        if weights := self.weights:
            yield Listed(("weights", "slopes"), weights.names, "regression", "regression", "slope")


class LawFigures(Report):
    """One for each of the law's estimates."""

    mean: Numbers
    covariance: list[Numbers]
    groups: GroupLaws | None
    weights: dict[str, JsonValue] | None
