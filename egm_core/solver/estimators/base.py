"""What an estimator knows: which searches to make, and how its fits may be judged."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING, Kernel, Stage
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema.options import EstimatorName, Options
from egm_core.schema.progress import StartOutcome, Status
from egm_core.solver.choice import method_for
from egm_core.solver.method import Method
from egm_core.solver.runs import Run
from egm_core.solver.search import Search


class Earlier(NamedTuple):
    """Another fit to start from. Its points are NaN where it has nothing to say."""

    points: Points
    # If it is this model's maximum in fewer dimensions: half its deviance, which must be matched.
    ceiling: float = np.inf


class Totals(NamedTuple):
    deviance: float
    log_likelihood: float
    df: int
    parameters: int
    observations: float


class Criteria(NamedTuple):
    p_value: float | None = None
    aic: float | None = None
    bic: float | None = None
    likelihood_aic: float | None = None
    likelihood_bic: float | None = None


@dataclass(frozen=True)
class Estimate:
    estimator: "Estimator"
    search: Search
    run: Run
    escaping: Run | None = None  # A start that did better by running off.
    out_of_time: bool = False

    @property
    def kernel(self) -> Kernel:
        return self.search.kernel

    @property
    def status(self) -> Status:
        assert self.run.status
        return Status.TIME_LIMIT if self.out_of_time else self.run.status

    @cached_property
    def gradient_norm(self) -> float:
        if self.run.gradient_norm is not None:
            return self.run.gradient_norm
        with np.errstate(all="ignore"):
            stage = Stage(self.search.penalty, FINAL_SMOOTHING)
            return self.kernel.gradient_norm(self.run.theta, stage)

    @property
    def starts(self) -> list[StartOutcome]:
        return [
            StartOutcome(
                deviance=max(2 * basin.run.half_deviance, 0),
                iterations=start.iterations,
                status=basin.run.status or "abandoned",
            )
            for start, basin in self.search.starts
        ]


class Attempt:
    """The searches of one problem so far. If time runs out, the answer is among them."""

    def __init__(self, method: Method[Any], earlier: Sequence[Earlier]) -> None:
        self.method, self.earlier = method, earlier
        self.firsts: Sequence[Floats] = [method.resumed(own.points) for own in earlier]
        self._made: list[tuple[Estimator, Search]] = []

    def search(self, estimator: "Estimator", *, follow_escapes: bool = True) -> Search:
        options, penalty = estimator.options, estimator.penalty
        search = Search(self.method, penalty, options, self.firsts, follow_escapes=follow_escapes)
        self._made.append((estimator, search))
        return search.run()

    def estimate(self, search: Search, run: Run | None = None) -> Estimate:
        """That search's best run, unless another of its runs is named."""
        estimator = next(estimator for estimator, own in self._made if own is search)
        run, lowest = run or search.best(), self._made[0][1].best()
        assert run
        escaping = lowest if lowest and lowest.status is Status.UNBOUNDED else None
        return Estimate(estimator, search, run, escaping)

    def best_so_far(self) -> Estimate:
        """By the objective of the latest search, which is the one that was wanted."""
        for k, (_, search) in enumerate(self._made):
            search.stop(needs_a_point=not k)
        stage, found = Stage(self._made[-1][1].penalty), []
        for _, search in self._made:
            if run := search.candidate():
                objective = run.half_deviance + float(self.method.kernel.penalty(run.theta, stage))
                found.append((objective, self.estimate(search, run)))
        return replace(min(reversed(found), key=lambda pair: pair[0])[1], out_of_time=True)


@dataclass(frozen=True)
class Estimator(ABC):
    options: Options
    penalty: float = 0.0
    held: tuple[int, ...] = ()  # The terms that the penalty holds though they would not run off.

    name: ClassVar[EstimatorName]

    def solved(self, problem: Problem) -> Problem:
        """The form in which it is minimised."""
        return problem.solved({*self.held, *problem.escapes})

    def estimate(
        self, problem: Problem, monitor: Monitor, earlier: Sequence[Earlier] = ()
    ) -> Estimate:
        method = method_for(self.solved(problem), monitor, self.options.max_iterations)
        # Trial steps overflow as a matter of course; they are rejected by their objective.
        with np.errstate(all="ignore"):
            attempt = Attempt(method, earlier)
            try:
                with monitor.limited(method.kernel.step_work(1)):
                    return self.carry_out(attempt)
            except OutOfTimeError:
                return attempt.best_so_far()

    @abstractmethod
    def carry_out(self, attempt: Attempt) -> Estimate: ...

    def criteria(self, totals: Totals) -> Criteria:
        """Those that have a meaning for it."""
        return Criteria()

    def for_replicates(self, problem: Problem) -> Self:
        """To refit tables like this problem's, each from the fit itself."""
        changes: dict[str, Any] = {"starts": 1, "time_limit": None, "positive_labels": []}
        options = self.options.model_copy(update=changes)
        return replace(self, options=options, held=(*self.held, *problem.escapes))
