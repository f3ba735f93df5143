"""Estimators that maximise a likelihood of the columns alone, and then place the rows."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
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

ROUGH = 1e-7  # The tolerance to which starts are compared.
WEAK_RIDGE = 1.0  # A standard normal prior.
# With no penalty, the maximum is first sought under this one. A finite maximum hardly moves when
# it is dropped, and an escape moves by more than this.
_TRIAL_RIDGE, _RUNNING = 0.01, 1.0


@dataclass
class Progress:
    """Where the search stands. If time runs out, that is the answer."""

    likelihood: Reduced
    runs: list[Run] = field(default_factory=list)
    best: Run | None = None


@dataclass(frozen=True)
class OfColumns(Estimator):
    by_row = True

    def solved(self, problem: Problem) -> Problem:
        return problem.solved()

    @abstractmethod
    def begin(
        self, kernel: Kernel, earlier: Sequence[Earlier], monitor: Monitor
    ) -> tuple[Reduced, Iterator[Floats]]:
        """Its likelihood, and the starts."""

    def descend(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        """To the optimum, in full."""
        progress.likelihood.minimise(run, strength, 0, monitor, self.options.max_iterations)

    def explore(self, progress: Progress, run: Run, strength: float, monitor: Monitor) -> None:
        progress.likelihood.minimise(run, strength, ROUGH, monitor, self.options.max_iterations)

    def parameters(self, likelihood: Reduced) -> int:
        """Its free ones, less a level for each block that no fixed effect pins."""
        margin = likelihood.problem.predictor.effects.margins[COLUMNS]
        blocks = likelihood.problem.cells.columns.blocks
        pinned = blocks[:0] if margin.fixed is None else blocks[~np.isnan(margin.fixed)]
        return int(likelihood.free.sum()) - len(np.setdiff1d(blocks, pinned)) * margin.on

    def runs_off(self, likelihood: Reduced, before: Floats, after: Floats) -> bool:
        return bool(np.abs(after - before).max(initial=0) > _RUNNING)

    def estimate(
        self, problem: Problem, monitor: Monitor, earlier: Sequence[Earlier] = ()
    ) -> Estimate:
        kernel = kernel_for(self.solved(problem), monitor)
        with np.errstate(all="ignore"):
            likelihood, starts = self.begin(kernel, earlier, monitor)
            progress, estimator, escape = Progress(likelihood), self, None
            try:
                with monitor.limited():
                    estimator, escape = self._search(progress, starts, monitor)
            except OutOfTimeError:
                progress.best = progress.best or min(progress.runs, key=lambda run: run.objective)
                progress.best.status = Status.TIME_LIMIT
            return estimator._found(kernel, progress, escape)

    def _search(
        self, progress: Progress, starts: Iterator[Floats], monitor: Monitor
    ) -> tuple["OfColumns", RunningOff | None]:
        strength = self.penalty or _TRIAL_RIDGE
        for phi in starts:
            progress.runs.append(run := Run(phi, 0.0))
            monitor.starts_planned = monitor.starts_done + 1
            self.explore(progress, run, strength, monitor)
            monitor.starts_done += 1
        progress.best = run = min(progress.runs, key=lambda run: run.objective)
        held, estimator, escape = run.theta, self, None
        self.descend(progress, run, self.penalty, monitor)
        if not self.penalty and self.runs_off(progress.likelihood, held, run.theta):
            moves = np.abs(progress.likelihood.columns(run.theta - held)[0]).max(axis=0)
            cause = "it keeps rising as parameters run off"
            escape = RunningOff(cause, np.arange(0), np.flatnonzero(moves > moves.max() / 2))
            if self.options.penalty == "auto":
                estimator, run.theta = (
                    replace(self, penalty=WEAK_RIDGE, chosen="which keeps it finite"),
                    held,
                )
                estimator.descend(progress, run, WEAK_RIDGE, monitor)
        run.status = Status.CONVERGED if run.converged else Status.ITERATION_LIMIT
        if escape and not estimator.penalty:
            run.status = Status.UNBOUNDED
        return estimator, escape

    def _found(self, kernel: Kernel, progress: Progress, escape: RunningOff | None) -> Estimate:
        likelihood, run = progress.likelihood, progress.best
        assert run
        assert run.status
        starts = [
            StartOutcome(
                deviance=max(2 * own.half_deviance, 0),
                iterations=own.iterations,
                status=own.status or "abandoned",
            )
            for own in progress.runs
            if math.isfinite(own.half_deviance)
        ]
        joint = replace(
            run, theta=likelihood.theta(run.theta), gradient_norm=run.gradient_norm or 0.0
        )
        loss = (
            run.half_deviance if math.isfinite(run.half_deviance) else likelihood.loss(run.theta)[0]
        )
        own = likelihood.law(run.theta), -loss, self.parameters(likelihood)
        return Estimate(self, kernel, joint, run.status, starts, escape, *own)

    def refit(self, found: Estimate, part: Problem, monitor: Monitor) -> tuple[Kernel, Floats]:
        likelihood = self.reduced(part, found.law)
        assert likelihood
        run = Run(likelihood.phi(found.run.theta))
        likelihood.minimise(
            run, self.penalty or _TRIAL_RIDGE, ROUGH, monitor, self.options.max_iterations
        )
        return kernel_for(part, monitor), likelihood.theta(run.theta)

    def criteria(self, totals: Totals) -> Criteria:
        """The deviance of the reported points is not what it minimised, and is no test."""
        aic, bic = (
            -2 * totals.log_likelihood + totals.parameters * cost
            for cost in (2, math.log(totals.rows))
        )
        return Criteria(aic, bic, aic, bic)
