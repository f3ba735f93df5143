"""Find a large table's basin under a penalty, and then lower it."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import Effort, Run, Stage
from egm_core.kernels.swept.kernel import LEAST_SMOOTHING, SweptProblem
from egm_core.model.structure import Points
from egm_core.schema.progress import Status
from egm_core.solver.method import HORIZON, Method
from egm_core.solver.quasi_newton import steps as descent

_THINNING = 8
_FEWEST_HEAVY_ROWS = 500
_LEG = 60  # Steps between two rebalancings.
_SETTLED_GROWTH = 0.03
_COSTLY_STEP = 20_000


class QuasiNewton(Method[SweptProblem]):
    same_basin = 1e-4
    fewest_starts = 1
    steps_for_a_start = 300
    steps_for_a_verdict = 200

    @property
    def exploring_penalty(self) -> float:
        return min(1.0, self.problem.unit) / self.problem.structure.stride**2

    @property
    def _tolerance(self) -> float:
        """Each further digit of a costly fit takes as long as the first, and changes no map."""
        if self.problem.structure.convex:
            return 1e-13
        return 1e-7 if self._costly else 1e-10

    @property
    def _rough_tolerance(self) -> float:
        return 1e-4 if self._costly else 3e-6

    @property
    def _costly(self) -> bool:
        return self.problem.step_work(1) > _COSTLY_STEP

    def _advance(
        self, problem: SweptProblem, runs: list[Run], stage: Stage, effort: Effort
    ) -> None:
        for run in runs:
            descent.minimise(problem, run, stage, effort, self.budget)

    def _converge(
        self, run: Run, stage: Stage, tolerance: float, problem: SweptProblem | None = None
    ) -> None:
        run.converged = False
        while True:
            before = run.iterations
            self.minimise([run], stage, Effort(tolerance, _LEG), problem)
            if run.converged or self.stopped(run) or run.iterations == before:
                return

    def explore(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        problem, budget = self.problem, self.budget
        stage, convex = Stage(max(penalty, self.exploring_penalty), 0.03), problem.structure.convex
        for k, run in enumerate(eased + direct):
            if not (run.resumed or convex or budget.timed_out):
                run.theta = self._from_heavy_rows(run.theta, stage, random)
            if k and budget.timed_out:  # Only the first is needed for a result.
                return
            run.theta = problem.matched(run.theta)
            if not convex:
                self._converge(run, stage, self._rough_tolerance)

    @cached_property
    def _heavy_rows(self) -> tuple[Indices, SweptProblem] | None:
        structure, cells = self.problem.structure, self.problem.cells
        count = max(cells.shape[0] // _THINNING, _FEWEST_HEAVY_ROWS)
        separable = not structure.tied and structure.rows.basis is structure.rows.fixed is None
        if not (separable and self._costly and 2 * count <= cells.shape[0]):
            return None
        rows = np.sort(np.argsort(-cells.totals.sum(axis=1), kind="stable")[:count])
        return rows, self.problem.of_rows(rows)

    def _from_heavy_rows(self, theta: Floats, stage: Stage, random: np.random.Generator) -> Floats:
        """The rows with the most counts place the columns, at a fraction of the cost."""
        if self._heavy_rows is None:
            return self._squeezed(self.problem, theta, stage, random)
        (rows, heavy), layout = self._heavy_rows, self.problem.layout
        points = layout.expand(theta[None])
        theta = heavy.layout.pack(Points(points.rows[..., rows], points.columns))[0]
        run = Run(heavy.matched(self._squeezed(heavy, theta, stage, random)))
        self._converge(run, stage, 1e-5, heavy)
        found = heavy.layout.expand(run.theta[None])
        points.x[...] = np.median(found.x, axis=2, keepdims=True)
        points.rows[..., rows], points.columns[...] = found
        return layout.pack(points)[0, :]

    def _squeezed(
        self, problem: SweptProblem, theta: Floats, stage: Stage, random: np.random.Generator
    ) -> Floats:
        self.squeeze_in([run := Run(theta)], problem, stage.penalty, random)
        return run.theta

    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        for run in runs:
            if self.problem.has_kinks:
                self._converge(run, Stage(penalty, 0.01), 1e-6)
            self._converge(run, Stage(penalty, LEAST_SMOOTHING), self._tolerance)
            run.status = self.ending(run)

    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        for run in runs:
            run.status = self._descend(run, follow_escapes)

    def _descend(self, run: Run, follow_escapes: bool) -> Status:
        """Lower the penalty tenfold at a time, until the map settles or has plainly not."""
        problem, penalty, growths = self.problem, self.exploring_penalty, [np.inf]
        # A run that has had no step still needs its deviance.
        if problem.structure.convex or self.budget.timed_out:
            self._converge(run, Stage(penalty, 0.01 * problem.has_kinks), 1e-7)
        radii = problem.radii(run.theta)
        horizon = max(HORIZON, 2 * radii.max(initial=0))
        while not self.stopped(run):
            settled = growths[-1] < _SETTLED_GROWTH or penalty < 3 * self.lowest_penalty
            penalty, before = 0.0 if settled else penalty / 10, run.half_deviance
            if settled:
                self.to_penalty([run], 0.0)
            else:
                self._converge(run, Stage(penalty, 0.01), self._rough_tolerance)
            previous, radii = radii, problem.radii(run.theta)
            growth = ((radii - previous) / (previous + 0.1 + 0.3 * previous.mean())).max()
            growths.append(np.inf if problem.penalised_effects else growth)
            if settled and not self.stopped(run):
                return Status.CONVERGED if growths[-1] < 3 * _SETTLED_GROWTH else Status.UNBOUNDED
            # Near a finite optimum each step's growth is about a tenth of the last one's.
            steady = growths[-1] >= max(_SETTLED_GROWTH, growths[-2] / 3)
            spent = self.is_spent(run, before - run.half_deviance)
            far = radii.max() > horizon
            if (steady and spent) or (far and (spent or not follow_escapes)):
                return Status.UNBOUNDED
        return self.limit
