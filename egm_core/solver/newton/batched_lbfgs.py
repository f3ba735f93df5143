"""L-BFGS on many starts as one batch, for the rough stages that only choose a basin.

Far from an optimum the Hessian is indefinite, and Newton's steps are short. These cost a tenth as
much, and their momentum carries a start over the shallowest basins.
"""

import itertools
from collections import deque

import numpy as np

from egm_core.arrays import Floats, Mask, or_zero
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel, Evaluation
from egm_core.runtime.monitor import Monitor
from egm_core.solver.lbfgs import FIRST_SCALE, Memory, Pair, direction
from egm_core.solver.newton.steps import damping_scale, reached
from egm_core.solver.runs import LEAST_OBJECTIVE, Effort, Run

_MEMORY = 6  # Pairs. Far from an optimum, older ones no longer describe the surface.
_REFRESH_EVERY = 20  # Steps between preconditioners, each of which costs about a step.
_LOOK_EVERY = 5  # Steps between looks for starts that are done. Taking one out copies the batch.
_STEPS_FOR_ONE = 2.5  # So many of these steps stand for one of Newton's.
_CALLS_SHARE = 0.5  # What a step's calls cost, beside Newton's.
_STARTS_SHARE = 0.12  # And what each start adds to it.
_STRICTER = 0.1  # A step gains about this share of what Newton's would.
_LATEST = 0.3  # Its weight in the mean of the gains, since a single one is erratic.
_LONGEST_MOVE = 1.0  # Further off, exp() is no parabola.
_SHORTER = 0.5  # After a step that failed.
_MUCH_SHORTER = 0.25  # After one that failed and showed no curvature either.
_LONGER = 2  # After one that gained and showed no curvature.
_LEAST_BATCH_WORK = 120  # Where the starts add less to Newton's step, there is nothing to save.
_LEAST_START_WORK = 25  # On a table where each adds less, Newton needs few steps,
_LEAST_TINY_BATCH_WORK = 300  # and only a large batch gains.


def is_worthwhile(kernel: DenseKernel, starts: int) -> bool:
    """Whether Newton's step costs much more than its calls into NumPy."""
    work = kernel.start_work
    least = _LEAST_BATCH_WORK if work > _LEAST_START_WORK else _LEAST_TINY_BATCH_WORK
    return starts * work > least


def minimise(
    kernel: DenseKernel, runs: list[Run], stage: Stage, effort: Effort, monitor: Monitor
) -> None:
    """Advance the runs in place. It counts as one iteration."""
    batch = _Batch(kernel.rough, np.array([run.theta for run in runs]), stage)
    calls_work = _CALLS_SHARE * kernel.step_work(0)
    start_work = _STARTS_SHARE * kernel.start_work
    try:
        for step in range(int(_STEPS_FOR_ONE * effort.steps)):
            if step % _REFRESH_EVERY == 0:
                batch.precondition()
            batch.step()
            monitor.spend(0 if step else len(runs), calls_work + start_work * len(runs))
            if (step + 1) % _LOOK_EVERY:
                continue
            done = batch.settled(effort.tolerance)
            if not done.any():
                continue
            _end(list(itertools.compress(runs, done)), batch.at.only(done), stage, monitor)
            runs = list(itertools.compress(runs, ~done))
            batch.keep(~done)
            if not runs:
                return
    finally:  # If time runs out, what was gained is kept.
        _end(runs, batch.at, stage, monitor)


class _Batch:
    """The state of L-BFGS. Every array has the starts along its first axis."""

    def __init__(self, kernel: DenseKernel, theta: Floats, stage: Stage) -> None:
        self._kernel = kernel
        self._stage = stage
        self.at = kernel.evaluate(theta, stage)
        self._gradient = kernel.gradient(self.at, stage)
        self._memory: Memory = deque(maxlen=_MEMORY)
        self._metric = np.ones(theta.shape)  # The inverse of Fisher's diagonal.
        self._scales = np.full(len(theta), FIRST_SCALE)  # Of the metric.
        self._lengths = np.ones(len(theta))  # The share of the next step to take.
        self._mean_gains = np.full(len(theta), np.nan)
        self._longest_moves = _LONGEST_MOVE * kernel.layout.spread.clip(1)

    def precondition(self) -> None:
        kernel = self._kernel
        diagonal = damping_scale(kernel, kernel.fisher(self.at, self._stage))
        self._metric = 1 / (diagonal + kernel.ridge(self._stage))

    def step(self) -> None:
        """A start whose step fails stays, and tries a shorter one next."""
        metric = self._metric * self._scales[:, None]
        change = direction(self._gradient, self._memory, metric.__mul__)
        allowed = 1 / np.abs(change / self._longest_moves).max(axis=1)
        change *= np.minimum(self._lengths, allowed)[:, None]
        trial = self._kernel.evaluate(self.at.theta + change, self._stage)
        gradient = self._kernel.gradient(trial, self._stage)
        gains = self.at.objective - trial.objective

        curved = self._remember(Pair.of(change, gradient - self._gradient), gains)
        good = gains >= 0
        mean_gains = gains + (1 - _LATEST) * or_zero(self._mean_gains - gains)
        self._mean_gains = np.where(good, mean_gains, self._mean_gains)
        factors = np.where(good, _LONGER, np.where(curved, _SHORTER, _MUCH_SHORTER))
        self._lengths = np.where(good & curved, 1, self._lengths * factors)
        if not good.all():
            trial.put(~good, self.at.only(~good))
            gradient[~good] = self._gradient[~good]
        self.at = trial
        self._gradient = gradient

    def _remember(self, pair: Pair, gains: Floats) -> Mask:
        """Keep the steps that show a curvature, and say which those are."""
        curved: Mask = pair.shows_curvature(self._gradient) & (gains > -self.at.objective)
        if not curved.all():
            pair.moved[~curved] = 0
            pair.turned[~curved] = 0
            pair.product[~curved] = np.inf
        self._memory.append(pair)
        self._scales = np.where(curved, pair.scale(self._metric.__mul__), self._scales)
        return curved

    def settled(self, tolerance: float) -> Mask:
        objectives = self.at.objective + LEAST_OBJECTIVE * self._kernel.unit
        return self._mean_gains < _STRICTER * tolerance * objectives

    def keep(self, starts: Mask) -> None:
        self.at = self.at.only(starts)
        self._gradient = self._gradient[starts]
        self._metric = self._metric[starts]
        self._scales = self._scales[starts]
        self._lengths = self._lengths[starts]
        self._mean_gains = self._mean_gains[starts]
        pairs = (Pair(*(values[starts] for values in pair)) for pair in self._memory)
        self._memory = deque(pairs, _MEMORY)


def _end(runs: list[Run], at: Evaluation, stage: Stage, monitor: Monitor) -> None:
    for run, theta, half_deviance, objective in reached(runs, at):
        run.reach(theta, half_deviance, objective, stage)
        run.trace.append((half_deviance, monitor.seconds))
