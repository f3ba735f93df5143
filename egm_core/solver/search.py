"""Rounds of starts at one penalty. Each start finds a basin, and the best basins are finished.

`rounds.py` makes the starts, and `basins.py` keeps the record. `stopping.py` says when to stop, and
`verdict.py` what escapes.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.schema.options import Options
from egm_core.schema.progress import Status
from egm_core.solver import lead
from egm_core.solver.basins import Basin, Basins
from egm_core.solver.method import ROUND, Method
from egm_core.solver.rounds import Round, Rounds
from egm_core.solver.runs import Run
from egm_core.solver.stopping import (
    AMONG_ESCAPES,
    FOR_ANY_FINITE,
    RUGGED,
    USUAL,
    Arrival,
    StoppingRule,
)

_FIRST_ROUND_WORK = 2e6  # With its verdicts, in the units of Kernel.step_work: about two seconds.
_DEAR_STEP = 600  # From this much work, a start costs about as much alone as in a batch.
_FIRST_BATCH = 8  # Of verdicts. Each batch raises the bar for the next,
_LARGEST_BATCH = 32  # but if there are many, larger ones cost less.


class Search:
    """A penalty of 0 is maximum likelihood, where a start may turn out to be unbounded.

    `firsts` are always among the starts. Without `follow_escapes`, an escape is only recognised,
    and the search is for the best finite maximum.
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
        self.method = method
        self.penalty = penalty
        self.basins = Basins(method.kernel, penalty, method.same_basin, method.prospects)
        allowance = RUGGED if method.is_rugged else USUAL
        self._most_starts = most_starts or allowance.most_starts
        self._rule = StoppingRule(allowance._replace(most_starts=self._most_starts))
        self._wanted = options.starts  # A number overrides the rule.
        self._firsts = firsts
        self._follow_escapes = follow_escapes
        self._rounds = Rounds(method, penalty, options.seed, firsts)
        self._under_way: list[Run] = []  # Those that have no basin yet.
        self._bar = np.inf  # A finite maximum with a higher half deviance is of no use.
        self._scouts = 0  # The starts that went ahead of the first round, in case they would do.
        self._lead: tuple[Basin, bool] | None = None

    def run(self) -> Self:
        """Make rounds until the rule stops them, and finish the basins that could be the answer."""
        monitor = self.method.monitor
        while count := self._next_round_size():
            made = len(self.basins.starts)
            work_before = monitor.work
            is_first = made <= self._scouts
            with self._counting(count):
                starts = self._rounds.first(count, made) if is_first else self._later_round(count)
                reached = self._explore(starts)
            if is_first or made == 1:  # The first verdicts steer the other rounds.
                are_several = len(self.basins.found) > 1
                self._finish_contenders(only_the_best=are_several and not self.method.escapes_alike)
            arrivals = self._arrivals(starts, reached)
            self._rule.note_round(arrivals, monitor.work - work_before)
        self._finish_contenders()
        return self

    def _arrivals(self, starts: Round, reached: list[tuple[Run, Basin]]) -> list[Arrival]:
        """For the stopping rule. The basins that are out of play count as one, and as no gain."""
        in_play = set(self._in_play)
        arrivals = []
        for run, basin in reached:
            is_fresh = run not in starts.parents
            if basin in in_play:
                arrivals.append(Arrival(basin.objective, basin, is_fresh))
            else:
                arrivals.append(Arrival(np.inf, None, is_fresh))
        return arrivals

    def go_on(self, bar: float) -> None:
        """Past an escape, for any finite maximum whose half deviance is below `bar`."""
        self._bar = bar
        self._finish_contenders()
        self.run()
        if self.method.is_rugged and self._wanted == "auto" and not self.method.basins_are_dear:
            self._look_for_a_finite()
            self._vary_the_finite()

    def _look_for_a_finite(self) -> None:
        """The lowest basins have been varied, and led only to escapes. Try the others."""
        rule = StoppingRule(FOR_ANY_FINITE)
        while not self.basins.finite and (count := self._size_under(rule)):
            neglected = sorted(self._worth_varying, key=lambda basin: basin.varied)
            self._play_in_full(self._rounds.mixed(neglected, count), rule)

    def _vary_the_finite(self) -> None:
        """Better finite maxima lie near the known ones, more often than near the escapes."""
        finite = self.basins.finite
        if not finite or finite[0] is self._worth_varying[0]:  # The search has varied that.
            return
        rule = StoppingRule(AMONG_ESCAPES, finite[0].finite_loss)
        while count := min(rule.starts_left(ROUND), ROUND):  # Small rounds make more generations.
            self._play_in_full(self._rounds.varied(self.basins.finite, count), rule)

    def _play_in_full(self, starts: Round, rule: StoppingRule) -> None:
        """A round with its verdicts, in which only a finite maximum counts as a gain."""
        work_before = self.method.monitor.work
        with self._counting(starts.size):
            reached = self._explore(starts)
        self._finish_contenders()
        arrivals = [
            Arrival(basin.finite_loss, basin, run not in starts.parents) for run, basin in reached
        ]
        rule.note_round(arrivals, self.method.monitor.work - work_before)

    def add(self, theta: Floats) -> None:
        """One start more."""
        self._explore(Round([Run(theta, self.penalty)], [], {}))
        self._finish_contenders()

    def keep(self, theta: Floats) -> None:
        """Add the likelihood's maximum that is nearest to a point, without exploring from it."""
        run = Run(theta, self.penalty, converged=True)
        self._under_way = [run]
        self.method.to_likelihood([run], np.inf, follow_escapes=self._follow_escapes)
        self._under_way = []
        basin = self.basins.add(run)
        basin.theta = theta
        self._close([basin])

    def stop(self, *, needs_a_point: bool) -> None:
        """Time has run out. Each run that is under way ends at its best point."""
        runs = [run for run in self._under_way if run.best]
        if needs_a_point and not (runs or self.basins.found):
            runs = self._under_way[:1] or [self._rounds.last_resort()]
        for run in runs:
            self.basins.add(run)
        for basin in self.basins.found:
            if not basin.finished and basin.run.status in (None, Status.ITERATION_LIMIT):
                basin.run.status = Status.TIME_LIMIT
                self.method.rewind(basin.run, self.penalty)

    # What it has found.

    def best(self, *, bounded: bool = False) -> Run | None:
        """The lowest run that has a verdict, or with `bounded` the lowest that is no escape."""
        return self.basins.best(bounded=bounded)

    def candidate(self) -> Run | None:
        """The best run to report. An escape that was not followed is the last resort."""
        lowest = self.best()
        return (self.best(bounded=True) or lowest) if self._is_unfollowed(lowest) else lowest

    def origin(self, run: Run) -> Floats:
        """Where a run stood when its basin was found."""
        return next(basin.theta for basin in self.basins.found if basin.run is run)

    @property
    def runs_off_plainly(self) -> bool:
        """Whether the verdicts so far are all escapes, and no other is to be expected."""
        verdicts = {basin.run.status for basin in self.basins.found} - {None}
        if verdicts != {Status.UNBOUNDED} or self._follow_escapes:
            return False
        return self.method.escapes_alike or all(map(self.basins.is_far_out, self.basins.found))

    @property
    def _in_play(self) -> list[Basin]:
        """Those that could be the answer, best first."""
        return self.basins.ranked if self._follow_escapes else self.basins.may_be_finite

    @property
    def _worth_varying(self) -> list[Basin]:
        return self._in_play or self.basins.ranked

    def _is_unfollowed(self, run: Run | None) -> bool:
        return run is not None and run.status is Status.UNBOUNDED and not self._follow_escapes

    # Rounds.

    @contextmanager
    def _counting(self, count: int) -> Iterator[None]:
        """Have a round of so many starts show in the reports of progress."""
        monitor = self.method.monitor
        ahead = self._wanted - len(self.basins.starts) if isinstance(self._wanted, int) else 0
        monitor.starts_planned = monitor.starts_done + max(count, ahead)
        try:
            yield
        finally:
            monitor.starts_done += count

    def _next_round_size(self) -> int:
        """With 0 the search is over."""
        made = len(self.basins.starts)
        if self.kernel.predictor.convex:
            return max(1 - made, 0)
        if isinstance(self._wanted, int):
            return min(max(self._wanted, len(self._firsts)) - made, 2 * ROUND)
        if not made:
            self._scouts = max(len(self._firsts), 1) if self._is_worth_scouting else 0
            return self._scouts or self._first_round_size()
        if self._has_one_finite_basin:
            return 0
        wanted = self._starts_wanted()
        if wanted and self._scouts and self._best_leads:
            return 0
        return wanted

    def _starts_wanted(self) -> int:
        """The rest of the first round if scouts went ahead of it, and then as the rule says."""
        made = len(self.basins.starts)
        if made == self._scouts and (rest := self._first_round_size() - made) > 0:
            return rest
        return 0 if self.runs_off_plainly else self._size_under(self._rule)

    @property
    def _is_worth_scouting(self) -> bool:
        return self.kernel.step_work(1) > _DEAR_STEP and lead.can_be_judged(self.kernel)

    @property
    def _best_leads(self) -> bool:
        best = self.basins.ranked[0]
        if not (self._lead and self._lead[0] is best):
            self._lead = best, lead.leads_clearly(self.kernel, best.theta)
        return self._lead[1]

    def _size_under(self, rule: StoppingRule) -> int:
        return min(self.method.full_round, rule.starts_left(ROUND))

    def _first_round_size(self) -> int:
        method = self.method
        if method.one_start_will_do:
            return len(self._firsts) + 1
        steps = method.steps_for_a_start + (0 if self.penalty else method.steps_for_a_verdict)
        affordable = _FIRST_ROUND_WORK / (steps * method.step_work)
        size = min(max(int(affordable), method.fewest_starts), ROUND, self._most_starts)
        return max(size, len(self._firsts))

    @property
    def _has_one_finite_basin(self) -> bool:
        made_spectral = len(self.basins.starts) > len(self._firsts)
        finite = self.basins.ranked[0].run.status is Status.CONVERGED
        return made_spectral and finite and self.method.one_start_will_do

    def _later_round(self, count: int) -> Round:
        favourite = self.best(bounded=not self._follow_escapes)
        ranked = sorted(self._worth_varying, key=lambda basin: basin.run is not favourite)
        return self._rounds.mixed(ranked, count)

    def _explore(self, starts: Round) -> list[tuple[Run, Basin]]:
        """Take a round to its basins, and give each start with the one that it reached."""
        method = self.method
        runs = starts.eased + starts.direct
        self._under_way = starts.direct + starts.eased
        method.approach(starts.eased, starts.direct, self.penalty, self._rounds.random)
        moving = [run for run in runs if not run.converged]
        leaving = self._leaving(moving)
        method.settle([run for run in moving if run not in leaving[1:]], self.penalty)

        known = len(self.basins.found)
        if leaving:
            basin = self.basins.add(leaving[0])
            self.basins.starts += [(run, basin) for run in leaving[1:]]
        for run in runs:
            if run not in leaving:
                self.basins.place(run, starts.parents.get(run))
        self._under_way = []
        self._set_floors(self.basins.found[known:])
        return self.basins.starts[-len(runs) :]

    def _set_floors(self, new: list[Basin]) -> None:
        """They may spare a basin its verdict."""
        if len(self.basins.found) > 1 and (self.penalty or not self._follow_escapes):
            floors = self.method.floors([basin.run for basin in new], self.penalty)
            for basin, floor in zip(new, floors, strict=True):
                basin.floor = floor

    def _leaving(self, moving: list[Run]) -> list[Run]:
        """A first round's starts that seem to run off alike. The lowest, first, serves for all."""
        if self._follow_escapes or len(self.basins.starts) > self._scouts:
            return []
        leaving = [run for run in moving if self.method.prospects.is_leaving(run.theta)]
        return sorted(leaving, key=lambda run: run.objective)

    # Verdicts.

    def _finish_contenders(self, *, only_the_best: bool = False) -> None:
        """Finish, best first, the basins that could still be the answer."""
        finished = self._finish(only_the_best=only_the_best)
        # A start far out, from an escape or from a fit in other units, can overflow.
        if lost := [basin for basin in finished if not basin.run.half_deviance < np.inf]:
            self.basins.forget(lost)
            self._explore(self._rounds.spectral(len(lost)))
            self._finish(only_the_best=False)

    def _finish(self, *, only_the_best: bool) -> list[Basin]:
        finished: list[Basin] = []
        while contenders := self._contenders():
            batch = contenders[: 1 if only_the_best else self._batch_size(len(finished))]
            runs = [basin.run for basin in batch]
            if self.penalty or not self.kernel.layout.ridge.any():
                self.method.to_penalty(runs, self.penalty)
            else:
                to_beat = self._to_beat()
                self.method.to_likelihood(runs, to_beat, follow_escapes=self._follow_escapes)
            self._close(batch)
            finished += batch
            if only_the_best:
                break
        return finished

    def _batch_size(self, finished: int) -> int | None:
        """How many to finish together, after so many. None is all."""
        if self.method.basins_are_dear:
            return 1
        return None if self._follow_escapes else min(max(_FIRST_BATCH, finished), _LARGEST_BATCH)

    def _close(self, basins: list[Basin]) -> None:
        for basin in basins:
            basin.finished = True
            if basin.run.status is Status.ITERATION_LIMIT:
                self.method.rewind(basin.run, self.penalty)

    def _to_beat(self) -> float:
        best = self.best(bounded=not self._follow_escapes)
        if not best or self._is_unfollowed(best):
            return self._bar
        return min(self._bar, self.basins.loss(best))

    def _contenders(self) -> list[Basin]:
        """Best first. While an escape leads and there is no bar, all would be, so none are."""
        unfinished = [basin for basin in self._in_play if not basin.finished]
        if not unfinished:
            return []
        lowest = self.best()
        if self._is_unfollowed(lowest) and self._bar == np.inf:
            return []
        to_beat = self._to_beat()
        contenders = [basin for basin in unfinished if not basin.floor >= to_beat]
        return contenders[:1] if lowest is None and self.penalty else contenders
