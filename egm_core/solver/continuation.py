"""Take starts from the eased problem that found their basin to the real one, and judge them.

A vanishing gradient does not show a finite optimum, because it vanishes along an escape too.
What does is how the map answers as the penalty falls: it settles, or it keeps growing.
"""

import numpy as np

from egm_core.arrays import Floats
from egm_core.result import Status
from egm_core.solver.budget import Budget
from egm_core.solver.newton import Effort, Run, minimise
from egm_core.solver.problem import Problem, Stage

# Basins are found under this penalty, in the problem's unit, so that every start comes to rest.
EXPLORING_PENALTY = 1e-3
EXPLORING_SMOOTHING = 0.01
FINAL_SMOOTHING = 1e-7

# A point this far out, that has doubled its distance and is still moving, counts as escaping.
# Rates across such a map differ by a factor of e^50 or more.
HORIZON = 50.0

_SMOOTHINGS = (1e-3, 1e-4, 1e-5, FINAL_SMOOTHING)
_LOWEST_PENALTY = 1e-9
_SETTLED_GROWTH = 0.01
_EXACT = Effort(1e-11, 300)


class Continuation:
    def __init__(self, problem: Problem, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        self.exploring_penalty = EXPLORING_PENALTY * problem.unit
        # It must be negligible beside the smallest counts too, as far as rounding lets it be.
        smallest = problem.counts.min(where=problem.counts > 0, initial=problem.unit)
        self._lowest_penalty = max(
            _LOWEST_PENALTY * min(problem.unit, 100 * smallest), 10 * problem.noise
        )

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        """Converge at a penalty under which an optimum is known to exist."""
        rung = self.exploring_penalty / 10
        while rung > max(penalty, self._lowest_penalty) and self.problem.structure.dimensions:
            self._minimise(runs, Stage(rung, EXPLORING_SMOOTHING), Effort(1e-7, 60, 1))
            rung /= 10
        self._sharpen(runs, penalty, EXPLORING_SMOOTHING)
        self._minimise(runs, Stage(penalty, FINAL_SMOOTHING), _EXACT)
        for run in runs:
            run.status = Status.CONVERGED if run.converged else self._limit()

    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        """Remove the penalty. Runs that cannot get below `to_beat` are left with no status.

        With `follow_escapes`, an escape is followed past the horizon until it stops paying.
        """
        if not self.problem.penalised_effects:
            self._release(runs)
        finite = [run.half_deviance for run in runs if run.status is Status.CONVERGED]
        doubtful = [run for run in runs if run.status is None]
        if doubtful:
            self._descend(doubtful, min([to_beat, *finite]), follow_escapes)

    def _release(self, runs: list[Run]) -> None:
        """The shortcut for an ordinary optimum: drop the whole penalty at once.

        Newton then cuts the gradient a millionfold within a few steps. On an escape it gains
        only a factor of e a step, so such a run is put back to go the long way.
        """
        saved = [(run.theta, run.damping, run.iterations) for run in runs]
        self._sharpen(runs, self.exploring_penalty, EXPLORING_SMOOTHING)
        stage = Stage(0.0, FINAL_SMOOTHING)
        self._minimise(runs, stage, Effort(1e-13, 8))
        flat = max(self._lowest_penalty, 100 * self.problem.noise)
        for run, (theta, damping, iterations) in zip(runs, saved, strict=True):
            if run.converged and self.problem.gradient_norm(run.theta, stage) < flat:
                run.status = Status.CONVERGED
            elif self._stopped(run):
                run.status = self._limit()
            else:
                run.theta, run.damping = theta, damping
                del run.trace[iterations:]

    def _descend(self, runs: list[Run], to_beat: float, follow_escapes: bool) -> None:
        """Lower the penalty tenfold at a time and watch how far each point is from the centre."""
        penalty = self.exploring_penalty
        radii = {run: self._radii(run) for run in runs}
        horizons = {run: max(HORIZON, 2 * radii[run].max(initial=0)) for run in runs}
        before = dict.fromkeys(runs, np.inf)
        rates = {run: self._rates(run) for run in runs}
        while runs:
            penalty /= 10
            last = penalty < 3 * self._lowest_penalty
            # Smoothing itself pushes points apart, so it has to fade along with the penalty.
            smoothing = max(0.03 * (penalty / self.problem.unit) ** 0.5, FINAL_SMOOTHING)
            # The stage is solved only if the error is small beside what the penalty can move.
            tolerance = min(1e-7, 1e-4 * penalty / (min(r.objective for r in runs) + penalty))
            self._minimise(runs, Stage(penalty, smoothing), Effort(tolerance, 60, 1))

            settled, going_on = [], []
            for run in runs:
                previous, radii[run] = radii[run], self._radii(run)
                growing = (radii[run] - previous > _SETTLED_GROWTH * (previous + 0.1)).any()
                # An inner product can escape as slowly as sqrt(log(1 / penalty)). It shows in a
                # rate that falls in step with the penalty.
                earlier, rates[run] = rates[run], self._rates(run)
                growing |= (rates[run] < earlier / 3).any()
                gain, before[run] = before[run] - run.half_deviance, run.half_deviance
                spent = gain < max(1e-3 * run.half_deviance, 5e-5 * min(1, self.problem.unit))
                far = radii[run].max(initial=0) > horizons[run] and (spent or not follow_escapes)
                if self._stopped(run):
                    run.status = self._limit()
                elif growing and (last or far):
                    run.status = Status.UNBOUNDED
                elif last:
                    settled.append(run)
                elif run.half_deviance - 5 * max(gain, 0) < to_beat:
                    going_on.append(run)
            self._polish(settled, smoothing)
            runs = going_on

    def _polish(self, runs: list[Run], smoothing: float) -> None:
        """Drop the last of the penalty, which changes next to nothing at a finite optimum."""
        before = [self._rates(run) for run in runs]
        self._sharpen(runs, 0.0, smoothing)
        self._minimise(runs, Stage(0.0, FINAL_SMOOTHING), _EXACT)
        for run, rates in zip(runs, before, strict=True):
            if (self._rates(run) < rates / 3).any():
                run.status = Status.UNBOUNDED
            else:
                run.status = Status.CONVERGED if run.converged else self._limit()

    def _sharpen(self, runs: list[Run], penalty: float, smoothing: float) -> None:
        """Shrink the smoothing of the distance's kinks, from `smoothing` to its last value."""
        if not (self.problem.has_kinks and runs):
            return
        earlier: tuple[float, list[Floats]] | None = None
        for sharper in (value for value in _SMOOTHINGS if value < smoothing):
            stage, current = Stage(penalty, sharper), [run.theta for run in runs]
            if earlier:
                # Two points at a kink are a multiple of the smoothing apart. Newton overshoots
                # from outside the narrower bowl, while a straight line lands inside it.
                share = (smoothing - sharper) / (earlier[0] - smoothing)
                for run, old in zip(runs, earlier[1], strict=True):
                    both = np.array([run.theta, run.theta + share * (run.theta - old)])
                    plain, ahead = self.problem.evaluate(both, stage).objective
                    run.theta = both[int(ahead < plain)]
            earlier, smoothing = (smoothing, current), sharper
            self._minimise(runs, stage, Effort(1e-10, 40, 40))

    def _rates(self, run: Run) -> Floats:
        return self.problem.evaluate(run.theta[None].copy(), Stage(0.0, FINAL_SMOOTHING)).rates

    def _radii(self, run: Run) -> Floats:
        points = self.problem.layout.expand(self.problem.balanced(run.theta[None]))
        radii: Floats = np.linalg.norm(np.concatenate([points.x[0], points.y[0]], axis=1), axis=0)
        return radii

    def _minimise(self, runs: list[Run], stage: Stage, effort: Effort) -> None:
        minimise(self.problem, runs, stage, effort, self.budget)

    def _stopped(self, run: Run) -> bool:
        return self.budget.timed_out or run.iterations >= self.budget.max_iterations

    def _limit(self) -> Status:
        return Status.TIME_LIMIT if self.budget.timed_out else Status.ITERATION_LIMIT
