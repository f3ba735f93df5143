"""Take small tables' starts from the eased problem that found their basin to the real one."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, pieces
from egm_core.kernels.base import FINAL_SMOOTHING, Stage
from egm_core.kernels.dense import folded
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.points import Points
from egm_core.schema import limits
from egm_core.schema.progress import Status
from egm_core.solver import verdict
from egm_core.solver.method import ROUND, Method
from egm_core.solver.newton import batched_lbfgs, cycles, first_guess, relocation, steps
from egm_core.solver.runs import Effort, Run
from egm_core.solver.verdict import RUNG, Descent, Rigour, Rung

# Penalties, in the kernel's firmness.
_EXPLORING_PENALTY = 1e-3  # It holds an escape, and hardly moves an ordinary optimum.
_EASED_PENALTY = 0.01  # An extra axis needs a firmer hold.

# The smoothing of a distance's kinks.
_ROUND_SMOOTHING = 0.06  # So round that points slide past each other.
_EXPLORING_SMOOTHING = 0.01  # Sharp enough to tell the basins apart.
_SMOOTHINGS = (1e-3, 1e-4, 1e-5, FINAL_SMOOTHING)  # Newton can follow a tenfold sharpening.
_FADING_SMOOTHING = 0.03  # Times the root of the penalty. Smoothing itself pushes points apart.

# Finding a basin.
_SAME_BASIN = 3e-6  # Of the objective. Distinct basins are seldom closer.
_WHILE_ROUND = Effort(1e-4, 40, by_lbfgs=True)
_TOWARDS_A_BASIN = Effort(1e-4, 16, by_lbfgs=True)
_DEAR_START = 100  # Without kinks, L-BFGS first pays only where a start's step is this much work.
_FIRST_LEG = Effort(_SAME_BASIN, 14)  # Most finite optima are reached within it.
_SECOND_LEG = Effort(_SAME_BASIN, 66, straight_steps=0)
_NEAR_ITS_OPTIMUM = Effort(2e-3, 80)  # A lone start is compared with no other.
_ROUND_WORK = 400  # What a full round's starts add to Newton's step: twice its calls.
_RUGGED_ROUND_WORK = 2000  # There most steps are L-BFGS's, to which a start adds far less.
_MOST_ROUNDS_AT_ONCE = 4  # More would leave too few generations of varied starts.
_LBFGS_BATCHES = 4  # With no Hessian, so many of Newton's batches fit in the cache.

# Finishing a run.
_ON_A_RUNG = Effort(1e-7, 60, straight_steps=1)
_ROUGH_RUNG_STEPS = 20  # Enough to see whether a map is still running.
_RUNG_ERROR = 1e-4  # A rung is solved once its error is this small beside what the penalty moves.
_SHARPENING = Effort(1e-10, 40, straight_steps=40)
_RELEASES = Effort(1e-8, 8), Effort(1e-13, 3)  # Near an optimum, Newton needs no more steps.
_EXACT = Effort(1e-11, limits.MAX_ITERATIONS)

# What a run may yet gain.
_GAINS_TO_COME = 5  # At most so many times its latest rung's gain.
_TO_GAIN = 2.5  # A distant optimum gains up to twice what the penalty costs, and a kink less.
_ROUNDER = 1.1  # The smoothing's cost is found by raising it by this factor.
_SHORT_AT_REST = 2e-3  # The share by which a run that has converged may be short of its optimum,
_SHORT_IF_MOVING = 0.01  # and one that has not.


class Newton(Method[DenseKernel]):
    """Damped Newton, on a batch of starts at a time."""

    same_basin = _SAME_BASIN
    fewest_starts = 3
    steps_for_a_start = 40
    steps_for_a_verdict = 150
    basins_are_dear = False

    @property
    def exploring_penalty(self) -> float:
        return _EXPLORING_PENALTY * self.kernel.firmness / self.predictor.map.stride**2

    @property
    def rigour(self) -> Rigour:
        return Rigour.EXHAUSTIVE

    @cached_property
    def one_start_will_do(self) -> bool:
        return self.kernel.problem.is_plain_poisson_map and self._spectrum.has_a_clear_lead

    @cached_property
    def _spectrum(self) -> first_guess.Spectrum:
        return first_guess.Spectrum(self.kernel)

    def spectral_map(self, random: np.random.Generator) -> Points:
        return self._spectrum.map()

    def with_effects(self, theta: Floats, kernel: DenseKernel | None = None) -> Floats:
        return first_guess.with_effects(kernel or self.kernel, theta)

    def relocated(self, theta: Floats, random: np.random.Generator) -> Floats | None:
        if not relocation.movable_sides(self.kernel):
            return None
        return relocation.relocated(self.kernel, theta, random, closely=self.is_rugged)

    @cached_property
    def _stepping(self) -> DenseKernel:
        return folded.for_steps(self.kernel)

    @property
    def step_work(self) -> float:
        return self._stepping.step_work(1)

    @property
    def full_round(self) -> int:
        """So many that a step's arithmetic outweighs its calls."""
        work = _RUGGED_ROUND_WORK if self.is_rugged else _ROUND_WORK
        n_rounds = int(work / self.kernel.start_work) // ROUND
        return ROUND * min(max(n_rounds, 1), _MOST_ROUNDS_AT_ONCE)

    def _advance(self, kernel: DenseKernel, runs: list[Run], stage: Stage, effort: Effort) -> None:
        kernel = self._stepping if kernel is self.kernel else folded.for_steps(kernel)
        if effort.by_lbfgs and batched_lbfgs.is_worthwhile(kernel, len(runs)):
            for part in pieces(0, len(runs), _LBFGS_BATCHES * kernel.batch_size):
                batched_lbfgs.minimise(kernel, runs[part], stage, effort, self.monitor)
            return
        for part in pieces(0, len(runs), kernel.batch_size):
            steps.minimise(kernel, runs[part], stage, effort, self.monitor, self.max_iterations)

    def rewind(self, run: Run, penalty: float) -> None:
        thetas = np.array([run.theta, *(mark.theta for mark in run.best.values())])
        at = self.kernel.evaluate(thetas, stage := Stage(penalty, FINAL_SMOOTHING))
        k = np.nan_to_num(at.objective, nan=np.inf).argmin()
        run.reach(at.theta[k], float(at.half_deviance[k]), float(at.objective[k]), stage)

    def approach(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        kernel = self.kernel
        kinked = self.predictor.kinked
        runs = eased + direct
        stage = self._exploring_stage(penalty)
        self.squeeze_in(eased, kernel, max(_EASED_PENALTY * kernel.firmness, stage.penalty), random)
        if kinked:
            self.minimise(runs, stage._replace(smoothing=_ROUND_SMOOTHING), _WHILE_ROUND)
        if not self.layout.ridge.any():
            return
        fresh = [run for run in direct if not run.resumed]
        # On the sparse tables that need a penalty, cycles may take a lone start to a worse basin.
        is_safe = len(runs) > 1 or not penalty or self.one_start_will_do
        cycles_first = kernel.problem.is_plain_poisson_map and is_safe
        followers = cycles.advance(kernel, fresh, stage.penalty) if cycles_first else []
        leaders = [run for run in runs if run not in followers]
        if len(leaders) == 1 and not kinked:
            is_far = not (cycles_first or leaders[0].resumed)
            self.minimise(leaders, stage, _NEAR_ITS_OPTIMUM._replace(scoring=is_far))
        else:
            is_dear = kernel.start_work > _DEAR_START
            if is_dear and not (cycles_first or kinked or self.predictor.convex):
                self.minimise([run for run in runs if not run.resumed], stage, _TOWARDS_A_BASIN)
            self.minimise(leaders, stage, _FIRST_LEG)
        for run in followers:
            run.follow(fresh[0])

    def settle(self, runs: list[Run], penalty: float) -> None:
        if self.layout.ridge.any():
            self.minimise(runs, self._exploring_stage(penalty), _SECOND_LEG)

    def _exploring_stage(self, penalty: float) -> Stage:
        return Stage(max(penalty, self.exploring_penalty), _EXPLORING_SMOOTHING)

    def floors(self, runs: list[Run], penalty: float) -> list[float]:
        return self._floors(runs, _EXPLORING_SMOOTHING, lowered=penalty < self.exploring_penalty)

    def _floors(self, runs: list[Run], smoothing: float, *, lowered: bool) -> list[float]:
        """From what the penalty and the smoothing now cost them."""
        if not runs:
            return []
        halves = np.array([run.half_deviance for run in runs])
        objectives = np.array([run.objective for run in runs])
        floors = halves - _TO_GAIN * (objectives - halves) if lowered else objectives
        if self.predictor.kinked:
            thetas = np.array([run.theta for run in runs])
            rounder = self.kernel.evaluate(thetas, Stage(0, smoothing * _ROUNDER)).half_deviance
            floors = floors - _TO_GAIN * np.abs(rounder - halves) / (_ROUNDER - 1)
        short = np.where([run.converged for run in runs], _SHORT_AT_REST, _SHORT_IF_MOVING)
        return list(floors - short * objectives)

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        rung = self.exploring_penalty / RUNG
        lowest = max(penalty, verdict.lowest_penalty(self.kernel))
        while rung > lowest and self.predictor.map.present:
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
            self._descend(doubtful, min([to_beat, *finite]), follow_escapes=follow_escapes)

    def _release(self, runs: list[Run]) -> None:
        """The shortcut for an ordinary optimum: drop the whole penalty at once.

        Newton then cuts the gradient a millionfold within a few steps. A run that does not come to
        such an optimum is put back, to go down the rungs.
        """
        saved = [(run.theta, run.damping, run.half_deviance, run.iterations) for run in runs]
        self._sharpen(runs, self.exploring_penalty, _EXPLORING_SMOOTHING)
        stage = Stage(0.0, FINAL_SMOOTHING)
        pending = runs
        for effort in _RELEASES:
            self.minimise(pending, stage, effort)
            rested = [run for run in pending if run.converged]
            pending = []
            for run in rested:
                norm, least_curvature = self.kernel.flatness(run.theta, stage)
                if verdict.is_ordinary_optimum(self.kernel, norm, least_curvature):
                    run.status = Status.CONVERGED
                    run.gradient_norm = norm
                elif not norm < verdict.flat_gradient(self.kernel):
                    pending.append(run)
        for run, (theta, damping, half_deviance, iterations) in zip(runs, saved, strict=True):
            if run.status:
                continue
            if self.stopped(run):
                run.status = Status.ITERATION_LIMIT
            else:
                run.theta = theta
                run.damping = damping
                run.half_deviance = half_deviance
                del run.trace[iterations:]

    def _rung(self, run: Run, penalty: float) -> Rung:
        at = self.kernel.evaluate(run.theta[None].copy(), Stage(0.0, FINAL_SMOOTHING))
        return super()._rung(run, penalty)._replace(curvatures=at.curvatures)

    def _solve_rung(self, runs: list[Run], penalty: float, *, roughly: bool) -> None:
        error = _RUNG_ERROR * penalty / (min(run.objective for run in runs) + penalty)
        effort = _ON_A_RUNG._replace(tolerance=min(_ON_A_RUNG.tolerance, error))
        if roughly:
            effort = effort._replace(steps=_ROUGH_RUNG_STEPS)
        self.minimise(runs, Stage(penalty, self._smoothing_at(penalty)), effort)

    def _drop_penalty(self, runs: list[Run], penalty: float) -> None:
        self._sharpen(runs, 0.0, self._smoothing_at(penalty))
        self.minimise(runs, Stage(0.0, FINAL_SMOOTHING), _EXACT)

    def _floors_below(
        self, descents: dict[Run, Descent], penalty: float, *, follow_escapes: bool
    ) -> list[float]:
        """By the latest gain, and by what a finite optimum could gain if only those are wanted."""
        if_finite = self._floors(list(descents), self._smoothing_at(penalty), lowered=True)
        floors = []
        for (run, descent), finite_floor in zip(descents.items(), if_finite, strict=True):
            floor = -np.inf
            if descent.rungs > 1:  # The first rung's gain is mixed up with a change of smoothing.
                floor = run.half_deviance - _GAINS_TO_COME * max(descent.gain, 0)
            if run.converged and not follow_escapes:
                floor = max(floor, finite_floor)
            floors.append(floor)
        return floors

    def _smoothing_at(self, penalty: float) -> float:
        fading: float = _FADING_SMOOTHING * (penalty / self.kernel.firmness) ** 0.5
        return max(fading, FINAL_SMOOTHING)

    def _sharpen(self, runs: list[Run], penalty: float, smoothing: float) -> None:
        """Shrink the smoothing of the kinks, from `smoothing` to its last value."""
        if not (self.predictor.kinked and runs):
            return
        earlier: tuple[float, list[Floats]] | None = None
        for sharper in (value for value in _SMOOTHINGS if value < smoothing):
            stage = Stage(penalty, sharper)
            current = [run.theta for run in runs]
            if earlier:
                # Two points at a kink are a multiple of the smoothing apart. Newton overshoots
                # from outside the narrower bowl, while a straight line lands inside it.
                share = (smoothing - sharper) / (earlier[0] - smoothing)
                for run, old in zip(runs, earlier[1], strict=True):
                    both = np.array([run.theta, run.theta + share * (run.theta - old)])
                    plain, ahead = self.kernel.evaluate(both, stage).objective
                    run.theta = both[int(ahead < plain)]
            earlier = smoothing, current
            smoothing = sharper
            self.minimise(runs, stage, _SHARPENING)
