"""Take small tables' starts from the eased problem that found their basin to the real one."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, pieces
from egm_core.kernels.base import FINAL_SMOOTHING, Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.points import Points
from egm_core.schema import limits
from egm_core.schema.progress import Status
from egm_core.solver.method import FAR_OUT, HORIZON, NEAR_CENTRE, RUNG, RUNNING, Method
from egm_core.solver.newton import first_guess, gliding, relocation, sharing
from egm_core.solver.runs import Effort, Run

# Basins are found under this penalty, in the kernel's firmness, so that every start comes to rest.
_EXPLORING_PENALTY = 1e-3
_EASED_PENALTY = 0.01  # An extra axis needs a firmer hold.
# Kinks are first so round that points slide past each other, and then sharpened in steps.
_ROUND_SMOOTHING, _EXPLORING_SMOOTHING = 0.06, 0.01
_SMOOTHINGS = (1e-3, 1e-4, 1e-5, FINAL_SMOOTHING)
_FADING_SMOOTHING = 0.03  # Times the root of the penalty. Smoothing itself pushes points apart.

_SAME_BASIN = 3e-6
_WHILE_ROUND, _INTO_A_BASIN = Effort(1e-4, 40, gliding=True), Effort(_SAME_BASIN, 80)
# Most finite optima are reached in the first leg. A start that is still moving then, with a point
# at this distance, is likely to be leaving.
_FIRST_LEG, _SECOND_LEG, _LEAVING = Effort(_SAME_BASIN, 14), Effort(_SAME_BASIN, 66, 0), 4
_FAR_OUT = 1.5 * FAR_OUT, FAR_OUT  # By whether escapes are alike.
_NEAR_ITS_OPTIMUM = Effort(2e-3, 80)  # A lone start is compared with no other.
_ON_A_RUNG, _SHARPENING = Effort(1e-7, 60, 1), Effort(1e-10, 40, 40)
_RELEASES = Effort(1e-8, 8), Effort(1e-13, 3)  # Near an optimum, Newton needs no more steps.
_EXACT = Effort(1e-11, limits.MAX_ITERATIONS)
_GLIDING_BATCHES = 4  # With no Hessian, so many of Newton's batches fit in the cache.
# Without kinks Newton needs few steps, and gliding first pays only where a start's step costs this.
_TOWARDS_A_BASIN, _DEAR_START = Effort(1e-4, 16, gliding=True), 100
_RUNG_ERROR = (
    1e-4  # A rung is solved only if its error is this small beside what the penalty moves.
)

_SETTLED_GROWTH = 0.01  # On the tables tried, escapes grew by 15% a rung or more.
_VANISHING = 3  # A curvature that falls by this factor in a rung is following the penalty down.
_MOST_CRAWLS = 2
_GAINS_TO_COME = 5  # A run is dropped if so many more gains like its last would not do.
# A distant optimum gains up to twice what the penalty costs, and a kink once what the smoothing
# does. A run may also be short of its optimum by this share, by whether it has converged.
_TO_GAIN, _ROUNDER, _UNSETTLED = 2.5, 1.1, (0.01, 2e-3)
_HASTY_STEPS, _FADING = 20, 3  # Of a rung for a start that is far out; and a growth that settles.
_FLAT = 100  # A gradient of so many times the rounding error is as good as none.
_ALIVE = 10  # A curvature of so many times a flat gradient has not vanished.


class Newton(Method[DenseKernel]):
    same_basin = _SAME_BASIN
    fewest_starts = 3
    steps_for_a_start = 40
    steps_for_a_verdict = 150
    basins_are_dear = False

    @property
    def exploring_penalty(self) -> float:
        return _EXPLORING_PENALTY * self.kernel.firmness / self.predictor.map.stride**2

    @cached_property
    def one_start_will_do(self) -> bool:
        return first_guess.has_a_clear_lead(self.kernel)

    def spectral_map(self, random: np.random.Generator) -> Points:
        return first_guess.spectral_map(self.kernel)

    def with_effects(self, theta: Floats, kernel: DenseKernel | None = None) -> Floats:
        return first_guess.with_effects(kernel or self.kernel, theta)

    def relocated(self, theta: Floats, random: np.random.Generator) -> Floats | None:
        movable = relocation.movable_sides(self.kernel)
        return relocation.relocated(self.kernel, theta, random) if movable else None

    def _advance(self, kernel: DenseKernel, runs: list[Run], stage: Stage, effort: Effort) -> None:
        if effort.gliding and gliding.is_worthwhile(kernel, len(runs)):
            for part in pieces(0, len(runs), _GLIDING_BATCHES * kernel.batch_size):
                gliding.glide(kernel, runs[part], stage, effort, self.monitor)
            return
        for part in pieces(0, len(runs), kernel.batch_size):
            sharing.minimise(kernel, runs[part], stage, effort, self.monitor, self.max_iterations)

    def rewind(self, run: Run, penalty: float) -> None:
        thetas = np.array([run.theta, *(mark.theta for mark in run.best.values())])
        at = self.kernel.evaluate(thetas, stage := Stage(penalty, FINAL_SMOOTHING))
        k = np.nan_to_num(at.objective, nan=np.inf).argmin()
        run.reach(at.theta[k], float(at.half_deviance[k]), float(at.objective[k]), stage)

    def explore(
        self,
        eased: list[Run],
        direct: list[Run],
        penalty: float,
        random: np.random.Generator,
        *,
        wary: bool,
    ) -> None:
        kernel, runs, kinked = self.kernel, eased + direct, self.predictor.kinked
        penalty = max(penalty, self.exploring_penalty)
        self.squeeze_in(eased, kernel, max(_EASED_PENALTY * kernel.firmness, penalty), random)
        if kinked:
            self.minimise(runs, Stage(penalty, _ROUND_SMOOTHING), _WHILE_ROUND)
        if not self.layout.ridge.any():
            return
        stage, effort = Stage(penalty, _EXPLORING_SMOOTHING), _INTO_A_BASIN
        dear = kernel.start_work > _DEAR_START
        if dear and not (kinked or self.predictor.convex) and len(runs) > 1:
            self.minimise([run for run in runs if not run.resumed], stage, _TOWARDS_A_BASIN)
        if len(runs) == 1 and not kinked:
            effort = _NEAR_ITS_OPTIMUM._replace(scoring=not runs[0].resumed)
        elif (wary := wary and len(runs) > 1) and self.escapes_alike:
            self.minimise(runs, stage, _FIRST_LEG)
            runs, effort = [run for run in runs if not run.converged], _SECOND_LEG
            far = sorted(self._beyond(_LEAVING, runs), key=lambda run: run.objective)
            for run in far:
                run.far_out = True
            runs, wary = [run for run in runs if run not in far[1:]], False
        self.minimise(runs, stage, effort)
        if wary and kinked and all(self._beyond(_FAR_OUT[False], [run]) for run in runs):
            for run in runs:
                run.far_out = not self.is_a_band

    def _beyond(self, distance: float, runs: list[Run]) -> list[Run]:
        limit = distance * self.predictor.map.stride
        return [run for run in runs if self.kernel.radii(run.theta).max(initial=0) > limit]

    def floors(self, runs: list[Run], penalty: float) -> list[float]:
        return self._floors(runs, _EXPLORING_SMOOTHING, lowered=penalty < self.exploring_penalty)

    def _floors(self, runs: list[Run], smoothing: float, *, lowered: bool) -> list[float]:
        """From what the penalty and the smoothing now cost them."""
        if not runs:
            return []
        halves, objectives = np.array([[run.half_deviance, run.objective] for run in runs]).T
        floors = halves - _TO_GAIN * (objectives - halves) if lowered else objectives
        if self.predictor.kinked:
            thetas, stage = np.array([run.theta for run in runs]), Stage(0, smoothing * _ROUNDER)
            rises = self.kernel.evaluate(thetas, stage).half_deviance - halves
            floors = floors - _TO_GAIN * np.abs(rises) / (_ROUNDER - 1)
        return [
            floor - run.objective * _UNSETTLED[bool(run.converged)]
            for run, floor in zip(runs, floors.tolist(), strict=True)
        ]

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        rung = self.exploring_penalty / RUNG
        while rung > max(penalty, self.lowest_penalty) and self.predictor.map.present:
            self.minimise(runs, Stage(rung, _EXPLORING_SMOOTHING), _ON_A_RUNG)
            rung /= RUNG
        self._sharpen(runs, penalty, _EXPLORING_SMOOTHING)
        self.minimise(runs, Stage(penalty, FINAL_SMOOTHING), _EXACT)
        for run in runs:
            run.status = self.ending(run)

    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        if not self.predictor.held:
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
        flat, pending = max(self.lowest_penalty, _FLAT * self.kernel.noise), runs
        for effort in _RELEASES:
            self.minimise(pending, stage, effort)
            rested, pending = [run for run in pending if run.converged], []
            for run in rested:
                norm, least_curvature = self.kernel.flatness(run.theta, stage)
                if not norm < flat:
                    pending.append(run)
                elif least_curvature > _ALIVE * flat:
                    run.status, run.gradient_norm = Status.CONVERGED, norm
        for run, (theta, damping, iterations) in zip(runs, saved, strict=True):
            if run.status:
                continue
            if self.stopped(run):
                run.status = Status.ITERATION_LIMIT
            else:
                run.theta, run.damping = theta, damping
                del run.trace[iterations:]

    def _descend(self, runs: list[Run], to_beat: float, follow_escapes: bool) -> None:
        """Lower the penalty a rung at a time and watch how far each point is from the centre."""
        penalty, kernel = self.exploring_penalty, self.kernel
        radii = {run: kernel.radii(run.theta) for run in runs}
        horizons = {run: max(HORIZON, 2 * radii[run].max(initial=0)) for run in runs}
        before = dict.fromkeys(runs, np.inf)
        crawls, growths = dict.fromkeys(runs, 0), dict.fromkeys(runs, np.inf)
        curvatures = {run: self._curvatures(run) for run in runs}
        hasty = [run for run in runs if (self.escapes_alike or run.far_out) and not follow_escapes]
        hasty = self._beyond(_FAR_OUT[self.escapes_alike], hasty)
        while runs:
            penalty /= RUNG
            last = self.is_last(penalty)
            smoothing = max(_FADING_SMOOTHING * (penalty / kernel.firmness) ** 0.5, FINAL_SMOOTHING)
            error = _RUNG_ERROR * penalty / (min(run.objective for run in runs) + penalty)
            effort = _ON_A_RUNG._replace(tolerance=min(_ON_A_RUNG.tolerance, error))
            if all(run in hasty and growths[run] > RUNNING for run in runs):
                effort = effort._replace(steps=_HASTY_STEPS)
            self.minimise(runs, Stage(penalty, smoothing), effort)

            settled, going_on = [], []
            for run, floor in zip(runs, self._floors(runs, smoothing, lowered=True), strict=True):
                previous, radii[run] = radii[run], kernel.radii(run.theta)
                growth = ((radii[run] - previous) / (previous + NEAR_CENTRE)).max(initial=0)
                steady, growths[run] = growth > max(growths[run] / _FADING, RUNNING), growth
                growing = growth > _SETTLED_GROWTH
                # An inner product can escape as slowly as sqrt(log(1 / penalty)). It shows in a
                # rate that falls in step with the penalty.
                earlier, curvatures[run] = curvatures[run], self._curvatures(run)
                growing |= (curvatures[run] < earlier / _VANISHING).any() or self.predictor.held
                gain, before[run] = before[run] - run.half_deviance, run.half_deviance
                spent = self.is_spent(run, gain)
                growing |= last and not spent
                far = radii[run].max(initial=0) > horizons[run] and (spent or not follow_escapes)
                # A distance can run off so slowly that no rung comes to rest.
                crawls[run] = (crawls[run] + 1) * (not (run.converged or spent))
                far |= crawls[run] >= _MOST_CRAWLS and not follow_escapes
                far |= run in hasty and steady
                if not run.converged or follow_escapes:
                    floor = -np.inf
                if self.stopped(run):
                    run.status = Status.ITERATION_LIMIT
                elif growing and (last or far):
                    run.status = Status.UNBOUNDED
                elif last:
                    settled.append(run)
                elif max(floor, run.half_deviance - _GAINS_TO_COME * max(gain, 0)) < to_beat:
                    going_on.append(run)
            self._polish(settled, smoothing)
            runs = going_on

    def _polish(self, runs: list[Run], smoothing: float) -> None:
        """Drop the last of the penalty, which changes next to nothing at a finite optimum."""
        before = [self._curvatures(run) for run in runs]
        self._sharpen(runs, 0.0, smoothing)
        self.minimise(runs, Stage(0.0, FINAL_SMOOTHING), _EXACT)
        for run, earlier in zip(runs, before, strict=True):
            vanishing = (self._curvatures(run) < earlier / _VANISHING).any()
            run.status = Status.UNBOUNDED if vanishing else self.ending(run)

    def _sharpen(self, runs: list[Run], penalty: float, smoothing: float) -> None:
        """Shrink the smoothing of the kinks, from `smoothing` to its last value."""
        if not (self.predictor.kinked and runs):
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
                    plain, ahead = self.kernel.evaluate(both, stage).objective
                    run.theta = both[int(ahead < plain)]
            earlier, smoothing = (smoothing, current), sharper
            self.minimise(runs, stage, _SHARPENING)

    def _curvatures(self, run: Run) -> Floats:
        return self.kernel.evaluate(run.theta[None].copy(), Stage(0.0, FINAL_SMOOTHING)).curvatures
