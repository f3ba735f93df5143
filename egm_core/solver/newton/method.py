"""Take small tables' starts from the eased problem that found their basin to the real one."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING, Effort, Run, Stage
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.schema import limits
from egm_core.schema.progress import Status
from egm_core.solver.method import HORIZON, Method
from egm_core.solver.newton import relocation
from egm_core.solver.newton import steps as newton

# Basins are found under this penalty, in the problem's unit, so that every start comes to rest.
_EXPLORING_PENALTY = 1e-3
_EXPLORING_SMOOTHING = 0.01
_EASED_PENALTY = 0.01

_SMOOTHINGS = (1e-3, 1e-4, 1e-5, FINAL_SMOOTHING)
_SETTLED_GROWTH = 0.01
_MOST_CRAWLS = 2
_EXACT = Effort(1e-11, limits.MAX_ITERATIONS)


class Newton(Method[DenseProblem]):
    same_basin = 3e-6
    fewest_starts = 3
    steps_for_a_start = 40
    steps_for_a_verdict = 150

    @property
    def exploring_penalty(self) -> float:
        return _EXPLORING_PENALTY * self.problem.unit / self.problem.structure.stride**2

    def _advance(
        self, problem: DenseProblem, runs: list[Run], stage: Stage, effort: Effort
    ) -> None:
        newton.minimise(problem, runs, stage, effort, self.budget)

    def explore(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        problem, runs = self.problem, eased + direct
        penalty = max(penalty, self.exploring_penalty)
        self.squeeze_in(eased, problem, max(_EASED_PENALTY * problem.unit, penalty), random)
        if problem.has_kinks:
            self.minimise(runs, Stage(penalty, 0.06), Effort(1e-4, 40))
        if problem.layout.ridge.any():
            effort = Effort(self.same_basin, 80)
            if len(runs) == 1 and not problem.has_kinks:
                # A lone start is compared with no other, so it need only be near its optimum.
                effort = Effort(2e-3, 80, scoring=not runs[0].resumed)
            self.minimise(runs, Stage(penalty, _EXPLORING_SMOOTHING), effort)

    def relocated(self, theta: Floats, random: np.random.Generator) -> Floats | None:
        movable = relocation.movable_sides(self.problem)
        return relocation.relocated(self.problem, theta, random) if movable else None

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        rung = self.exploring_penalty / 10
        while rung > max(penalty, self.lowest_penalty) and self.problem.structure.dimensions:
            self.minimise(runs, Stage(rung, _EXPLORING_SMOOTHING), Effort(1e-7, 60, 1))
            rung /= 10
        self._sharpen(runs, penalty, _EXPLORING_SMOOTHING)
        self.minimise(runs, Stage(penalty, FINAL_SMOOTHING), _EXACT)
        for run in runs:
            run.status = self.ending(run)

    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        if not self.problem.penalised_effects:
            self._release([run for run in runs if run.converged])
        finite = [run.half_deviance for run in runs if run.status is Status.CONVERGED]
        doubtful = [run for run in runs if run.status is None]
        if doubtful:
            self._descend(doubtful, min([to_beat, *finite]), follow_escapes)

    def _release(self, runs: list[Run]) -> None:
        """The shortcut for an ordinary optimum: drop the whole penalty at once.

        Newton then cuts the gradient a millionfold within a few steps. A run that does not is
        put back to go the long way. So is one in which a rate has vanished: that leaves no
        gradient either, and only the long way can tell it from an escape.
        """
        saved = [(run.theta, run.damping, run.iterations) for run in runs]
        self._sharpen(runs, self.exploring_penalty, _EXPLORING_SMOOTHING)
        stage = Stage(0.0, FINAL_SMOOTHING)
        flat, pending = max(self.lowest_penalty, 100 * self.problem.noise), runs
        for effort in (Effort(1e-8, 8), Effort(1e-13, 3)):
            self.minimise(pending, stage, effort)
            rested, pending = [run for run in pending if run.converged], []
            for run in rested:
                norm, least_variance = self.problem.flatness(run.theta, stage)
                if not norm < flat:
                    pending.append(run)
                elif least_variance > 10 * flat:
                    run.status, run.gradient_norm = Status.CONVERGED, norm
        for run, (theta, damping, iterations) in zip(runs, saved, strict=True):
            if run.status:
                continue
            if self.stopped(run):
                run.status = self.limit
            else:
                run.theta, run.damping = theta, damping
                del run.trace[iterations:]

    def _descend(self, runs: list[Run], to_beat: float, follow_escapes: bool) -> None:
        """Lower the penalty tenfold at a time and watch how far each point is from the centre."""
        penalty = self.exploring_penalty
        radii = {run: self.problem.radii(run.theta) for run in runs}
        horizons = {run: max(HORIZON, 2 * radii[run].max(initial=0)) for run in runs}
        before = dict.fromkeys(runs, np.inf)
        crawls = dict.fromkeys(runs, 0)
        rates = {run: self._rates(run) for run in runs}
        while runs:
            penalty /= 10
            last = penalty < 3 * self.lowest_penalty
            # Smoothing itself pushes points apart, so it has to fade along with the penalty.
            smoothing = max(0.03 * (penalty / self.problem.unit) ** 0.5, FINAL_SMOOTHING)
            # The stage is solved only if the error is small beside what the penalty can move.
            tolerance = min(1e-7, 1e-4 * penalty / (min(r.objective for r in runs) + penalty))
            self.minimise(runs, Stage(penalty, smoothing), Effort(tolerance, 60, 1))

            settled, going_on = [], []
            for run in runs:
                previous, radii[run] = radii[run], self.problem.radii(run.theta)
                growing = (radii[run] - previous > _SETTLED_GROWTH * (previous + 0.1)).any()
                # An inner product can escape as slowly as sqrt(log(1 / penalty)). It shows in a
                # rate that falls in step with the penalty.
                earlier, rates[run] = rates[run], self._rates(run)
                growing |= (rates[run] < earlier / 3).any()
                growing |= self.problem.penalised_effects
                gain, before[run] = before[run] - run.half_deviance, run.half_deviance
                spent = self.is_spent(run, gain)
                growing |= last and not spent
                far = radii[run].max(initial=0) > horizons[run] and (spent or not follow_escapes)
                # A distance can run off so slowly that no rung comes to rest.
                crawls[run] = (crawls[run] + 1) * (not (run.converged or spent))
                far |= crawls[run] >= _MOST_CRAWLS and not follow_escapes
                if self.stopped(run):
                    run.status = self.limit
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
        self.minimise(runs, Stage(0.0, FINAL_SMOOTHING), _EXACT)
        for run, rates in zip(runs, before, strict=True):
            if (self._rates(run) < rates / 3).any():
                run.status = Status.UNBOUNDED
            else:
                run.status = self.ending(run)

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
            self.minimise(runs, stage, Effort(1e-10, 40, 40))

    def _rates(self, run: Run) -> Floats:
        return self.problem.evaluate(run.theta[None].copy(), Stage(0.0, FINAL_SMOOTHING)).variances
