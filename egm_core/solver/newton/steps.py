"""Damped Newton on the exact Hessian, advancing many starts as one batch."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel, Evaluation
from egm_core.model.points import Points
from egm_core.runtime.monitor import Monitor
from egm_core.solver.runs import FIRST_DAMPING, LEAST_OBJECTIVE, Effort, Run

_LEAST_DAMPING = 1e-15  # It can rise again from here.
_FASTEST_FALL = 0.04  # Of the damping in one step. Nielsen's 1/3 wastes steps near an optimum.
_WORST_AGREEMENT = -0.25  # It makes the damping about four times as large.
_CAUTION = 1e4  # A heavily damped step understates what is left to gain, by up to this.
_ROUGH_CAUTION = 3e2  # A rough stage can leave more of that over.
_ROUGH = 1e-3  # Past this tolerance, the penalty that rebalancing saves goes unnoticed.
_REBALANCE_EVERY = 3  # It costs a third of a step.
_FAR = 0.2  # A step that promises this share of the objective is far from an optimum.
_MILD_TURN = 0.25  # Of the step's squared length. A larger turn is no longer a correction.
_EAGER = 1.05  # A step that gains this share of its promise is doubled.
_NEXT_TO_NOTHING = 1e-5  # Of the objective. A step that promised so little is not doubled.
_BACKTRACKS = (0.4, 0.1)  # The shares of a failed step that are tried.
_MANY_ROWS = 24  # With fewer, damping all of them for one that overshoots costs little.
_POOR = 0.5  # The share of its promise below which a step's rows are looked at one by one.
_ROW_BACKTRACKS = (0.3, 0.0)  # The shares of its step that each such row tries.
_SHRUNK_AXIS = 0.03  # Of its line's weight. It damps an axis that has shrunk to nothing.
_NO_CELLS = 1e-9  # In the kernel's units. It damps a line that has been set aside.


class _Outcome:
    """Of one start's step. For a few starts, Python's numbers are quicker than arrays."""

    def __init__(
        self, gain: float, damping: float, before: float, after: float, rounding: float
    ) -> None:
        self.gain = gain  # What it promised.
        self.damping = damping  # As used.
        gained = before - after + rounding
        self.is_fine = 0 <= gained < math.inf
        self.agreement = gained / (abs(gain) + rounding)  # NaN if the trial overflowed.
        is_worth_more = self.agreement > _EAGER and gain > _NEXT_TO_NOTHING * before
        self.is_eager = self.is_fine and is_worth_more

    @property
    def next_damping(self) -> float:
        """Nielsen's rule with a faster fall."""
        lean = 2 * max(_WORST_AGREEMENT, self.agreement) - 1  # In this order, NaN is the worst.
        return max(self.damping * max(1 - lean * lean * lean, _FASTEST_FALL), _LEAST_DAMPING)


def minimise(
    kernel: DenseKernel,
    runs: list[Run],
    stage: Stage,
    effort: Effort,
    monitor: Monitor,
    max_iterations: int,
) -> None:
    """Advance the runs in place. Each leaves the batch when it converges or has had its steps."""
    at = kernel.evaluate(np.array([run.theta for run in runs]), stage)
    for run, theta, half_deviance, objective in reached(runs, at):
        run.converged = False
        run.reach(theta, half_deviance, objective, stage)
    is_rough = effort.tolerance > _ROUGH
    caution = _ROUGH_CAUTION if is_rough else _CAUTION
    # These use Fisher's information, which is safer than the Hessian far from an optimum.
    scoring = set(runs if effort.scoring else ())
    work = kernel.step_work(len(runs))
    least_objective = LEAST_OBJECTIVE * kernel.unit
    least_gain = effort.tolerance * least_objective + kernel.noise
    for step in itertools.count():
        staying = [
            not (step >= effort.steps or run.converged or len(run.trace) >= max_iterations)
            for run in runs
        ]
        if not all(staying):
            runs = _those_staying(runs, staying)
            if not runs:
                return
            at = at.only(np.array(staying))
            work = kernel.step_work(len(runs))
        if step % _REBALANCE_EVERY == _REBALANCE_EVERY - 1 and not is_rough:
            at = kernel.rebalanced(at, stage)

        damping = np.array([run.damping for run in runs])
        curved = step >= effort.straight_steps
        expected = bool(scoring) and (len(runs) == 1 or np.array([run in scoring for run in runs]))
        at, outcomes = _step(kernel, at, stage, damping, scoring=expected, curved=curved)
        seconds = monitor.seconds
        for (run, theta, half, objective), outcome in zip(reached(runs, at), outcomes, strict=True):
            enough = effort.tolerance * objective + least_gain
            run.converged = outcome.gain * max(1, outcome.damping * caution) < enough
            run.damping = outcome.next_damping
            run.reach(theta, half, objective, stage)
            run.trace.append((half, seconds))
            if run.converged or not outcome.gain > _FAR * objective:
                scoring.discard(run)
        monitor.spend(len(runs), work, min(run.reported_deviance for run in runs))


def reached(runs: list[Run], at: Evaluation) -> Iterator[tuple[Run, Floats, float, float]]:
    """Each run with its parameters, half deviance and objective."""
    return zip(runs, at.theta, at.half_deviance.tolist(), at.objective.tolist(), strict=True)


