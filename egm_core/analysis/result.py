"""What a fit reports."""

from collections.abc import Iterator

from egm_core.families import AnyDetails, AnyModel
from egm_core.schema.base import Note, Report, absent_from_older
from egm_core.schema.history import Backtest, History
from egm_core.schema.laws import RowLaw
from egm_core.schema.options import EstimatorName, Options
from egm_core.schema.parameters import (
    Coefficients,
    Layers,
    Listed,
    Side,
    SkewPlane,
    TermReport,
)
from egm_core.schema.progress import Convergence
from egm_core.schema.scoring import Scoring
from egm_core.schema.term_tests import TermTest
from egm_core.schema.uncertainty import (
    AxisTest,
    CaseWeights,
    HeldOut,
    Noise,
    Overdispersion,
    PenaltyPath,
    StandardErrors,
)


class Result(Report):
    """A fitted model. Its parameters, put into the model's formula, reproduce its deviance."""

    model_config = absent_from_older(
        *("drift", "history", "backtest", "scoring"),
        *("version", "methods", "cells", "overdispersion", "dispersion", "parameters"),
        *("likelihood_aic", "likelihood_bic", "law", "coefficients", "layers", "skew"),
        *("penalty_path", "noise", "last_axis", "tests", "case_weights"),
    )

    version: str | None = None
    """Of the release that made it. A request's digits repeat only within one."""
    model: AnyModel
    options: Options
    estimator: EstimatorName
    penalty: float
    methods: str | None = None
    """How it was fitted, in words for a methods section."""
    deviance: float
    cells: int | None = None
    """Those that were observed and fitted."""
    df: int
    """Observed cells less identified parameters."""
    p_value: float | None
    """Of the test of fit. Null at df 0, under a penalty, and where a note says none exists."""
    pearson: float
    overdispersion: Overdispersion | None = None
    """Null at df 0, and where the cells are single trials."""
    noise: Noise | None = None
    """How errors and comparisons take the counts to vary. Null if nothing shows it."""
    dispersion: float | None = None
    """The negative binomial's theta."""
    log_likelihood: float
    parameters: int | None = None
    """k: those that the data identify, less one for each total that the sampling fixed."""
    aic: float | None
    """deviance - 2 df. Null under a penalty, like the other three criteria.

    A marginal or conditional fit has them all from its likelihood, with N the rows.
    """
    bic: float | None
    """deviance - df ln N, with N the total count."""
    likelihood_aic: float | None = None
    """-2 log_likelihood + 2 k, as most programs give it."""
    likelihood_bic: float | None = None
    """-2 log_likelihood + k ln N."""
    dissimilarity: float
    """The share of N that the fit puts in the wrong cell."""
    total: float
    """N: the total count, or for binary edges the number of pairs."""
    case_weights: CaseWeights | None = None
    """If the rows have them. Each criterion's price for a parameter then has the design effect."""
    association: list[float] | None
    """The strength of each axis. Null in the models that have only distances."""
    main_effect: float
    rows: Side
    columns: Side
    diagonal_effects: list[float | None] | None
    """With a free diagonal, what each row's diagonal cell adds to its log rate, layer by layer."""
    law: RowLaw | None = None
    coefficients: Coefficients | None = None
    layers: Layers | None = None
    skew: SkewPlane | None = None
    drift: float | None = None
    """With time: the standard deviation of a point's step in a unit of time, on each axis."""
    history: History | None = None
    backtest: Backtest | None = None
    details: AnyDetails | None
    """The answer in the family's own terms."""
    standard_errors: StandardErrors | None = None
    tests: list[TermTest] | None = None
    """Of each covariate and of the groups, if it has any."""
    held_out: HeldOut | None = None
    last_axis: AxisTest | None = None
    """In a nested fit, such as a comparison's."""
    penalty_path: PenaltyPath | None = None
    """If the penalty was chosen by cross-validation."""
    scoring: Scoring | None = None
    convergence: Convergence
    notes: list[Note]

    @property
    def dimensions(self) -> int:
        return next((len(point) for point in self.rows.coordinates if point is not None), 0)

    def listed_terms(self) -> Iterator[Listed]:
        """The further terms' estimates, with their paths from the result or from its errors."""
        for name, report in self:
            for listed in report.listed() if isinstance(report, TermReport) else ():
                yield listed._replace(path=(name, *listed.path))

    def __repr_args__(self) -> Iterator[tuple[str, object]]:
        yield "family", self.model.family
        yield "shape", (len(self.rows.labels), len(self.columns.labels))
        yield "dimensions", self.dimensions
        yield from {"estimator": self.estimator, "status": self.convergence.status.value}.items()
        yield from {"deviance": round(self.deviance, 2), "df": self.df}.items()
        if self.notes:
            yield "notes", list(dict.fromkeys(note.code for note in self.notes))
