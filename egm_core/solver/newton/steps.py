"""Damped Newton on the exact Hessian, advancing many starts as one batch."""

import itertools
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.kernels.base import FIRST_DAMPING, Effort, Run, Stage
from egm_core.kernels.dense.kernel import DenseProblem, Evaluation
from egm_core.kernels.dense.linear import newton_system
from egm_core.model.geometry import Derivatives
from egm_core.model.structure import Points
from egm_core.runtime.monitor import Budget

_LEAST_DAMPING = 1e-15
_BACKTRACKS = (0.4, 0.1)
_REBALANCE_EVERY = 3
_ROUGH = 1e-3  # Past this tolerance, the penalty that rebalancing saves goes unnoticed.
_FAR = 0.2  # A step that promises this share of the objective is far from an optimum.
_MANY_ROWS = 24
_ROW_BACKTRACKS = (0.3, 0.0)


class _Outcome(NamedTuple):
    """Of one start's step."""

    gain: float  # What it promised.
    damping: float  # As used.
    agreement: float  # The share of the promise that it kept; NaN if the trial overflowed.

    @property
    def next_damping(self) -> float:
        """Nielsen's rule with a faster fall."""
        agreement = min(self.agreement, 1) if self.agreement > -0.25 else -0.25
        return max(self.damping * max(1 - (2 * agreement - 1) ** 3, 0.04), _LEAST_DAMPING)


def minimise(
    problem: DenseProblem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    for first in range(0, len(runs), problem.batch_size):
        _minimise_batch(problem, runs[first : first + problem.batch_size], stage, effort, budget)


def _minimise_batch(
    problem: DenseProblem, runs: list[Run], stage: Stage, effort: Effort, budget: Budget
) -> None:
    """What is one number for each start is kept in plain floats, which cost less than arrays."""
    at = problem.evaluate(np.array([run.theta for run in runs]), stage)
    halves, objectives = at.half_deviance.tolist(), at.objective.tolist()
    # A heavily damped step understates what is left to gain. A rough stage can leave that over.
    caution = 1e4 if effort.tolerance <= _ROUGH else 3e2
    for run in runs:
        run.converged = False
    scoring, work = effort.scoring, problem.step_work(len(runs))
    for step in itertools.count():
        ending = step >= effort.steps or budget.timed_out
        staying = [
            not (ending or run.converged or run.iterations >= budget.max_iterations) for run in runs
        ]
        if not all(staying):
            for s, run in enumerate(runs):
                if not staying[s]:
                    run.theta, run.damping = at.theta[s].copy(), min(run.damping, FIRST_DAMPING)
                    run.half_deviance, run.objective = halves[s], objectives[s]
            runs = list(itertools.compress(runs, staying))
            if not runs:
                return
            at, work = at.only(np.array(staying)), problem.step_work(len(runs))
        if step % _REBALANCE_EVERY == _REBALANCE_EVERY - 1 and effort.tolerance <= _ROUGH:
            at = problem.rebalanced(at, stage)

        at, outcomes = _step(
            problem,
            at,
            stage,
            np.array([run.damping for run in runs]),
            scoring=scoring,
            curved=step >= effort.straight_steps,
        )
        halves, objectives = at.half_deviance.tolist(), at.objective.tolist()
        scoring = scoring and any(
            one.gain > _FAR * z for one, z in zip(outcomes, objectives, strict=True)
        )
        lowest = np.inf if problem.preparatory else 2 * min(halves)
        seconds = budget.spend(len(runs), work, lowest)
        for s, (run, outcome) in enumerate(zip(runs, outcomes, strict=True)):
            enough = effort.tolerance * (objectives[s] + 1e-3 * problem.unit) + problem.noise
            run.converged = outcome.gain * max(1, outcome.damping * caution) < enough
            run.damping = outcome.next_damping
            run.trace.append((halves[s], seconds))


def _step(
    problem: DenseProblem,
    at: Evaluation,
    stage: Stage,
    damping: Floats,
    *,
    scoring: bool,
    curved: bool,
) -> tuple[Evaluation, list[_Outcome]]:
    gradient, derivatives = problem.derivatives(at, stage, expected=scoring)
    scale = _damping_scale(problem, derivatives)
    system = newton_system(problem.layout, derivatives, problem.ridge(stage), scale, damping)
    change = system.solve(-gradient)
    gain = 0.5 * np.vecdot(change, system.added * change - gradient)
    if curved:
        # Geodesic acceleration (Transtrum and Sethna), trusted only while it is a correction.
        turn = system.solve(-problem.bend(at, change, stage))
        mild = np.vecdot(turn, scale * turn) < 0.25 * np.vecdot(change, scale * change)
        change += np.where(mild[:, None], turn, 0)
    if len(problem.layout.fixed):
        change[:, problem.layout.fixed] = 0
    trial, noise = problem.evaluate(at.theta + change, stage), problem.noise
    if (
        problem.has_kinks
        and problem.layout.rows_are_private
        and problem.cells.shape[0] >= _MANY_ROWS
    ):
        poor = ~(at.objective - trial.objective > 0.5 * gain - noise)
        _hold_back_rows(problem, stage, at, trial, change, poor)

    outcomes, eager, worse = [], [], []
    numbers = at.objective, trial.objective, gain, system.damping
    for s, (before, after, promised, used) in enumerate(np.array(numbers).T.tolist()):
        agreement = (before - after + noise) / (abs(promised) + noise)
        outcomes.append(_Outcome(promised, used, agreement))
        if not -np.inf < after <= before + noise:
            worse.append(s)
        elif agreement > 1.05 and promised > 1e-5 * before:
            eager.append(s)
    if eager:
        _go_further(problem, stage, at, trial, change, np.array(eager))
    if worse:
        _backtrack(problem, stage, at, trial, change, np.array(worse))
    return trial, outcomes


def _go_further(
    problem: DenseProblem,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    eager: Indices,
) -> None:
    """Damping against a saddle holds the step back from a slope that goes on falling."""
    longer = problem.evaluate(at.theta[eager] + 2 * change[eager], stage)
    better = longer.objective < trial.objective[eager]
    if better.any():
        trial.put(eager[better], longer.only(better))


def _backtrack(
    problem: DenseProblem,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    worse: Indices,
) -> None:
    """Take a shorter step or none. That costs far less than a new Hessian."""
    for fraction in _BACKTRACKS:
        shorter = problem.evaluate(at.theta[worse] + fraction * change[worse], stage)
        trial.put(worse, shorter)
        lower = shorter.objective <= at.objective[worse] + problem.noise
        worse = worse[~(lower & np.isfinite(shorter.objective))]
        if not len(worse):
            return
    trial.put(worse, at.only(worse))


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
    trial.put(poor, problem.evaluate(at.theta[poor] + change[poor], stage))


def _damping_scale(problem: DenseProblem, derivatives: Derivatives) -> Floats:
    """Fisher's diagonal, with a floor for the axes that have shrunk to nothing."""
    rows, columns = derivatives.fisher
    floored = Points(rows + 0.03 * rows[:, :1], columns + 0.03 * columns[:, :1])
    return problem.layout.pull(floored, power=2) + 1e-9 * problem.unit
