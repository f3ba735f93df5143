"""Find a large table's basin under a penalty, and then lower it."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import Stage
from egm_core.kernels.swept.kernel import LEAST_SMOOTHING, SINGLE_PRECISION_SMOOTHING, SweptKernel
from egm_core.model.points import Points
from egm_core.solver.method import Method
from egm_core.solver.quasi_newton import first_guess, steps
from egm_core.solver.runs import Effort, Run
from egm_core.solver.verdict import Rigour

_THINNING = 8  # One row in so many can place the columns, if they are the heaviest,
_FEWEST_HEAVY_ROWS = 500  # and if there are so many of them.
_LEG = 60  # Steps between two rebalancings, each of which empties L-BFGS's memory.
_COSTLY_LEG = 7  # A rough and costly fit gains more from the balance than from the memory.
_EXPLORING_SMOOTHING = 0.03  # Round enough that points slide past each other.
# A step of more work is costly. Each further digit then takes as long as the first.
_COSTLY_STEP = 20_000

# Tolerances, as shares of the objective.
_FINE = 1e-10  # It gives the digits that Newton would.
_CONVEX_FINE = 1e-13  # With no map, further digits take few steps.
_COSTLY_FINE = 1e-7  # More would change no map.
_SHRUNK_FINE = 1e-5  # No test reads a penalised deviance. This leaves it within about 0.01%.
_ROUGH = 3e-6  # Enough to compare basins, and to see a rung's growth.
_COSTLY_ROUGH = 1e-4  # Enough to see a map that is running.
_HEAVY_ROWS = 1e-5  # Their fit is only a start.
_ROUND_KINKS = 1e-6  # It only leads to the sharp ones.
_FIRST_RUNG = 1e-7  # Of a convex fit, which has had no search for a basin.


class QuasiNewton(Method[SweptKernel]):
    """Preconditioned L-BFGS, on one start at a time."""

    same_basin = 1e-4
    fewest_starts = 1
    steps_for_a_start = 300
    steps_for_a_verdict = 200
    basins_are_dear = True

    @property
    def exploring_penalty(self) -> float:
        return min(1.0, self.kernel.unit) / self.predictor.map.stride**2

    @property
    def rigour(self) -> Rigour:
        return Rigour.HASTY if self._costly else Rigour.ROUGH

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
        leg = _COSTLY_LEG if self._costly and balanced and tolerance >= _SHRUNK_FINE else _LEG
        run.converged = False
        while True:
            before = run.iterations
            self.minimise([run], stage, Effort(tolerance, leg), kernel)
            if run.converged or self.stopped(run) or run.iterations == before:
                return

    def approach(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        stage = Stage(max(penalty, self.exploring_penalty), _EXPLORING_SMOOTHING)
        for run in eased + direct:
            if not (run.resumed or self.predictor.convex):
                self._from_heavy_rows(run, stage, random)
            run.theta = self.matched(run.theta)
            if not self.predictor.convex:
                self._converge(run, stage, self._rough)

    def settle(self, runs: list[Run], penalty: float) -> None:
        """The approach has gone all the way."""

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
        rows, heavy = self._heavy_rows
        points = self.layout.expand(run.theta[None])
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
            if self.predictor.convex:
                self._converge(run, Stage(self.exploring_penalty), _FIRST_RUNG)
            self._descend([run], to_beat, follow_escapes=follow_escapes)

    def _solve_rung(self, runs: list[Run], penalty: float, *, roughly: bool) -> None:
        tolerance = _COSTLY_ROUGH if roughly else self._rough
        for run in runs:
            self._converge(run, Stage(penalty, SINGLE_PRECISION_SMOOTHING), tolerance)

    def _drop_penalty(self, runs: list[Run], penalty: float) -> None:
        self.to_penalty(runs, 0.0)
