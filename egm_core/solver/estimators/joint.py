"""Estimators in which every point is a parameter. They differ in the searches that they make."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Stage
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema.progress import StartOutcome, Status
from egm_core.solver.choice import method_for
from egm_core.solver.estimators.base import Earlier, Estimate, Estimator, RunningOff
from egm_core.solver.method import Method
from egm_core.solver.runs import Run
from egm_core.solver.search import Search

_FARTHEST = 3  # So many points of each side are named for an escape.


class Attempt:
    """The searches of one problem so far. If time runs out, the answer is among them."""

    def __init__(self, method: Method[Any], earlier: Sequence[Earlier]) -> None:
        self.method = method
        self.earlier = earlier
        self.firsts: Sequence[Floats] = [method.resumed(fit.points) for fit in earlier]
        self._made: list[tuple[Estimator, Search]] = []

    def search(
        self, estimator: Estimator, *, follow_escapes: bool = True, most_starts: int | None = None
    ) -> Search:
        """Run one, with the estimator's penalty and options, from `firsts` among others."""
        search = Search(
            self.method,
            estimator.penalty,
            estimator.options,
            self.firsts,
            follow_escapes=follow_escapes,
            most_starts=most_starts,
        )
        self._made.append((estimator, search))
        return search.run()

    def estimate(self, search: Search, run: Run | None = None) -> Estimate:
        """That search's best run, unless another of its runs is named."""
        estimator = next(estimator for estimator, made in self._made if made is search)
        run = run or search.best()
        assert run
        assert run.status
        starts = [
            StartOutcome(
                deviance=max(2 * basin.run.half_deviance, 0),
                iterations=start.iterations,
                status=basin.run.status or "abandoned",
            )
            for start, basin in search.basins.starts
        ]
        return Estimate(estimator, search.kernel, run, run.status, starts, self._escape())

    def _escape(self) -> RunningOff | None:
        if not (run := self._made[0][1].best()) or run.status is not Status.UNBOUNDED:
            return None
        n, m = self.method.kernel.cells.shape
        radii = self.method.kernel.radii(run.theta)
        cause = (
            f"the deviance falls to {max(2 * run.half_deviance, 0):.6g} and on as points run off"
        )
        return RunningOff(
            cause, *(np.argsort(-side)[:_FARTHEST] for side in np.split(radii[: n + m], [n]))
        )

    def best_so_far(self) -> Estimate:
        """By the objective of the latest search, which is the one that was wanted."""
        for k, (_, search) in enumerate(self._made):
            search.stop(needs_a_point=not k)
        stage = Stage(self._made[-1][1].penalty)
        found = []
        for _, search in self._made:
            if run := search.candidate():
                objective = run.half_deviance + float(self.method.kernel.penalty(run.theta, stage))
                found.append((objective, self.estimate(search, run)))
        return replace(min(reversed(found), key=lambda pair: pair[0])[1], status=Status.TIME_LIMIT)


@dataclass(frozen=True)
class Joint(Estimator):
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
