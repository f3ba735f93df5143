"""What an estimator knows: how to get from a problem to estimates, and how those may be judged."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from egm_core.arrays import Indices, Mask
from egm_core.kernels.base import FINAL_SMOOTHING, Kernel, Stage
from egm_core.model.law import Law
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.model.walk import Scales
from egm_core.runtime.monitor import Monitor
from egm_core.schema.options import EstimatorName, Options
from egm_core.schema.progress import StartOutcome, Status
from egm_core.schema.uncertainty import PenaltyPath
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.runs import Run


class Earlier(NamedTuple):
    """Another fit to start from. Its points are NaN where it has nothing to say."""

    points: Points
    # If it is this model's maximum in fewer dimensions: half its deviance, which must be matched.
    ceiling: float = np.inf
    law: Law | None = None
    scales: Scales | None = None  # Of its walk, if it had time.


class Totals(NamedTuple):
    deviance: float
    log_likelihood: float
    df: int
    parameters: int
    observations: float
    rows: int
    design_effect: float = 1.0  # Of the case weights.

    def prices(self, size: float) -> tuple[float, float]:
        """Of a parameter, under AIC and under BIC, in a sample of this size."""
        return 2 * self.design_effect, self.design_effect * math.log(size / self.design_effect)


class Criteria(NamedTuple):
    aic: float | None = None
    bic: float | None = None
    likelihood_aic: float | None = None
    likelihood_bic: float | None = None


class RunningOff(NamedTuple):
    cause: str
    rows: Mask | Indices  # Those to name.
    columns: Mask | Indices


@dataclass(frozen=True)
class Estimate:
    estimator: "Estimator"
    kernel: Kernel
    run: Run
    status: Status
    starts: list[StartOutcome]
    escape: RunningOff | None = None  # Of a start that did better by it.
    law: Law | None = None  # Of the rows' points, if they were integrated out.
    # If the likelihood that it maximised is not the cells' own: that, and its parameters.
    log_likelihood: float | None = None
    parameters: int | None = None
    effective_parameters: float | None = None  # If a walk holds most of its parameters.
    smaller: "Estimate | None" = None  # In one dimension fewer, if that was fitted on the way.

    @cached_property
    def gradient_norm(self) -> float:
        if self.run.gradient_norm is not None:
            return self.run.gradient_norm
        with np.errstate(all="ignore"):
            stage = Stage(self.estimator.penalty, FINAL_SMOOTHING)
            return self.kernel.gradient_norm(self.run.theta, stage)

    @property
    def as_start(self) -> Earlier:
        return Earlier(self.kernel.layout.view(self.run.theta[None]), law=self.law)


@dataclass(frozen=True)
class Estimator(ABC):
    options: Options
    penalty: float = 0.0
    held: tuple[int, ...] = ()  # The terms that the penalty holds though they would not run off.
    chosen: str = "as asked for"  # How the penalty was.
    path: PenaltyPath | None = None  # The others that were tried.

    name: ClassVar[EstimatorName]
    by_row: ClassVar[bool] = False  # Whether an observation is a whole row, and not a count.
    has_test_of_fit: ClassVar[bool] = False

    @property
    @abstractmethod
    def words(self) -> str:
        """What it is, for a methods section."""

    @property
    def ridge(self) -> float:
        """The penalty under which it fits, before any change of the unit."""
        return self.penalty

    def solved(self, problem: Problem) -> Problem:
        """The form in which it is minimised."""
        return problem.solved({*self.held, *problem.escapes})

    @abstractmethod
    def estimate(
        self, problem: Problem, monitor: Monitor, earlier: Sequence[Earlier] = ()
    ) -> Estimate:
        """It returns the best so far if time runs out."""

    def reduced(self, solved: Problem, law: Law | None) -> Reduced | None:
        """The likelihood that it maximises, if the rows' points are not among its parameters."""
        return None

    def criteria(self, totals: Totals) -> Criteria:
        """Those that have a meaning for it."""
        return Criteria()

    def for_replicates(self, problem: Problem) -> Self:
        """To refit tables like this problem's, each from the fit itself."""
        changes: dict[str, Any] = {"starts": 1, "time_limit": None, "positive_labels": []}
        options = self.options.model_copy(update=changes | {"penalty": self.penalty})
        return replace(self, options=options, held=(*self.held, *problem.escapes))
