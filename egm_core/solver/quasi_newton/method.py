"""Find a large table's basin under a penalty, and then lower it."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import Stage
from egm_core.kernels.swept.kernel import LEAST_SMOOTHING, SINGLE_PRECISION_SMOOTHING, SweptKernel
from egm_core.model.points import Points
from egm_core.schema.progress import Status
from egm_core.solver.method import FAR_OUT, HORIZON, NEAR_CENTRE, RUNG, RUNNING, Method
from egm_core.solver.quasi_newton import first_guess, steps
from egm_core.solver.runs import Effort, Run

_THINNING, _FEWEST_HEAVY_ROWS = (
    8,
    500,
)  # The share and the number of rows that can place the columns.
_LEGS = 60, 7  # Steps between two rebalancings, by whether they are costly.
_EXPLORING_SMOOTHING = 0.03  # Round enough that points slide past each other.

# Each further digit of a costly fit takes as long as the first, and changes no map.
_COSTLY_STEP = 20_000
_FINE, _COSTLY_FINE, _CONVEX_FINE = 1e-10, 1e-7, 1e-13
_SHRUNK_FINE = 1e-5  # No test reads a penalised deviance. This leaves it within about 0.01%.
_ROUGH, _COSTLY_ROUGH = 3e-6, 1e-4
# Of the stages that only lead to another: heavy rows, round kinks, and a convex fit's first rung.
_HEAVY_ROWS, _ROUND_KINKS, _FIRST_RUNG = 1e-5, 1e-6, 1e-7

_SETTLED_GROWTH = 0.03  # Rough stages leave the points this uncertain.
_FADING = 3  # Near a finite optimum a rung's growth is a tenth of the last one's, and not a third.
_TYPICAL_SHARE = 0.3  # Growth is also relative to this share of the points' mean distance.


class QuasiNewton(Method[SweptKernel]):
    same_basin = 1e-4
    fewest_starts = 1
    steps_for_a_start = 300
    steps_for_a_verdict = 200
    basins_are_dear = True

    @property
    def exploring_penalty(self) -> float:
        return min(1.0, self.kernel.unit) / self.predictor.map.stride**2

    @property
    def _costly(self) -> bool:
        return self.kernel.step_work(1) > _COSTLY_STEP

    @property
    def _rough(self) -> float:
        return _COSTLY_ROUGH if self._costly else _ROUGH

    def spectral_map(self, random: np.random.Generator) -> Points:
        return first_guess.spectral_map(self.kernel, random, self.monitor.crew)

    def with_effects(self, theta: Floats, kernel: SweptKernel | None = None) -> Floats:
        return first_guess.with_effects(kernel or self.kernel, theta)

    def matched(self, theta: Floats, kernel: SweptKernel | None = None) -> Floats:
        return first_guess.matched(kernel or self.kernel, theta)

    def _advance(self, kernel: SweptKernel, runs: list[Run], stage: Stage, effort: Effort) -> None:
        for run in runs:
            steps.minimise(kernel, run, stage, effort, self.monitor, self.max_iterations)

    def rewind(self, run: Run, penalty: float) -> None:
        """A sweep is too dear to compare points across smoothings, so the sharpest counts."""
        if run.best:
            run.objective, run.half_deviance, run.theta = run.best[min(run.best)]
            return
        stage = Stage(penalty, LEAST_SMOOTHING)
        at = self.kernel.evaluate(run.theta if run.resumed else self.matched(run.theta), stage)
        run.reach(at.theta, at.half_deviance, at.objective, stage)

    def _converge(
        self, run: Run, stage: Stage, tolerance: float, kernel: SweptKernel | None = None
    ) -> None:
        balanced = kernel is None and self.kernel.gains_from_balance(stage)
        run.converged, leg = False, _LEGS[self._costly and balanced and tolerance >= _SHRUNK_FINE]
        while True:
            before = run.iterations
            self.minimise([run], stage, Effort(tolerance, leg), kernel)
            if run.converged or self.stopped(run) or run.iterations == before:
                return

    def explore(
        self,
        eased: list[Run],
        direct: list[Run],
        penalty: float,
        random: np.random.Generator,
        *,
        wary: bool,
    ) -> None:
        stage = Stage(max(penalty, self.exploring_penalty), _EXPLORING_SMOOTHING)
        for run in eased + direct:
            if not (run.resumed or self.predictor.convex):
                self._from_heavy_rows(run, stage, random)
            run.theta = self.matched(run.theta)
            if not self.predictor.convex:
                self._converge(run, stage, self._rough)

    @cached_property
    def _heavy_rows(self) -> tuple[Indices, SweptKernel] | None:
        cells = self.kernel.cells
        count = max(cells.shape[0] // _THINNING, _FEWEST_HEAVY_ROWS)
        if not (self._costly and 2 * count <= cells.shape[0]):
            return None
        rows = np.sort(np.argsort(-cells.totals.sum(axis=1), kind="stable")[:count])
        problem = self.kernel.problem.of_rows(rows)
        return (rows, SweptKernel(problem, self.monitor)) if problem else None

    def _from_heavy_rows(self, run: Run, stage: Stage, random: np.random.Generator) -> None:
        """The rows with the most counts place the columns, at a fraction of the cost."""
        if self._heavy_rows is None:
            self.squeeze_in([run], self.kernel, stage.penalty, random)
            return
        (rows, heavy), points = self._heavy_rows, self.layout.expand(run.theta[None])
        part = Run(heavy.layout.pack(Points(points.rows[..., rows], points.columns))[0])
        try:
            self.squeeze_in([part], heavy, stage.penalty, random)
            part.theta = self.matched(part.theta, heavy)
            self._converge(part, stage, _HEAVY_ROWS, heavy)
        finally:  # If time runs out, what was gained is kept.
            found = heavy.layout.view(part.theta[None])
            points.rows[:, 1:] = np.median(found.rows[:, 1:], axis=2, keepdims=True)
            points.rows[..., rows], points.columns[...] = found
            run.theta = self.layout.pack(points)[0]

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        fine = _CONVEX_FINE if self.predictor.convex else _COSTLY_FINE if self._costly else _FINE
        if fine == _COSTLY_FINE and penalty and self.escapes_alike:
            fine = _SHRUNK_FINE
        for run in runs:
            if self.predictor.kinked:
                self._converge(run, Stage(penalty, SINGLE_PRECISION_SMOOTHING), _ROUND_KINKS)
            self._converge(run, Stage(penalty, LEAST_SMOOTHING), fine)
            run.status = self.ending(run)

    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        for run in runs:
            run.status = self._descend(run, follow_escapes)

    def _descend(self, run: Run, follow_escapes: bool) -> Status:
        """Lower the penalty a rung at a time, until the map settles or has plainly not."""
        penalty, growths = self.exploring_penalty, [np.inf]
        if self.predictor.convex:
            self._converge(run, Stage(penalty), _FIRST_RUNG)
        radii = self.kernel.radii(run.theta)
        horizon = max(HORIZON, 2 * radii.max(initial=0))
        limit = FAR_OUT * self.predictor.map.stride
        while not self.stopped(run):
            settled = growths[-1] < _SETTLED_GROWTH or self.is_last(penalty)
            penalty, before = 0.0 if settled else penalty / RUNG, run.half_deviance
            hasty = self.escapes_alike and radii.max(initial=0) > limit and not follow_escapes
            if settled:
                self.to_penalty([run], 0.0)
            else:
                tolerance = _COSTLY_ROUGH if hasty else self._rough
                self._converge(run, Stage(penalty, SINGLE_PRECISION_SMOOTHING), tolerance)
            previous, radii = radii, self.kernel.radii(run.theta)
            growth = (radii - previous) / (
                previous + NEAR_CENTRE + _TYPICAL_SHARE * previous.mean()
            )
            growths.append(np.inf if self.predictor.held else growth.max())
            if settled and not self.stopped(run):
                finite = growths[-1] < _FADING * _SETTLED_GROWTH
                return Status.CONVERGED if finite else Status.UNBOUNDED
            steady = growths[-1] >= max(_SETTLED_GROWTH, growths[-2] / _FADING)
            running = hasty and growths[-1] > RUNNING and (steady or self._costly)
            spent = self.is_spent(run, before - run.half_deviance)
            far = radii.max() > horizon and (spent or not follow_escapes)
            if running or far or (steady and spent):
                return Status.UNBOUNDED
        return Status.ITERATION_LIMIT
