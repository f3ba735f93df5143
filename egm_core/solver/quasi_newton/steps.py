"""L-BFGS, preconditioned by each point's own curvature, with each point's step capped."""

from collections import deque

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Effort, Run, Stage
from egm_core.kernels.swept.kernel import Evaluation, SweptProblem
from egm_core.kernels.swept.preconditioner import Preconditioner, preconditioner
from egm_core.runtime.monitor import Budget

_MEMORY = 12
_REFRESH_EVERY = 6
_LONG_STEP = 0.01  # After a step that promises this share of the objective, the curvature is stale.
_WINDOW = 3  # Steps whose gains are averaged, because a single one's is erratic.
_LONGEST_MOVE = 1.5
_SINGLE_PRECISION_TOLERANCE = 1e-7
_SHORTER_STEPS = 8

Memory = deque[tuple[Floats, Floats, float]]  # Changes in parameters and gradient; their product.


def minimise(problem: SweptProblem, run: Run, stage: Stage, effort: Effort, budget: Budget) -> None:
    if budget.timed_out and (problem.preparatory or np.isfinite(run.objective)):
        run.converged = False
        return  # Only a run that has no deviance yet is worth a sweep more.
    single = effort.tolerance >= _SINGLE_PRECISION_TOLERANCE
    theta = problem.balanced(run.theta[None])[0] if problem.gains_from_balance(stage) else run.theta
    at = problem.evaluate(theta, stage, single=single, curvature=not budget.timed_out)
    if not np.isfinite(at.objective) and single:
        at = problem.evaluate(theta, stage, single=(single := False), curvature=True)
    memory: Memory = deque(maxlen=_MEMORY)
    gains: deque[float] = deque(maxlen=_WINDOW)
    run.converged = not at.gradient.any()
    for step in range(min(effort.steps, budget.max_iterations - run.iterations)):
        if run.converged or budget.timed_out:
            break
        if at.curvature:
            solve = preconditioner(problem, at, stage, budget.crew)
        change = _capped(problem, _direction(at.gradient, memory, solve))
        if not change @ at.gradient < 0:
            memory.clear()
            change = -0.5 * solve(at.gradient)
        refresh = (
            float(-change @ at.gradient) > _LONG_STEP * at.objective
            or (step + 1) % _REFRESH_EVERY == 0
        )
        trial = _line_search(problem, at, change, stage, budget, single=single, curvature=refresh)
        if trial is None:
            # Nothing is lower along even the plain gradient: rounding is all that is left.
            run.converged = not (memory or budget.timed_out)
            memory.clear()
            continue
        moved, turned = trial.theta - at.theta, trial.gradient - at.gradient
        if (product := float(moved @ turned)) > 1e-3 * abs(moved @ at.gradient):
            memory.append((moved, turned, product))
        gains.append(max(at.objective - trial.objective, -0.5 * float(change @ at.gradient)))
        at = trial
        enough = effort.tolerance * (at.objective + 1e-3 * problem.unit) + problem.noise
        run.converged = len(gains) == _WINDOW and sum(gains) < _WINDOW * enough
        run.trace.append((at.half_deviance, problem.spend(1, at)))
    run.theta, run.half_deviance, run.objective = at.theta, at.half_deviance, at.objective


def _direction(gradient: Floats, memory: Memory, solve: Preconditioner) -> Floats:
    """Nocedal's two loops."""
    direction, weights = -gradient, []
    for moved, turned, product in reversed(memory):
        weights.append((moved @ direction) / product)
        direction -= weights[-1] * turned
    # Rows and columns each correct the whole error, so together they overshoot by two.
    scale = 0.5
    if memory:
        _, turned, product = memory[-1]
        scale = float(product / (turned @ solve(turned)))
    direction = scale * solve(direction)
    for (moved, turned, product), weight in zip(memory, reversed(weights), strict=True):
        direction += (weight - (turned @ direction) / product) * moved
    return direction


def _capped(problem: SweptProblem, change: Floats) -> Floats:
    """One rare point's wild step would otherwise shorten the step of all the others."""
    layout = problem.layout
    change[layout.fixed] = 0
    moves, capped = layout.expand(change[None]), False
    for side in moves:
        lengths = (
            np.linalg.norm(side[0, 1:], axis=0) / layout.structure.stride
            if side.shape[1] > 1
            else np.abs(side[0, 0]) / 2
        )
        if lengths.max() > _LONGEST_MOVE:
            side /= np.maximum(lengths / _LONGEST_MOVE, 1)
            capped = True
    return layout.pack(moves, change=True)[0] if capped else change


def _line_search(
    problem: SweptProblem,
    at: Evaluation,
    change: Floats,
    stage: Stage,
    budget: Budget,
    *,
    single: bool,
    curvature: bool,
) -> Evaluation | None:
    slope, length = change @ at.gradient, 1.0
    for _ in range(_SHORTER_STEPS):
        trial = problem.evaluate(
            at.theta + length * change, stage, single=single, curvature=curvature
        )
        rise = trial.objective - at.objective
        if np.isfinite(rise) and rise <= 1e-4 * length * slope + problem.noise:
            return trial
        problem.spend(0, at)
        # The minimum of the parabola through both ends. A trial that overflowed has NaN.
        length *= float(np.fmin(np.fmax(0.5 * length * slope / (length * slope - rise), 0.1), 0.5))
        if budget.timed_out or -length * slope < (1e-9 * at.objective if single else problem.noise):
            break
    return None
