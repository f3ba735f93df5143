"""Damped Newton on the exact Hessian, advancing many starts as one batch."""

import itertools

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.geometry import Derivatives
from egm_core.solver.budget import Budget
from egm_core.solver.dense.linear import newton_system
from egm_core.solver.dense.problem import DenseProblem, Evaluation
from egm_core.solver.problem import FIRST_DAMPING, Effort, Run, Stage
from egm_core.structure import Points

_LEAST_DAMPING = 1e-15
_BACKTRACKS = (0.4, 0.1)
_REBALANCE_EVERY = 3
_ROUGH = 1e-3  # Past this tolerance, the penalty that rebalancing saves goes unnoticed.
_MANY_ROWS = 24
_ROW_BACKTRACKS = (0.3, 0.0)


def minimise(
    problem: DenseProblem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    for first in range(0, len(runs), problem.batch_size):
        _minimise_batch(problem, runs[first : first + problem.batch_size], stage, effort, budget)


def _minimise_batch(
    problem: DenseProblem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    at = problem.evaluate(np.array([run.theta for run in runs]), stage)
    damping = np.array([run.damping for run in runs])
    allowed = np.array([min(effort.steps, budget.max_iterations - run.iterations) for run in runs])
    converged = np.zeros(len(runs), dtype=bool)
    # A heavily damped step understates what is left to gain. A rough stage can leave that over.
    caution = 1e4 if effort.tolerance <= _ROUGH else 3e2
    for step in itertools.count():
        leaving = converged | (allowed <= step) | budget.timed_out
        if leaving.any():
            for s in leaving.nonzero()[0]:
                run = runs[s]
                run.theta, run.damping = at.theta[s].copy(), min(float(damping[s]), FIRST_DAMPING)
                run.half_deviance, run.objective = at.half_deviance[s], at.objective[s]
                run.converged = converged[s]
            staying = ~leaving
            runs = list(itertools.compress(runs, staying))
            if not runs:
                return
            at = Evaluation(*(array[staying] for array in at))
            damping, allowed = damping[staying], allowed[staying]
        if step % _REBALANCE_EVERY == _REBALANCE_EVERY - 1 and effort.tolerance <= _ROUGH:
            at = problem.rebalanced(at, stage)

        curved = step >= effort.straight_steps
        at, damping, gain = _step(problem, at, stage, damping, caution, curved=curved)
        converged = gain < effort.tolerance * (at.objective + 1e-3 * problem.unit) + problem.noise
        halves = at.half_deviance.tolist()
        lowest = np.inf if problem.preparatory else 2 * min(halves)
        seconds = budget.spend(len(runs), problem.step_work(len(runs)), lowest)
        for run, half_deviance in zip(runs, halves, strict=True):
            run.trace.append((half_deviance, seconds))


def _step(
    problem: DenseProblem,
    at: Evaluation,
    stage: Stage,
    damping: Floats,
    caution: float,
    *,
    curved: bool,
) -> tuple[Evaluation, Floats, Floats]:
    """The next point, the next damping, and how much there was left to gain."""
    gradient, derivatives = problem.derivatives(at, stage)
    scale = _damping_scale(problem, derivatives)
    ridge = problem.ridge(stage)
    system = newton_system(problem.layout, derivatives, ridge, scale, damping)
    change = system.solve(-gradient)
    gain = 0.5 * np.vecdot(change, system.added * change - gradient)
    if curved:
        # Geodesic acceleration (Transtrum and Sethna), trusted only while it is a correction.
        turn = system.solve(-problem.bend(at, change, stage))
        mild = np.vecdot(turn, scale * turn) < 0.25 * np.vecdot(change, scale * change)
        change += np.where(mild[:, None], turn, 0)
    if len(problem.layout.fixed):
        change[:, problem.layout.fixed] = 0
    trial = problem.evaluate(at.theta + change, stage)
    if (
        problem.has_kinks
        and problem.layout.rows_are_private
        and problem.cells.shape[0] >= _MANY_ROWS
    ):
        _hold_back_rows(
            problem,
            stage,
            at,
            trial,
            change,
            ~(at.objective - trial.objective > 0.5 * gain - problem.noise),
        )
    agreement = (at.objective - trial.objective + problem.noise) / (gain + problem.noise)

    if (eager := ((agreement > 1.05) & (gain > 1e-5 * at.objective)).nonzero()[0]).size:
        # Damping against a saddle holds the step back from a slope that goes on falling.
        longer = problem.evaluate(at.theta[eager] + 2 * change[eager], stage)
        better = longer.objective < trial.objective[eager]
        for array, values in zip(trial, longer, strict=True):
            array[eager[better]] = values[better]

    # Nielsen's rule with a faster fall. A trial that overflowed has NaN, which fmax drops.
    factor = np.maximum(1 - (2 * np.fmax(agreement, -0.25) - 1) ** 3, 0.04)
    damping = np.maximum(system.damping * factor, _LEAST_DAMPING)
    gain *= np.maximum(1, system.damping * caution)
    return _keep_if_lower(problem, stage, at, trial, change), damping, gain


def _hold_back_rows(
    problem: DenseProblem,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    poor: Mask,
) -> None:
    """Shorten, in place, the steps of the rows that overshot, in the starts whose step was poor.

    Given the columns the rows are independent. Among many, some always overshoot, and damping
    them all for it would bring the fit to a crawl.
    """
    if not poor.any():
        return
    own, n = slice(problem.layout.shared, None), problem.cells.shape[0]
    ridge = 0.5 * problem.ridge(stage)[own]

    def losses(tried: Evaluation) -> Floats:
        penalties = (ridge * tried.theta[:, own] ** 2).reshape(len(tried.theta), -1, n).sum(axis=1)
        return np.asarray(np.nan_to_num(tried.by_row + penalties, nan=np.inf, posinf=np.inf))

    def moved(fractions: Floats | float) -> Floats:
        move = change[poor]
        move[:, own] = (move[:, own].reshape(len(move), -1, n) * fractions).reshape(len(move), -1)
        return move

    shorter = [problem.evaluate(at.theta[poor] + moved(part), stage) for part in _ROW_BACKTRACKS]
    best = np.argmin([losses(trial)[poor], *map(losses, shorter)], axis=0)
    change[poor] = moved(np.array([1, *_ROW_BACKTRACKS])[best][:, None])
    for array, values in zip(
        trial, problem.evaluate(at.theta[poor] + change[poor], stage), strict=True
    ):
        array[poor] = values


def _damping_scale(problem: DenseProblem, derivatives: Derivatives) -> Floats:
    """Fisher's diagonal, with a floor for the axes that have shrunk to nothing."""
    rows, columns = derivatives.fisher
    floored = Points(rows + 0.03 * rows[:, :1], columns + 0.03 * columns[:, :1])
    return problem.layout.pull(floored, power=2) + 1e-9 * problem.unit


def _keep_if_lower(
    problem: DenseProblem, stage: Stage, at: Evaluation, trial: Evaluation, change: Floats
) -> Evaluation:
    """The trial, a shorter step or no step. Backtracking costs far less than a new Hessian."""

    def rose(objective: Floats, before: Floats) -> Mask:
        return ~(np.isfinite(objective) & (objective <= before + problem.noise))

    worse = rose(trial.objective, at.objective).nonzero()[0]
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
