"""Rounds of starts at one penalty, until they agree or the work allowed is spent."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Problem, Run
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.schema.specification import Geometry
from egm_core.solver.method import Method
from egm_core.solver.starts import Starts

_ROUND = 12
_MOST_STARTS = 120
_WORK_ALLOWED = 2e6  # In the units of Problem.step_work: about two seconds.
_UNSEEN_SHARE = 0.02  # The starts agree when fewer than this share would find something new.


@dataclass
class Basin:
    """An optimum of the eased problem. Only the first start to reach it is taken further."""

    objective: float
    theta: Floats
    run: Run
    varied: int = 0  # How many starts have been made from it.


class Search:
    """A penalty of 0 is maximum likelihood, where a start may turn out to be unbounded."""

    def __init__(
        self, method: Method[Any], penalty: float, options: Options, first: Floats | None
    ) -> None:
        self.problem: Problem = method.problem
        self.penalty = penalty
        self.basins: list[Basin] = []
        self.starts: list[tuple[Run, Basin]] = []
        self.method = method
        self._options = options
        self._first = first
        self._budget = budget = method.budget
        self._make = Starts(self.problem, options.seed)
        self._work_before = budget.work
        # For "auto", an escape only has to be recognised; its deviance is never reported.
        self._follow_escapes = options.penalty != "auto"

    @property
    def timed_out(self) -> bool:
        return self._budget.timed_out

    def run(self) -> Self:
        while (count := self._next_round()) and not (self._budget.timed_out and self.starts):
            self._budget.starts_planned = self._budget.starts_done + count
            if isinstance(self._options.starts, int):
                self._budget.starts_planned += self._options.starts - len(self.starts) - count
            self.add(*self._draw(count))
            self._budget.starts_done += count
        return self

    def add(self, eased: list[Run], direct: list[Run]) -> None:
        """Take starts to their end. The `eased` begin on a much smoother problem."""
        problem, runs = self.problem, eased + direct
        self.method.explore(eased, direct, self.penalty, self._make.random)
        if self.timed_out:  # Some may not have begun.
            runs = [run for run in runs if np.isfinite(run.objective)] or runs[:1]
        fresh = []
        for run in runs:
            margin = self.method.same_basin * (run.objective + 1e-3 * problem.unit)
            same = (b for b in self.basins if abs(b.objective - run.objective) < margin)
            if (basin := next(same, None)) is None:
                self.basins.append(basin := Basin(run.objective, run.theta, run))
                fresh.append(run)
            self.starts.append((run, basin))
        if self.penalty or not problem.layout.ridge.any():
            self.method.to_penalty(fresh, self.penalty)
        else:
            best = self.best(bounded=not self._follow_escapes)
            to_beat = best.half_deviance if best else np.inf
            self.method.to_likelihood(fresh, to_beat, follow_escapes=self._follow_escapes)

    def keep(self, theta: Floats) -> None:
        """Add the likelihood's maximum that is nearest to a point, without exploring from it."""
        run = Run(theta, converged=True)
        self.method.to_likelihood([run], np.inf, follow_escapes=self._follow_escapes)
        self.basins.append(basin := Basin(run.objective, theta, run))
        self.starts.append((run, basin))

    def best(self, *, bounded: bool = False) -> Run | None:
        """The lowest run. One that converged wins against others that only match it."""
        runs = [basin.run for basin in self.basins if basin.run.status]
        if bounded and any(run.status is Status.UNBOUNDED for run in runs):
            # Beside an escape, a run that a limit stopped is probably another.
            runs = [run for run in runs if run.status is Status.CONVERGED]
        if not runs:
            return None
        loss = {run: run.objective if self.penalty else run.half_deviance for run in runs}
        lowest = min(loss.values())
        close = lowest + 1e-8 * (abs(lowest) + 1e-3 * self.problem.unit) + 10 * self.problem.noise
        level = [run for run in runs if not loss[run] > close]
        return next((run for run in level if run.status is Status.CONVERGED), level[0])

    def origin(self, run: Run) -> Floats:
        """Where a run stood when its basin was found."""
        return next(basin.theta for basin in self.basins if basin.run is run)

    def _next_round(self) -> int:
        done = len(self.starts)
        if self.problem.structure.convex:
            return max(1 - done, 0)
        if isinstance(self._options.starts, int):
            return min(self._options.starts - done, 2 * _ROUND)
        if not done:
            steps = self.method.steps_for_a_start
            steps += self.method.steps_for_a_verdict * (not self.penalty)
            affordable = _WORK_ALLOWED / (steps * self.problem.step_work(1))
            return int(np.clip(affordable, self.method.fewest_starts, _ROUND))
        # Boender and Rinnooy Kan's estimate of the share of starts that lead to an unseen basin.
        found = len(self.basins)
        agreed = found * (found + 1) < _UNSEEN_SHARE * done * (done - 1)
        spent = self._budget.work - self._work_before
        if agreed or done >= _MOST_STARTS or spent * (done + _ROUND) / done > _WORK_ALLOWED:
            return 0
        return _ROUND

    def _draw(self, count: int) -> tuple[list[Run], list[Run]]:
        if not self.starts:
            direct = [] if self._first is None else [Run(self._first.copy(), resumed=True)]
            if len(direct) < count:
                direct.append(Run(self._make.spectral()[0]))
        else:
            # Good optima differ from better ones in a few points, so half the starts vary them.
            direct = self._varied(count // 2 or 1)
        if count == len(direct):
            return [], direct
        scattered = [Run(theta) for theta in self._make.scattered(count - len(direct))]
        # An inner product's plain starts mostly agree, so it pays for more only once they have not.
        plain = self.problem.structure.geometry is Geometry.INNER_PRODUCT and not self.starts
        half = 0 if plain else (len(scattered) + 1) // 2
        return scattered[:half], direct + scattered[half:]

    def _varied(self, count: int) -> list[Run]:
        """Two in three by relocation, where the method has it, and the others blindly."""
        parents = self._parents(count)
        varied = self._make.varied(parents)
        for k in range(count - count // 3):
            if (guided := self.method.relocated(parents[k], self._make.random)) is not None:
                varied[k] = guided
        return [Run(theta) for theta in varied]

    def _parents(self, count: int) -> Floats:
        """The k-th best basin is varied 1 / k as often as the best, which may be a dead end."""
        best, parents = self.best(bounded=not self._follow_escapes), []
        ranked = sorted(self.basins, key=lambda basin: (basin.run is not best, basin.objective))
        for _ in range(count):
            turns = [rank * (basin.varied + 1) for rank, basin in enumerate(ranked, 1)]
            chosen = ranked[turns.index(min(turns))]
            chosen.varied += 1
            parents.append(chosen.theta)
        return np.array(parents)