def _those_staying(runs: list[Run], staying: list[bool]) -> list[Run]:
    """A run that leaves does not take a heavy damping to its next stage."""
    for run, stays in zip(runs, staying, strict=True):
        if not stays:
            run.damping = min(run.damping, FIRST_DAMPING)
    return list(itertools.compress(runs, staying))


def _step(
    kernel: DenseKernel,
    at: Evaluation,
    stage: Stage,
    damping: Floats,
    *,
    scoring: Mask | bool,
    curved: bool,
) -> tuple[Evaluation, list[_Outcome]]:
    """One step of every start. None ends higher than it began."""
    gradient, hessian = kernel.derivatives(at, stage, expected=scoring)
    scale = damping_scale(kernel, hessian.fisher)
    system = kernel.newton_system(hessian, stage, scale, damping)
    change = system.solve(-gradient)
    gain = 0.5 * np.vecdot(change, system.added * change - gradient)
    if curved:
        # Geodesic acceleration (Transtrum and Sethna).
        turn = system.solve(-kernel.bend(at, change, stage))
        mild = np.vecdot(turn, scale * turn) < _MILD_TURN * np.vecdot(change, scale * change)
        change += np.where(mild[:, None], turn, 0)
    if len(kernel.layout.fixed):
        change[:, kernel.layout.fixed] = 0
    trial = kernel.evaluate(at.theta + change, stage)
    rounding = kernel.noise
    if (
        kernel.predictor.kinked
        and kernel.layout.rows_are_private
        and kernel.cells.shape[0] >= _MANY_ROWS
    ):
        poor = ~(at.objective - trial.objective > _POOR * gain - rounding)
        _hold_back_rows(kernel, stage, at, trial, change, poor)

    figures = (
        gain.tolist(),
        system.damping.tolist(),
        at.objective.tolist(),
        trial.objective.tolist(),
    )
    outcomes = list(map(_Outcome, *figures, itertools.repeat(rounding)))
    if eager := [k for k, outcome in enumerate(outcomes) if outcome.is_eager]:
        _go_further(kernel, stage, at, trial, change, np.array(eager))
    if worse := [k for k, outcome in enumerate(outcomes) if not outcome.is_fine]:
        _backtrack(kernel, stage, at, trial, change, np.array(worse))
    return trial, outcomes


def _go_further(
    kernel: DenseKernel,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    eager: Indices,
) -> None:
    """Damping against a saddle holds the step back from a slope that goes on falling."""
    longer = kernel.evaluate(at.theta[eager] + 2 * change[eager], stage)
    better = longer.objective < trial.objective[eager]
    if better.any():
        trial.put(eager[better], longer.only(better))


def _backtrack(
    kernel: DenseKernel,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    worse: Indices,
) -> None:
    """Take a shorter step or none. That costs far less than a new Hessian."""
    for fraction in _BACKTRACKS:
        shorter = kernel.evaluate(at.theta[worse] + fraction * change[worse], stage)
        trial.put(worse, shorter)
        lower = shorter.objective <= at.objective[worse] + kernel.noise
        worse = worse[~(lower & np.isfinite(shorter.objective))]
        if not len(worse):
            return
    trial.put(worse, at.only(worse))


def _hold_back_rows(
    kernel: DenseKernel,
    stage: Stage,
    at: Evaluation,
    trial: Evaluation,
    change: Floats,
    poor: Mask,
) -> None:
    """Shorten, in place, the steps of the rows that overshot, in the starts whose step was poor.

    Given the columns the rows are independent. Among many, some always overshoot, and damping
    them all for it would bring the fit to a crawl, which a verdict takes for an escape.
    """
    if not poor.any():
        return
    of_rows = slice(kernel.layout.shared, None)
    by_row = (int(poor.sum()), -1, kernel.cells.shape[0])  # (starts, slots, rows)
    ridge = 0.5 * kernel.ridge(stage)[of_rows]

    def losses(tried: Evaluation) -> Floats:
        penalties = (ridge * tried.theta[:, of_rows] ** 2).reshape(by_row).sum(axis=1)
        return np.asarray(np.fmin(tried.by_row + penalties, np.inf))  # NaN becomes infinite.

    def moved(fractions: Floats | float) -> Floats:
        move = change[poor]
        move[:, of_rows] = (move[:, of_rows].reshape(by_row) * fractions).reshape(len(move), -1)
        return move

    shorter = [kernel.evaluate(at.theta[poor] + moved(part), stage) for part in _ROW_BACKTRACKS]
    best = np.argmin([losses(trial.only(poor)), *map(losses, shorter)], axis=0)
    change[poor] = moved(np.array([1, *_ROW_BACKTRACKS])[best][:, None])
    trial.put(poor, kernel.evaluate(at.theta[poor] + change[poor], stage))


def damping_scale(kernel: DenseKernel, fisher: Points) -> Floats:
    """Fisher's diagonal, with floors: (starts, parameters)."""
    rows, columns = fisher
    floored = Points(rows + _SHRUNK_AXIS * rows[:, :1], columns + _SHRUNK_AXIS * columns[:, :1])
    return kernel.layout.pull(floored, power=2) + _NO_CELLS * kernel.unit
