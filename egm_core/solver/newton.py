"""Damped Newton on the exact Hessian, advancing many starts as one batch."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.geometry import Derivatives
from egm_core.result import Status
from egm_core.solver.budget import Budget
from egm_core.solver.linear import newton_system
from egm_core.solver.problem import Evaluation, Problem, Stage
from egm_core.structure import Points

_FIRST_DAMPING = 0.03
_LEAST_DAMPING = 1e-15
_BACKTRACKS = (0.4, 0.1)
_REBALANCE_EVERY = 3


@dataclass(eq=False)
class Run:
    """One start on its way through the stages."""

    theta: Floats
    damping: float = _FIRST_DAMPING
    half_deviance: float = float("inf")
    objective: float = float("inf")
    converged: bool = False  # In the latest stage.
    status: Status | None = None  # The verdict, once there is one.
    trace: list[tuple[float, float]] = field(default_factory=list)  # Half deviance and seconds.

    @property
    def iterations(self) -> int:
        return len(self.trace)


class Effort(NamedTuple):
    """How hard to work on one stage."""

    tolerance: float  # Stop when a step promises less than this share of the objective.
    steps: int
    # Following a valley's curve costs half a step more. It saves two steps in three on an
    # escape, and nothing on the way into an ordinary optimum.
    straight_steps: int = 10


def minimise(
    problem: Problem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    """Advance each run, in place, until it converges or a limit stops it."""
    for first in range(0, len(runs), problem.batch_size):
        _minimise_batch(problem, runs[first : first + problem.batch_size], stage, effort, budget)


def _minimise_batch(
    problem: Problem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    at = problem.evaluate(np.array([run.theta for run in runs]), stage)
    damping = np.array([run.damping for run in runs])
    allowed = np.array([min(effort.steps, budget.max_iterations - run.iterations) for run in runs])
    converged = np.zeros(len(runs), dtype=bool)
    for step in itertools.count():
        leaving = converged | (allowed <= step) | budget.timed_out
        if leaving.any():
            for s in np.flatnonzero(leaving):
                run = runs[s]
                run.theta, run.damping = at.theta[s].copy(), min(float(damping[s]), _FIRST_DAMPING)
                run.half_deviance, run.objective = at.half_deviance[s], at.objective[s]
                run.converged = converged[s]
            staying = ~leaving
            runs = list(itertools.compress(runs, staying))
            if not runs:
                return
            at = Evaluation(*(array[staying] for array in at))
            damping, allowed = damping[staying], allowed[staying]
        if step % _REBALANCE_EVERY == _REBALANCE_EVERY - 1:
            at = problem.rebalanced(at, stage)

        at, damping, gain = _step(problem, at, stage, damping, curved=step >= effort.straight_steps)
        converged = gain < effort.tolerance * (at.objective + 1e-3 * problem.unit) + problem.noise
        halves = at.half_deviance.tolist()
        seconds = budget.spend(len(runs), problem.step_work(len(runs)), 2 * min(halves))
        for run, half_deviance in zip(runs, halves, strict=True):
            run.trace.append((half_deviance, seconds))


def _step(
    problem: Problem, at: Evaluation, stage: Stage, damping: Floats, *, curved: bool
) -> tuple[Evaluation, Floats, Floats]:
    """The next point, the next damping, and how much there was left to gain."""
    gradient, derivatives = problem.derivatives(at, stage)
    scale = _damping_scale(problem, derivatives)
    ridge = stage.penalty * problem.layout.ridge
    system = newton_system(problem.layout, derivatives, ridge, scale, damping)
    change = system.solve(-gradient)
    gain = 0.5 * np.vecdot(change, system.added * change - gradient)
    if curved:
        # Geodesic acceleration (Transtrum and Sethna), trusted only while it is a correction.
        turn = system.solve(-problem.bend(at, change, stage))
        mild = np.vecdot(turn, scale * turn) < 0.25 * np.vecdot(change, scale * change)
        change += np.where(mild[:, None], turn, 0)
    trial = problem.evaluate(at.theta + change, stage)
    agreement = (at.objective - trial.objective + problem.noise) / (gain + problem.noise)

    # Nielsen's rule with a faster fall. A trial that overflowed has NaN, which fmax drops.
    factor = np.maximum(1 - (2 * np.fmax(agreement, -0.25) - 1) ** 3, 0.1)
    damping = np.maximum(system.damping * factor, _LEAST_DAMPING)
    # A heavily damped step understates what is left to gain.
    gain *= np.maximum(1, system.damping * 1e4)
    return _keep_if_lower(problem, stage, at, trial, change), damping, gain


def _damping_scale(problem: Problem, derivatives: Derivatives) -> Floats:
    """Fisher's diagonal, with a floor for the axes that have shrunk to nothing."""
    rows, columns = (side + 0.03 * side[:, :1] for side in derivatives.fisher)
    return problem.layout.pull(Points(rows, columns)) + 1e-9 * problem.unit


def _keep_if_lower(
    problem: Problem, stage: Stage, at: Evaluation, trial: Evaluation, change: Floats
) -> Evaluation:
    """The trial, a shorter step or no step. Backtracking costs far less than a new Hessian."""

    def rose(objective: Floats, before: Floats) -> Mask:
        return ~(np.isfinite(objective) & (objective <= before + problem.noise))

    worse = np.flatnonzero(rose(trial.objective, at.objective))
    for fraction in _BACKTRACKS:
        if not len(worse):
            return trial
        shorter = problem.evaluate(at.theta[worse] + fraction * change[worse], stage)
        for array, values in zip(trial, shorter, strict=True):
            array[worse] = values
        worse = worse[rose(shorter.objective, at.objective[worse])]
    for array, values in zip(trial, at, strict=True):
        array[worse] = values[worse]
    return trial
