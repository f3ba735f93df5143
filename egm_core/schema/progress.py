"""How a search is going, and how it ended."""

from enum import StrEnum
from typing import Literal

from egm_core.schema.base import Report


class Status(StrEnum):
    """How a search ended. `unbounded`: the deviance keeps falling as points run off."""

    CONVERGED = "converged"
    UNBOUNDED = "unbounded"
    ITERATION_LIMIT = "iteration_limit"
    TIME_LIMIT = "time_limit"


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
    deviance: float | None
    """The lowest so far. Null while a large table's first start is being prepared."""
    seconds: float
