"""Estimators that maximise a likelihood of the columns alone, and then place the rows."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.kernels.choice import kernel_for
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor, OutOfTimeError
from egm_core.schema.progress import StartOutcome, Status
from egm_core.solver.estimators.base import (
    Criteria,
    Earlier,
    Estimate,
    Estimator,
    RunningOff,
    Totals,
)
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.runs import Run
from egm_core.solver.verdict import RUNG, Descent, Rigour, Rung

ROUGH = 1e-7  # The tolerance to which starts are compared.
WEAK_RIDGE = 1.0  # A standard normal prior.
# With no penalty, basins are found under this. It hardly moves a finite maximum.
_FIRST_RUNG = 0.01
_RUNG_STEPS = 100  # Most finite maxima need fewer, and an escape would take all that it was given.


@dataclass
class Progress:
    """Where the search stands. If time runs out, that is the answer."""

    likelihood: Reduced
    runs: list[Run] = field(default_factory=list)
    best: Run | None = None


class Checkpoint:
    """The best run as it stands, with the likelihood that it stands on, to go back to."""

    def __init__(self, progress: Progress, run: Run) -> None:
        self._progress = progress
        self._likelihood = progress.likelihood
        self._run = run
        self._iterations = run.iterations
        self.phi = run.theta

    def restore(self) -> None:
        self._progress.likelihood = self._likelihood
        self._run.theta = self.phi
        del self._run.trace[self._iterations :]


@dataclass(frozen=True)
class OfColumns(Estimator):
    """Its runs hold phi, and minus the log-likelihood in the place of half the deviance."""

    by_row = True

    def solved(self, problem: Problem) -> Problem:
        return problem.solved()

    @abstractmethod
    def begin(
        self, kernel: Kernel, earlier: Sequence[Earlier], monitor: Monitor
    ) -> tuple[Reduced, Iterator[Floats]]:
        """Its likelihood, and the starts."""

    def explore(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        """Roughly to the optimum under a ridge of this strength."""
        progress.likelihood.minimise(run, strength, ROUGH, monitor, self.options.max_iterations)

    def refine(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        """Make the likelihood exact enough near the run, if it is an approximation."""

    def _solve(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        self.refine(progress, run, strength, monitor)
        progress.likelihood.minimise(run, strength, 0, monitor, self.options.max_iterations)

    def with_own_ridge(self, problem: Problem) -> "OfColumns":
        """Under the ridge that it takes unasked, as where there is no maximum."""
        return replace(self, penalty=WEAK_RIDGE, chosen="which keeps it finite")

    def solve_penalised(self, progress: Progress, run: Run, monitor: Monitor) -> "OfColumns":
        """Gives the estimator with the penalty that it ended with."""
        self._solve(progress, run, self.ridge, monitor)
        return self

    def parameters(self, likelihood: Reduced) -> int:
        """Its free ones, less a level for each block that no fixed effect pins."""
        margin = likelihood.problem.predictor.effects.margins[COLUMNS]
        blocks = likelihood.problem.cells.columns.blocks
        pinned = blocks[:0] if margin.fixed is None else blocks[~np.isnan(margin.fixed)]
        return int(likelihood.free.sum()) - len(np.setdiff1d(blocks, pinned)) * margin.on

    def estimate(
        self, problem: Problem, monitor: Monitor, earlier: Sequence[Earlier] = ()
    ) -> Estimate:
        kernel = kernel_for(self.solved(problem), monitor)
        with np.errstate(all="ignore"):
            likelihood, starts = self.begin(kernel, earlier, monitor)
            progress = Progress(likelihood)
            try:
                with monitor.limited():
                    estimator, escape = self._search(kernel, progress, starts, monitor)
            except OutOfTimeError:
                progress.best = progress.best or min(progress.runs, key=lambda run: run.objective)
                progress.best.status = Status.TIME_LIMIT
                return self._found(kernel, progress, None)
            return estimator._found(kernel, progress, escape)

    def _search(
        self, kernel: Kernel, progress: Progress, starts: Iterator[Floats], monitor: Monitor
    ) -> tuple["OfColumns", RunningOff | None]:
        """Gives the estimator that it settled on, and the escape if there is no maximum."""
        for phi in starts:
            progress.runs.append(run := Run(phi, 0.0))
            monitor.starts_planned = monitor.starts_done + 1
            self.explore(progress, run, self.ridge or _FIRST_RUNG, monitor)
            monitor.starts_done += 1
        progress.best = run = min(progress.runs, key=lambda run: run.objective)
        if self.penalty:
            estimator = self.solve_penalised(progress, run, monitor)
            run.status = _ending(run)
            return estimator, None

        self.refine(progress, run, _FIRST_RUNG, monitor)
        first = Checkpoint(progress, run)
        if not Ladder(self, kernel, progress, monitor).escapes(first):
            run.status = _ending(run)
            return self, None
        rises = progress.likelihood.radii(run.theta) - progress.likelihood.radii(first.phi)
        fastest = np.flatnonzero(rises >= rises.max() / 2)
        escape = RunningOff("it keeps rising as parameters run off", np.arange(0), fastest)
        if self.options.penalty != "auto":
            run.status = Status.UNBOUNDED
            return self, escape
        first.restore()
        estimator = self.with_own_ridge(kernel.problem).solve_penalised(progress, run, monitor)
        run.status = _ending(run)
        return estimator, escape

    def _found(self, kernel: Kernel, progress: Progress, escape: RunningOff | None) -> Estimate:
        likelihood = progress.likelihood
        run = progress.best
        assert run
        assert run.status
        starts = [
            StartOutcome(
                deviance=max(2 * start.half_deviance, 0),
                iterations=start.iterations,
                status=start.status or "abandoned",
            )
            for start in progress.runs
            if math.isfinite(start.half_deviance)
        ]
        joint = replace(
            run, theta=likelihood.theta(run.theta), gradient_norm=run.gradient_norm or 0.0
        )
        loss = (
            run.half_deviance if math.isfinite(run.half_deviance) else likelihood.value(run.theta)
        )
        return Estimate(
            self,
            kernel,
            joint,
            run.status,
            starts,
            escape,
            law=likelihood.law(run.theta),
            log_likelihood=-loss,
            parameters=self.parameters(likelihood),
        )

    def criteria(self, totals: Totals) -> Criteria:
        """The deviance of the reported points is not what it minimised, and is no test."""
        aic, bic = (
            -2 * totals.log_likelihood + totals.parameters * cost
            for cost in totals.prices(totals.rows)
        )
        return Criteria(aic, bic, aic, bic)


class Ladder:
    """Takes the penalty away from the best run, and has the verdict on it drawn."""

    def __init__(
        self, estimator: OfColumns, kernel: Kernel, progress: Progress, monitor: Monitor
    ) -> None:
        assert progress.best
        self._estimator = estimator
        self._kernel = kernel
        self._progress = progress
        self._run = progress.best
        self._monitor = monitor

    def escapes(self, first: Checkpoint) -> bool:
        """The penalty goes at once. Only if that moves the run does it go a rung at a time."""
        run = self._run
        at_once = self._descent()

        def is_beyond_horizon() -> bool:
            return at_once.is_beyond_horizon(self._progress.likelihood.radii(run.theta))

        if not self._escapes_when_freed(at_once, is_beyond_horizon):
            return False
        freed = run.theta
        went_far = is_beyond_horizon() or self._rung(0.0).is_step_like
        first.restore()
        penalty = _FIRST_RUNG
        self._converge(penalty, _RUNG_STEPS)
        descent = self._descent(far_out=went_far)
        while not self._stopped:
            penalty /= RUNG
            self._estimator.refine(self._progress, run, penalty, self._monitor)
            self._converge(penalty, _RUNG_STEPS)
            descent.add(self._rung(penalty))
            if descent.escapes:
                return True
            if descent.has_settled and not self._stopped:
                # L-BFGS also stalls, once a rung's pull is tiny. Then it did better in one go.
                if self._progress.likelihood.value(freed) < run.half_deviance:
                    run.theta = freed
                return self._escapes_when_freed(descent)
        return False

    def _escapes_when_freed(
        self, descent: Descent, is_far_enough: Callable[[], bool] = lambda: False
    ) -> bool:
        self._converge(0.0, _RUNG_STEPS, is_far_enough)
        if not (self._run.converged or self._stopped or descent.would_escape(self._rung(0.0))):
            self._converge(0.0)
        return descent.would_escape(self._rung(0.0))

    def _descent(self, *, far_out: bool = False) -> Descent:
        follow = self._estimator.options.penalty != "auto"
        first = self._rung(_FIRST_RUNG)._replace(far_out=far_out)
        return Descent(self._kernel, first, Rigour.CAREFUL, follow=follow)

    def _rung(self, penalty: float) -> Rung:
        run = self._run
        radii = self._progress.likelihood.radii(run.theta)
        steepest = self._progress.likelihood.steepest(run.theta)
        return Rung(penalty, run.half_deviance, radii, run.converged, steepest=steepest)

    def _converge(
        self,
        penalty: float,
        steps: float = np.inf,
        is_far_enough: Callable[[], bool] = lambda: False,
    ) -> None:
        """In full, unless that takes more than so many steps."""
        run = self._run
        limit = int(min(self._estimator.options.max_iterations, run.iterations + steps))
        self._progress.likelihood.minimise(run, penalty, 0, self._monitor, limit, is_far_enough)

    @property
    def _stopped(self) -> bool:
        return self._run.iterations >= self._estimator.options.max_iterations


def _ending(run: Run) -> Status:
    return Status.CONVERGED if run.converged else Status.ITERATION_LIMIT
