"""L-BFGS on many starts as one batch, for the rough stages that only choose a basin.

Far from an optimum the Hessian is indefinite, and Newton's steps are short. These cost a tenth as
much, and their momentum carries a start over the shallowest basins.
"""

from collections import deque
from typing import Any

import numpy as np

from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel, Evaluation
from egm_core.runtime.monitor import Monitor
from egm_core.solver.lbfgs import FIRST_SCALE, LEAST_TURN, Memory, direction
from egm_core.solver.newton.steps import damping_scale, reached
from egm_core.solver.runs import LEAST_OBJECTIVE, Effort, Run

_MEMORY, _REFRESH_EVERY, _LOOK_EVERY = 6, 20, 5
# Beside one of Newton's steps: how many of these stand for it, and the cost of each.
_STEPS_FOR_ONE, _CALLS_SHARE, _STARTS_SHARE = 2.5, 0.5, 0.12
_STRICTER = 0.1  # A step gains about this share of what Newton's would.
_LATEST = 0.3  # Its weight in the mean of the gains, since a single one is erratic.
_LONGEST_MOVE = 1.0  # Further off, exp() is no parabola.
_SHORTER, _MUCH_SHORTER, _LONGER = 0.5, 0.25, 2
# The least that Newton's step must cost, for each start and for them all, beside its calls.
_WORTHWHILE = 25, 120


def is_worthwhile(kernel: DenseKernel, starts: int) -> bool:
    each = kernel.start_work
    return each > _WORTHWHILE[0] and starts * each > _WORTHWHILE[1]


def glide(
    kernel: DenseKernel, runs: list[Run], stage: Stage, effort: Effort, monitor: Monitor
) -> None:
    """It counts as one iteration. A start whose step fails stays, and tries a shorter one."""
    at = kernel.evaluate(np.array([run.theta for run in runs]), stage)
    memory: Memory = deque(maxlen=_MEMORY)
    lengths, gains, scales = np.outer([1, np.nan, FIRST_SCALE], np.ones(len(runs)))
    gradient, limits = kernel.gradient(at, stage), _LONGEST_MOVE * kernel.layout.spread.clip(1)
    calls, each = kernel.step_work(0), kernel.start_work
    try:
        for step in range(int(_STEPS_FOR_ONE * effort.steps)):
            if not step % _REFRESH_EVERY:
                metric = 1 / (damping_scale(kernel, kernel.fisher(at, stage)) + kernel.ridge(stage))
            change = direction(gradient, memory, (metric * scales[:, None]).__mul__)
            change *= np.minimum(lengths, 1 / np.abs(change / limits).max(axis=1))[:, None]
            trial = kernel.evaluate(at.theta + change, stage)
            ahead, gain = kernel.gradient(trial, stage), at.objective - trial.objective

            product = np.vecdot(change, turn := ahead - gradient)
            curved = product > LEAST_TURN * np.abs(np.vecdot(change, gradient))
            curved &= gain > -at.objective
            if not curved.all():
                change[~curved], turn[~curved], product[~curved] = 0, 0, np.inf
            memory.append((change, turn, product))
            scales = np.where(curved, product / np.vecdot(turn, metric * turn), scales)
            good = gain >= 0
            gains = np.where(good, gain + (1 - _LATEST) * np.nan_to_num(gains - gain), gains)
            factors = np.where(good, _LONGER, np.where(curved, _SHORTER, _MUCH_SHORTER))
            lengths = np.where(good & curved, 1, lengths * factors)
            if not good.all():
                trial.put(~good, at.only(~good))
                ahead[~good] = gradient[~good]
            at, gradient = trial, ahead
            work = _CALLS_SHARE * calls + _STARTS_SHARE * each * len(runs)
            monitor.spend(len(runs) * (not step), work)

            enough = _STRICTER * effort.tolerance * (at.objective + LEAST_OBJECTIVE * kernel.unit)
            if (step + 1) % _LOOK_EVERY or not (done := gains < enough).any():
                continue
            _end([runs[k] for k in np.flatnonzero(done)], at.only(done), stage, monitor)
            runs, at = [runs[k] for k in np.flatnonzero(~done)], at.only(~done)
            if not runs:
                return
            state: tuple[Any, ...] = gradient, metric, lengths, gains, scales
            gradient, metric, lengths, gains, scales = (own[~done] for own in state)
            memory = deque(((a[~done], b[~done], c[~done]) for a, b, c in memory), _MEMORY)
    finally:  # If time runs out, what was gained is kept.
        _end(runs, at, stage, monitor)


def _end(runs: list[Run], at: Evaluation, stage: Stage, monitor: Monitor) -> None:
    for run, theta, half, objective in reached(runs, at):
        run.reach(theta, half, objective, stage)
        run.trace.append((half, monitor.seconds))
