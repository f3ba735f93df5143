"""The mode of the posterior, where each row's points are a random walk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.kernels.base import Stage
from egm_core.kernels.observed import misfit
from egm_core.kernels.swept.kernel import Evaluation
from egm_core.model.points import COLUMNS, Points
from egm_core.model.problem import Problem
from egm_core.model.walk import Scales
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema.progress import StartOutcome, Status
from egm_core.solver.estimators.base import Earlier, Estimate, Estimator
from egm_core.solver.moving.frame import frame_weights, has_free_scale
from egm_core.solver.moving.kernel import Strengths, WalkKernel
from egm_core.solver.moving.scales import best_scales, first_scales
from egm_core.solver.quasi_newton.first_guess import spectral_map
from egm_core.solver.quasi_newton.steps import minimise
from egm_core.solver.reduced.scored_start import scored_start
from egm_core.solver.runs import Effort, Run

_ROUGH = Effort(1e-4, 60)  # Enough to choose a start, and the scales.
_FINE = Effort(1e-10, 100_000)
_SMOOTHING = 0.01  # Of a distance's kink.
_SETTLED = 0.05  # Strengths that change by a smaller share are kept.
_MOST_ROUNDS = 8  # Of fitting and choosing the strengths afresh. Two to four are usual.
_NEW_AXIS = 0.1  # The noise on an axis that an earlier fit lacked. An empty one is a saddle.
_FEWEST_DF = 10  # With fewer, Pearson's statistic says little of the noise.


@dataclass(frozen=True)
class Moving(Estimator):
    """Its `penalty` is the columns' ridge."""

    strengths: Strengths = field(default_factory=lambda: Strengths(Scales(0.0, 1.0)))

    name = "penalized"

    @property
    def words(self) -> str:
        drift, spread = self.strengths.scales
        ridge = f", and a ridge penalty of {self.penalty:.3g} on the columns" * bool(self.penalty)
        return (
            f"penalised likelihood, with a random walk of drift {drift:.3g} ({self.chosen}) from a "
            f"spread of {spread:.3g}{ridge}"
        )

    def solved(self, problem: Problem) -> Problem:
        return problem.solved()

    @property
    def stage(self) -> Stage:
        return Stage(self.penalty, _SMOOTHING)

    def estimate(
        self, problem: Problem, monitor: Monitor, earlier: Sequence[Earlier] = ()
    ) -> Estimate:
        assert problem.walk
        scales = first_scales(problem.walk)
        for start in earlier:
            if start.scales and problem.walk.timeline.drift is None:
                scales = start.scales
            elif start.scales:
                scales = scales._replace(spread=start.scales.spread)
        strengths = Strengths(scales, self.strengths.dispersion)
        kernel = WalkKernel(self.solved(problem), monitor, strengths)
        runs: list[Run] = []
        used = None
        with np.errstate(all="ignore"):
            try:
                with monitor.limited(kernel.step_work(1)):
                    used = self._search(kernel, earlier, runs, monitor)
                status = Status.CONVERGED if runs[0].converged else Status.ITERATION_LIMIT
            except OutOfTimeError:
                runs.sort(key=lambda run: run.objective)
                status = Status.TIME_LIMIT
        runs[0].status = status
        kernel.hold = None
        starts = [
            StartOutcome(
                deviance=max(2 * run.half_deviance, 0),
                iterations=run.iterations,
                status=run.status or "abandoned",
            )
            for run in runs
            if np.isfinite(run.half_deviance)
        ]
        chosen = "by an approximate marginal likelihood"
        estimator = replace(
            self,
            strengths=kernel.strengths,
            chosen=chosen if problem.walk.timeline.drift is None else self.chosen,
        )
        runs[0].gradient_norm = runs[0].gradient_norm or 0.0
        return Estimate(estimator, kernel, runs[0], status, starts, effective_parameters=used)

    def _search(
        self, kernel: WalkKernel, earlier: Sequence[Earlier], runs: list[Run], monitor: Monitor
    ) -> float:
        """It leaves the best run first, and gives the parameters that it used in effect."""
        for theta in self._starts(kernel, earlier, monitor):
            runs.append(Run(theta, self.penalty))
            monitor.starts_planned = len(runs)
            self._advance(kernel, runs[-1], _ROUGH, monitor)
            monitor.starts_done += 1
            if kernel.hold:  # Objectives compare only in one frame.
                kernel.hold = None
                standard = _standardised(kernel, runs[-1].theta)
                runs[-1].objective = kernel.evaluate(standard, self.stage).objective
        runs.sort(key=lambda run: run.objective)
        run = runs[0]
        if has_free_scale(kernel.problem):  # Under its own hold again.
            self._advance(kernel, run, _ROUGH, monitor)
        for _ in range(_MOST_ROUNDS):
            before = kernel.strengths
            used = self._choose_strengths(kernel, self._evaluate(kernel, run))
            now = kernel.strengths
            if np.allclose(
                [*now.scales, now.dispersion], [*before.scales, before.dispersion], _SETTLED
            ):
                break
            self._advance(kernel, run, _ROUGH, monitor)
        self._advance(kernel, run, _FINE, monitor)
        at = kernel.evaluate(run.theta, self.stage, curvature=True)  # The errors need it next.
        run.gradient_norm = float(np.abs(at.gradient).max())
        return used

    def _evaluate(self, kernel: WalkKernel, run: Run) -> Evaluation:
        """In the frame in which the map will be reported.

        A hold on the rows keeps them in it. It stands for the columns' noise, so it is data.
        """
        if kernel.hold and not kernel.hold.is_on_rows:
            kernel.hold = None
            run.theta = _standardised(kernel, run.theta)
        return kernel.evaluate(run.theta, self.stage, curvature=True)

    def _advance(self, kernel: WalkKernel, run: Run, effort: Effort, monitor: Monitor) -> None:
        if has_free_scale(kernel.problem):
            run.theta = _standardised(kernel, run.theta)
            kernel.hold_scale(run.theta, self.stage)
        steps = self.options.max_iterations
        precondition = kernel.preconditioner
        is_whole = kernel.predictor.convex
        minimise(kernel, run, self.stage, effort, monitor, steps, precondition, is_whole=is_whole)

    def _choose_strengths(self, kernel: WalkKernel, at: Evaluation) -> float:
        """Have the kernel use better ones. Gives the parameters that the fit used in effect."""
        evidence = kernel.evidence(at)
        others = kernel.layout.size - kernel.positions.size - len(kernel.layout.fixed)
        used = float(np.vdot(evidence.precisions, kernel.variances(evidence))) + others
        if kernel.predictor.effects.profiled:
            used += np.count_nonzero(kernel.cells.sizes)
        scales = best_scales(kernel.walk, evidence, kernel.strengths.scales)
        dispersion = self.strengths.dispersion * self._clumping(kernel, at.theta, used)
        kernel.use(kernel.strengths._replace(scales=scales, dispersion=dispersion))
        return used

    def _clumping(self, kernel: WalkKernel, theta: Floats, used: float) -> float:
        """Counts that vary more than they should must not pass for points that move."""
        problem = kernel.problem
        cells = problem.cells
        df = cells.n_observed - used
        if not (problem.predictor.map.present and problem.can_clump) or df < _FEWEST_DF:
            return 1.0
        if self.options.overdispersion is False or problem.likelihood.dispersion:
            return 1.0
        sums = misfit(cells, problem.likelihood, kernel.parameters(theta), kernel.crew)
        least = (
            1.0 if problem.likelihood.splits(cells.counts) else np.finfo(float).eps * kernel.unit
        )
        return max(sums.pearson / df, least)

    def _starts(
        self, kernel: WalkKernel, earlier: Sequence[Earlier], monitor: Monitor
    ) -> Iterator[Floats]:
        """The earlier fits. Unless one of them had time too, also one from the table itself."""
        random = np.random.default_rng(self.options.seed)
        predictor = kernel.predictor
        for start in earlier:
            points = start.points.copy()
            for side in predictor.coordinates(points):
                lacking = np.isnan(side).all(axis=-1)
                side[lacking] = random.normal(0, _NEW_AXIS, side[lacking].shape)
            yield kernel.layout.pack(Points(*map(np.nan_to_num, points)))[0]
        if earlier and (predictor.convex or any(start.scales for start in earlier)):
            return
        points = predictor.blank()
        if predictor.map.restrictions[COLUMNS].scores:
            predictor.coordinates(points).columns[...] = scored_start(kernel.problem)
        elif not predictor.convex:
            points = spectral_map(kernel, random, monitor.crew._replace(check_in=lambda: None))
        yield kernel.layout.pack(points)[0]


def _standardised(kernel: WalkKernel, theta: Floats) -> Floats:
    """The same fitted values, from rows whose axes have unit variance."""
    weights = Points(frame_weights(kernel.problem), np.ones(kernel.cells.shape[1]))
    points = kernel.predictor.normalised(kernel.layout.view(theta[None]), weights)
    x, y = kernel.predictor.coordinates(points.at(0))
    centred = x - (x @ weights.rows)[:, None]
    spreads = np.sqrt(centred**2 @ weights.rows)[:, None]
    scales = np.where(spreads > 0, spreads, 1)
    x[...] = ratio(x, scales)
    y *= scales
    return kernel.layout.pack(points)[0, :]
