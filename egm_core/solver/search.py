"""Rounds of starts at one penalty, until they agree or the work allowed is spent."""

from dataclasses import dataclass

import numpy as np

from egm_core.arrays import Floats
from egm_core.model import Options
from egm_core.result import Status
from egm_core.solver.budget import Budget
from egm_core.solver.continuation import EXPLORING_SMOOTHING, Continuation
from egm_core.solver.newton import Effort, Run, minimise
from egm_core.solver.problem import Problem, Stage
from egm_core.solver.starts import Starts

_ROUND = 12
_MOST_STARTS = 120
_WORK_ALLOWED = 2e6  # In the units of Problem.step_work: about two seconds.
_UNSEEN_SHARE = 0.02  # The starts agree when fewer than this share would find something new.
_WARM = 0.1  # The penalty that eased starts begin under, in the problem's unit.
_SAME_BASIN = 3e-6  # Relative difference of two objectives.


@dataclass
class Basin:
    """An optimum of the eased problem. Only the first start to reach it is taken further."""

    objective: float
    theta: Floats
    run: Run


class Search:
    """A penalty of 0 is maximum likelihood, where a start may turn out to be unbounded."""

    def __init__(self, problem: Problem, penalty: float, options: Options, budget: Budget) -> None:
        self.problem = problem
        self.penalty = penalty
        self.basins: list[Basin] = []
        self.starts: list[tuple[Run, Basin]] = []
        self._options = options
        self._budget = budget
        self._make = Starts(problem, options.seed)
        self._continuation = Continuation(problem, budget)
        self._exploring = max(penalty, self._continuation.exploring_penalty)
        self._work_before = budget.work
        # For "auto", an escape only has to be recognised; its deviance is never reported.
        self._follow_escapes = options.penalty != "auto"

    @property
    def timed_out(self) -> bool:
        return self._budget.timed_out

    def run(self) -> None:
        while (count := self._next_round()) and not (self._budget.timed_out and self.starts):
            self._budget.starts_planned = self._budget.starts_done + count
            if isinstance(self._options.starts, int):
                self._budget.starts_planned += self._options.starts - len(self.starts) - count
            self.add(*self._draw(count))
            self._budget.starts_done += count

    def add(self, eased: list[Run], direct: list[Run]) -> None:
        """Take starts to their end. The `eased` begin on a much smoother problem."""
        problem, budget, runs = self.problem, self._budget, eased + direct
        if problem.structure.dimensions:
            warm = Stage(max(_WARM * problem.unit, self.penalty), 0.3)
            minimise(problem, eased, warm, Effort(1e-3, 15), budget)
            self._revive(eased)
            if problem.has_kinks:
                minimise(problem, runs, Stage(self._exploring, 0.06), Effort(1e-4, 40), budget)
        stage = Stage(self._exploring, EXPLORING_SMOOTHING)
        if problem.structure.dimensions or problem.penalised_effects:
            minimise(problem, runs, stage, Effort(3e-6, 80), budget)

        fresh = []
        for run in runs:
            margin = _SAME_BASIN * (run.objective + 1e-3 * problem.unit)
            same = (b for b in self.basins if abs(b.objective - run.objective) < margin)
            if (basin := next(same, None)) is None:
                self.basins.append(basin := Basin(run.objective, run.theta, run))
                fresh.append(run)
            self.starts.append((run, basin))
        if self.penalty or not (problem.structure.dimensions or problem.penalised_effects):
            self._continuation.to_penalty(fresh, self.penalty)
        else:
            best = self.best(bounded=not self._follow_escapes)
            to_beat = best.half_deviance if best else np.inf
            self._continuation.to_likelihood(fresh, to_beat, follow_escapes=self._follow_escapes)

    def best(self, *, bounded: bool = False) -> Run | None:
        """The lowest run. One that converged wins against others that only match it."""
        runs = [basin.run for basin in self.basins if basin.run.status]
        runs = [run for run in runs if not (bounded and run.status is Status.UNBOUNDED)]
        if not runs:
            return None
        loss = {run: run.objective if self.penalty else run.half_deviance for run in runs}
        lowest = min(loss.values())
        close = lowest + 1e-8 * (abs(lowest) + 1e-3 * self.problem.unit) + 10 * self.problem.noise
        level = [run for run in runs if not loss[run] > close]
        return next((run for run in level if run.status is Status.CONVERGED), level[0])

    def _next_round(self) -> int:
        done = len(self.starts)
        if self.problem.structure.dimensions == 0:
            return 1 - done  # The problem is convex.
        if isinstance(self._options.starts, int):
            return min(self._options.starts - done, 2 * _ROUND)
        if not done:
            affordable = _WORK_ALLOWED / (40 * self.problem.step_work(1))
            return int(np.clip(affordable, 3, _ROUND))
        # Boender and Rinnooy Kan's estimate of the share of starts that lead to an unseen basin.
        found = len(self.basins)
        agreed = found * (found + 1) < _UNSEEN_SHARE * done * (done - 1)
        spent = self._budget.work - self._work_before
        if agreed or done >= _MOST_STARTS or spent * (done + _ROUND) / done > _WORK_ALLOWED:
            return 0
        return _ROUND

    def _draw(self, count: int) -> tuple[list[Run], list[Run]]:
        if not self.starts:
            chosen = self._make.spectral()
        else:
            # Good optima differ from better ones in a few points, so half the starts vary them.
            leaders = self._leaders()
            chosen = self._make.varied(
                np.array([leaders[k % len(leaders)] for k in range(count // 2 or 1)])
            )
        direct = [Run(theta) for theta in chosen]
        if count == len(direct):
            return [], direct
        scattered = [Run(theta) for theta in self._make.scattered(count - len(direct))]
        half = (len(scattered) + 1) // 2
        return scattered[:half], direct + scattered[half:]

    def _leaders(self) -> list[Floats]:
        best = self.best(bounded=not self._follow_escapes)
        ranked = sorted(self.basins, key=lambda basin: (basin.run is not best, basin.objective))
        return [ranked[0].theta, *(basin.theta for basin in ranked[:2])]

    def _revive(self, runs: list[Run]) -> None:
        """A heavy penalty can empty an axis, and an empty axis is a saddle once it is lifted."""
        for run in runs:
            noise = self._make.random.normal(0, 0.02, len(run.theta))
            run.theta = run.theta + noise * (self.problem.layout.ridge > 0)
