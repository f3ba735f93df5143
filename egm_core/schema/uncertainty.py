"""Standard errors and intervals, in the shape of the result that they belong to."""

from typing import Literal

from pydantic import JsonValue

from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.laws import LawFigures
from egm_core.schema.parameters import Coefficients, Layers, SkewPlane

Numbers = list[float | None]


class SideFigures(Report):
    coordinates: list[Numbers]
    effects: Numbers | None
    """Null when the effects differ by block."""
    weights: dict[str, JsonValue] | None


class Figures(Report):
    """One figure for each estimate. Null where it has no meaning; the notes say why."""

    model_config = absent_from_older("coefficients", "layers", "skew", "law")

    association: Numbers | None
    main_effect: float | None
    rows: SideFigures
    columns: SideFigures
    coefficients: Coefficients | None = None
    layers: Layers | None = None
    skew: SkewPlane | None = None
    law: LawFigures | None = None
    details: dict[str, JsonValue] | None
    """The family's estimates, under their own names."""


class Corrected(Report):
    """The strengths less their bias, in the result's own shape. Their intervals lie round these."""

    association: Numbers | None
    layers: Layers | None
    skew_association: float | None


class StandardErrors(Figures):
    model_config = absent_from_older("coefficients", "layers", "skew", "law", "corrected")

    method: Literal["asymptotic", "robust", "jackknife", "bootstrap"]
    conditional: bool
    """False, but in results of 0.1.2 and before whose errors took the other side as known."""
    dispersion: float
    """What the variances were multiplied by: the noise's `factor`."""
    replicates: int | None
    failed: int | None
    """Replicates that gave no estimates, and were left out."""
    confidence: float
    lower: Figures
    """The intervals' ends. They allow for bias, and always hold the estimate.

    An end that is null beside an error is infinite.
    """
    upper: Figures
    corrected: Corrected | None = None
    row_covariances: list[list[list[float]] | None]
    """Of each point's coordinates, for confidence ellipses."""
    column_covariances: list[list[list[float]] | None]


class HeldOut(Report):
    """The deviance of data that the fit did not see. It compares any two fits of one table."""

    model_config = absent_from_older("whole_cells")

    deviance: float
    folds: list[float]
    whole_cells: bool = False
    """If not, each count was split, and the loss cannot see that counts are clumped."""


class PenaltyPath(Report):
    """The penalties that cross-validation tried, strongest first."""

    penalties: list[float]
    held_out_deviances: list[float]
    """By approximate leave-one-out. They compare only with each other."""


class Overdispersion(Report):
    ratio: float
    """Pearson's chi-square over its df. It is near 1 if the counts vary as the model says."""
    p_value: float


class Noise(Report):
    """A count's variance is linear * mean + quadratic * mean^2, before any total is fixed."""

    linear: float = 1.0
    quadratic: float = 0.0
    factor: float = 1.0
    """That variance over the model's own, averaged over the cells by their leverage."""
    df: float | None = None
    """Of Student's t in intervals. Null if the noise was not estimated from the residuals."""
    of_amounts: bool = False
    """Whether the table has fractions. Their unit is unknown, so their noise is estimated."""

    @property
    def formula(self) -> str:
        terms = {"mean": self.linear, "mean^2": self.quadratic}
        return " + ".join(f"{size:.3g} {name}" for name, size in terms.items() if size) or "0"


class CaseWeights(Report):
    """What unequal weights cost."""

    cases: int
    """Those whose weight is positive."""
    design_effect: float
    """Kish's: the mean of the squared weights, where their mean is 1."""
    effective_cases: float
    """So many cases of equal weight would say about as much."""


class AxisTest(Report):
    """Whether the fit with one dimension fewer leaves more of a pattern than noise would."""

    is_real: bool
    deviance_without: float
    """That fit's deviance."""
    pattern: float
    """The first singular value of that fit's standardised residuals."""
    noise_pattern: float
    """The largest among the tables that were simulated from that fit."""
    tables: int
    """99, or fewer once the answer was plain."""
    assumes_poisson: bool
    """True if too few df are left to tell noise from misfit."""
