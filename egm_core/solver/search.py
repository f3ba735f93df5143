"""Rounds of starts at one penalty, until they agree or the work allowed is spent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.solver.method import Method
from egm_core.solver.runs import LEAST_OBJECTIVE, Run
from egm_core.solver.starts import Starts

ROUND = 12  # A batch of so many small starts costs about as much as three single ones.
_MOST_STARTS = 120
WORK_ALLOWED = 2e6  # In the units of Kernel.step_work: about two seconds.
_FOR_BASINS = 0.7  # The share of that which may go to finding them. The rest is for their verdicts.
# The starts agree when fewer than this share would find something new. They also do when this
# share have come to a finite leader, or twice it to so many leaders, and a round has varied those.
_UNSEEN_SHARE, _LEADING_SHARE, _LEADERS = 0.02, 1 / 3, 3
# A better optimum may draw one start in twenty, so that takes so many starts or so much work.
_AMPLE_STARTS, _AMPLE_WORK = 84, 3e5
_RUGGED = 5  # With so many basins, rounds are doubled where that adds little to their cost.
_JUDGED_AT_ONCE = 8  # Each batch of verdicts raises the bar for the next.
_SAME_OPTIMUM = 1e-8  # The relative difference that convergence leaves between two runs to it.
_ABOVE_NOISE = 10


@dataclass(eq=False)
class Basin:
    """An optimum of the eased problem. Only the first start to reach it is taken further."""

    objective: float
    theta: Floats
    run: Run
    floor: float = -np.inf  # Its verdict will not bring its loss below this.
    varied: int = 0  # How many starts have been made from it.


class Search:
    """A penalty of 0 is maximum likelihood, where a start may turn out to be unbounded.

    `firsts` are always among the starts. Without `follow_escapes`, an escape is only recognised.
    """

    def __init__(
        self,
        method: Method[Any],
        penalty: float,
        options: Options,
        firsts: Sequence[Floats],
        *,
        follow_escapes: bool = True,
        most_starts: int | None = None,
    ) -> None:
        self.kernel: Kernel = method.kernel
        self.method, self.penalty = method, penalty
        self.basins: list[Basin] = []
        self.starts: list[tuple[Run, Basin]] = []
        self._wanted, self._firsts, self._follow_escapes = options.starts, firsts, follow_escapes
        self._most = most_starts or _MOST_STARTS  # Unless the options give a number.
        self._make = Starts(method, options.seed)
        self._work_before = method.monitor.work
        # Runs under way: those that have no basin yet, and those that have no verdict.
        self._exploring: list[Run] = []
        self._finishing: list[Run] = []
        self._bar = np.inf  # A finite maximum with a higher half deviance is of no use.

    def run(self) -> Self:
        monitor = self.method.monitor
        while count := self._next_round():
            ahead = self._wanted - len(self.starts) if isinstance(self._wanted, int) else 0
            monitor.starts_planned = monitor.starts_done + max(count, ahead)
            try:
                self._add(*self._draw(count))
            finally:
                monitor.starts_done += count
            if len(self.starts) <= count + 1:  # The first verdicts steer the other rounds.
                self._judge(first=not self.method.escapes_alike)
        self._judge()
        return self

    def go_on(self, bar: float) -> None:
        """Past an escape, for any finite maximum whose half deviance is below `bar`."""
        self._bar = bar
        self._judge()
        self.run()

    @property
    def runs_off_plainly(self) -> bool:
        """Whether the verdicts so far are all escapes, and no other is to be expected."""
        verdicts = {basin.run.status for basin in self.basins} - {None}
        if verdicts != {Status.UNBOUNDED} or self._follow_escapes:
            return False
        return self.method.escapes_alike or all(start.far_out for start, _ in self.starts)

    def add(self, theta: Floats) -> None:
        """One start more."""
        self._add([], [Run(theta, self.penalty)])
        self._judge()

    def keep(self, theta: Floats) -> None:
        """Add the likelihood's maximum that is nearest to a point, without exploring from it."""
        self._exploring = [run := Run(theta, self.penalty, converged=True)]
        self.method.to_likelihood([run], np.inf, follow_escapes=self._follow_escapes)
        self._found(run, theta)
        self._exploring = []
        self._rewind_stopped([run])

    def stop(self, *, needs_a_point: bool) -> None:
        """Time has run out. Each run that is under way ends at its best point."""
        runs = [run for run in self._exploring if run.best]
        if needs_a_point and not (runs or self.basins):
            firsts = self._firsts or self._make.plain()
            runs = self._exploring[:1] or [Run(firsts[0], self.penalty, bool(self._firsts))]
        for run in runs:
            self._found(run, run.theta)
        for run in runs + self._finishing:
            if run.status in (None, Status.ITERATION_LIMIT):
                run.status = Status.TIME_LIMIT
                self.method.rewind(run, self.penalty)

    def best(self, *, bounded: bool = False) -> Run | None:
        """The lowest run. One that converged wins against others that only match it."""
        runs = [basin.run for basin in self.basins if basin.run.status]
        if bounded and any(run.status is Status.UNBOUNDED for run in runs):
            # Beside an escape, a run that a limit stopped is probably another.
            runs = [run for run in runs if run.status is Status.CONVERGED]
        if not runs:
            return None
        loss = {run: run.objective if self.penalty else run.half_deviance for run in runs}
        lowest, kernel = min(loss.values()), self.kernel
        margin = _SAME_OPTIMUM * (abs(lowest) + LEAST_OBJECTIVE * kernel.unit)
        level = [
            run for run in runs if not loss[run] > lowest + margin + _ABOVE_NOISE * kernel.noise
        ]
        return next((run for run in level if run.status is Status.CONVERGED), level[0])

    def candidate(self) -> Run | None:
        """The best run to report. An escape that was not followed is the last resort."""
        lowest = self.best()
        return (self.best(bounded=True) or lowest) if self._is_unfollowed(lowest) else lowest

    def _is_unfollowed(self, run: Run | None) -> bool:
        return run is not None and run.status is Status.UNBOUNDED and not self._follow_escapes

    def origin(self, run: Run) -> Floats:
        """Where a run stood when its basin was found."""
        return next(basin.theta for basin in self.basins if basin.run is run)

    def _add(self, eased: list[Run], direct: list[Run]) -> None:
        """Take starts to their basins. The `eased` begin on a much smoother problem."""
        method, self._exploring, fresh = self.method, direct + eased, list[Basin]()
        wary = not (self._follow_escapes or self.starts)
        method.explore(eased, direct, self.penalty, self._make.random, wary=wary)
        far = sorted((run for run in eased + direct if run.far_out), key=lambda run: run.objective)
        for run in far + [run for run in eased + direct if not run.far_out]:
            margin = method.same_basin * (run.objective + LEAST_OBJECTIVE * self.kernel.unit)
            same = (b for b in self.basins if abs(b.objective - run.objective) < margin)
            if basin := fresh[0] if fresh and run.far_out else next(same, None):
                self.starts.append((run, basin))
            else:
                fresh.append(self._found(run, run.theta))
        runs = [basin.run for basin in fresh]
        if len(self.basins) > 1 and (self.penalty or not self._follow_escapes):
            for basin, floor in zip(fresh, method.floors(runs, self.penalty), strict=True):
                basin.floor = floor
        self._exploring, self._finishing = [], self._finishing + runs

    def _judge(self, *, first: bool = False, replaced: bool = False) -> None:
        """Give verdicts, best first, to the basins that could still be the answer, or to one."""
        method, lost = self.method, []
        most = 1 if method.basins_are_dear else None if self._follow_escapes else _JUDGED_AT_ONCE
        while runs := self._contenders()[: 1 if first else most]:
            if self.penalty or not self.kernel.layout.ridge.any():
                method.to_penalty(runs, self.penalty)
            else:
                method.to_likelihood(runs, self._to_beat(), follow_escapes=self._follow_escapes)
            self._finishing = [run for run in self._finishing if run not in runs]
            self._rewind_stopped(runs)
            # A start far out, from an escape or from a fit in other units, can overflow.
            lost += [run for run in runs if not (replaced or run.half_deviance < np.inf)]
            self.basins = [basin for basin in self.basins if basin.run not in lost]
            if first:
                break
        if lost:
            self.starts = [pair for pair in self.starts if pair[1].run not in lost]
            self._add([], [Run(self._make.spectral()[0], self.penalty) for _ in lost])
            self._judge(replaced=True)

    def _to_beat(self) -> float:
        best = self.best(bounded=not self._follow_escapes)
        if not best or self._is_unfollowed(best):
            return self._bar
        return min(self._bar, best.objective if self.penalty else best.half_deviance)

    def _contenders(self) -> list[Run]:
        """None while an escape leads and there is no bar yet, without which all would be."""
        if not self._finishing:
            return []
        lowest, bar = self.best(), self._to_beat()
        if self._is_unfollowed(lowest) and not self._bar < np.inf:
            bar = -np.inf
        open_ = [b for b in self.basins if b.run in self._finishing and not b.floor >= bar]
        open_.sort(key=lambda basin: basin.objective)
        return [basin.run for basin in open_[: 1 if lowest is None and self.penalty else None]]

    def _found(self, run: Run, theta: Floats) -> Basin:
        self.basins.append(basin := Basin(run.objective, theta, run))
        self.starts.append((run, basin))
        return basin

    def _rewind_stopped(self, runs: list[Run]) -> None:
        for run in runs:
            if run.status is Status.ITERATION_LIMIT:
                self.method.rewind(run, self.penalty)

    def _next_round(self) -> int:
        done = len(self.starts)
        if self.kernel.predictor.convex:
            return max(1 - done, 0)
        if isinstance(self._wanted, int):
            return min(max(self._wanted, len(self._firsts)) - done, 2 * ROUND)
        if not done:
            if self.method.one_start_will_do:
                return len(self._firsts) + 1
            steps = self.method.steps_for_a_start
            steps += self.method.steps_for_a_verdict * (not self.penalty)
            affordable = WORK_ALLOWED / (steps * self.kernel.step_work(1))
            return max(
                int(np.clip(affordable, self.method.fewest_starts, min(ROUND, self._most))),
                len(self._firsts),
            )
        spent = self.method.monitor.work - self._work_before
        allowed = WORK_ALLOWED * _FOR_BASINS
        dear = done >= self._most or spent * (done + ROUND) / done > allowed
        if dear or self._agreed(ample=done >= _AMPLE_STARTS or spent >= _AMPLE_WORK):
            return 0
        cheap = self.kernel.step_work(ROUND) < 2 * self.kernel.step_work(0)
        return min(ROUND * (1 + (cheap and len(self.basins) >= _RUGGED)), self._most - done)

    def _agreed(self, *, ample: bool) -> bool:
        if self.runs_off_plainly:
            return True
        own = self.kernel.predictor
        if own.kinked and not own.tied and len(self.starts) < 2 * ROUND:
            return False  # Round kinks can lead a whole round past the best basin.
        rested = [basin for start, basin in self.starts if not start.far_out]
        done, found = len(rested), len(self.basins)
        ranked = sorted(self.basins, key=lambda basin: basin.objective)
        finite = ranked[0].run.status is Status.CONVERGED

        def lead(leaders: list[Basin], share: float) -> bool:
            varied = (
                all(basin in rested[:-ROUND] for basin in leaders) and done >= 2 * ROUND and ample
            )
            return varied and sum(map(rested.count, leaders)) >= share * done

        if finite and (self.method.one_start_will_do or lead(ranked[:1], _LEADING_SHARE)):
            return True
        if lead(ranked[:_LEADERS], 2 * _LEADING_SHARE):
            return True
        # Boender and Rinnooy Kan's estimate of the share of starts that lead to an unseen basin.
        return found * (found + 1) < _UNSEEN_SHARE * done * (done - 1)

    def _draw(self, count: int) -> tuple[list[Run], list[Run]]:
        if not self.starts:
            direct = [
                Run(theta.copy(), self.penalty, resumed=True) for theta in self._firsts[:count]
            ]
            if len(direct) < count:
                direct.append(Run(self._make.spectral()[0], self.penalty))
        else:
            # Good optima differ from better ones in a few points, so half the starts vary them.
            direct = self._varied(count // 2 or 1)
        if count == len(direct):
            return [], direct
        scattered = [
            Run(theta, self.penalty) for theta in self._make.scattered(count - len(direct))
        ]
        # Where each point has one basin, plain starts mostly agree. Pay for more if they do not.
        plain = self.kernel.predictor.map.one_basin and not self.starts
        half = 0 if plain else (len(scattered) + 1) // 2
        return scattered[:half], direct + scattered[half:]

    def _varied(self, count: int) -> list[Run]:
        """Two in three by relocation, where the method has it, and the others blindly."""
        parents = self._parents(count)
        varied = self._make.varied(parents)
        for k in range(count - count // 3):
            if (guided := self.method.relocated(parents[k], self._make.random)) is not None:
                varied[k] = guided
        return [Run(theta, self.penalty) for theta in varied]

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
