"""What a fit reports."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from egm_core.model import Model, Options


class Report(BaseModel):
    """Output. A NaN or an infinity in it is a fault, and fails here rather than at a client."""

    model_config = ConfigDict(
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Status(StrEnum):
    """How a search ended. `unbounded`: the deviance keeps falling as points run off."""

    CONVERGED = "converged"
    UNBOUNDED = "unbounded"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"


class Note(Report):
    """Something to know before using the result."""

    code: str
    message: str


class Side(Report):
    """The rows or the columns. Null marks what the data do not determine."""

    labels: list[str]
    coordinates: list[list[float] | None]
    effects: list[float | None]
    """On the log scale; 0 when the effects are off."""
    blocks: None = None


class TracePoint(Report):
    """One iteration of the winning start."""

    iteration: int
    deviance: float
    seconds: float


class StartOutcome(Report):
    """Where one start ended."""

    deviance: float
    iterations: int
    status: Status | Literal["abandoned"]
    """`abandoned`: dropped unfinished, because it could not catch up with a better start."""


class Convergence(Report):
    """How the optimum was reached."""

    status: Status
    iterations: int
    """Iterations of the winning start."""
    gradient_norm: float
    """The largest absolute derivative of half the deviance plus the penalty."""
    seconds: float
    """The whole fit: every start and the summary."""
    trace: list[TracePoint]
    starts: list[StartOutcome]


class Progress(Report):
    """The state of a fit that is still running."""

    starts_done: int
    starts_planned: int
    """It grows while the starts disagree."""
    iterations: int
    """Over all starts."""
    deviance: float
    """The lowest so far."""
    seconds: float


class Result(Report):
    """A fitted model. Its parameters, put into the model's formula, reproduce its deviance."""

    model: Model
    options: Options
    estimator: Literal["maximum_likelihood", "penalized"]
    penalty: float
    deviance: float
    df: int
    """Observed cells less identified parameters."""
    p_value: float | None
    """Null at df 0 and under a penalty."""
    pearson: float
    log_likelihood: float
    aic: float
    """deviance - 2 df."""
    bic: float
    """deviance - df ln N, with N the total count."""
    dissimilarity: float
    """The share of N that the fit puts in the wrong cell."""
    association: list[float] | None
    """The strength of each axis. Null in the models that have only distances."""
    main_effect: float
    rows: Side
    columns: Side
    diagonal_effects: list[float | None] | None
    """With a free diagonal, what each row's diagonal cell adds to its log rate."""
    details: None = None
    standard_errors: None = None
    convergence: Convergence
    notes: list[Note]
