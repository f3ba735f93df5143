"""L-BFGS, preconditioned by each point's own curvature, with each point's step capped."""

from collections import deque
from collections.abc import Callable

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Stage
from egm_core.kernels.swept.kernel import Evaluation, SweptKernel
from egm_core.kernels.swept.preconditioner import Preconditioner, preconditioner
from egm_core.runtime.monitor import Monitor
from egm_core.solver.lbfgs import FIRST_SCALE, Memory, Pair, direction
from egm_core.solver.runs import LEAST_OBJECTIVE, Effort, Run

_MEMORY = 12  # Pairs. They cost little beside a sweep.
_REFRESH_EVERY = 6  # A sweep with the curvature costs about two without.
_LONG_STEP = 0.01  # After a step that promises this share of the objective, the curvature is stale.
_WINDOW = 3  # Steps whose gains are averaged, because a single one's is erratic.
_LONGEST_MOVE = 1.5  # Of a point, or twice this of an effect. Further off, exp() is no parabola.
_SINGLE_PRECISION_TOLERANCE = 1e-7  # Single precision serves tolerances down to this.
_SINGLE_PRECISION_NOISE = 1e-9  # Of the objective. It cannot see smaller gains.
_ARMIJO = 1e-4  # The share of its promise that a step must gain.
_SHORTER_STEPS = 8  # After so many, only rounding is left to gain.
_SHORTEST_SHARE = 0.1  # Of the last trial. A parabola through a wild one understates the step.
_LONGEST_SHARE = 0.5  # So that each trial is clearly shorter.


def minimise(
    kernel: SweptKernel,
    run: Run,
    stage: Stage,
    effort: Effort,
    monitor: Monitor,
    max_iterations: int,
    precondition: Callable[[Evaluation, Stage], Preconditioner] | None = None,
    *,
    is_whole: bool = False,
) -> None:
    """Advance one run in place, until it converges or has had its steps.

    A preconditioner that `is_whole` is the Hessian's inverse. It needs no scaling, and what a step
    then promises is all that there is to gain.
    """
    precondition = precondition or (lambda at, _: preconditioner(kernel, at, stage, monitor.crew))
    single = effort.tolerance >= _SINGLE_PRECISION_TOLERANCE
    theta = kernel.balanced(run.theta[None])[0] if kernel.gains_from_balance(stage) else run.theta
    at = kernel.evaluate(theta, stage, single=single, curvature=True)
    if not np.isfinite(at.objective) and single:
        single = False
        at = kernel.evaluate(theta, stage, single=False, curvature=True)
    run.reach(at.theta, at.half_deviance, at.objective, stage)
    memory: Memory = deque(maxlen=_MEMORY)
    gains: deque[float] = deque(maxlen=1 if is_whole else _WINDOW)
    run.converged = not at.gradient.any()
    for step in range(min(effort.steps, max_iterations - run.iterations)):
        if run.converged:
            break
        if at.curvature:
            solve = precondition(at, stage)
        steer = direction if is_whole else _scaled_direction
        change = _capped(kernel, steer(at.gradient, memory, solve))
        if not change @ at.gradient < 0:
            memory.clear()
            change = -FIRST_SCALE * solve(at.gradient)
        refresh = (
            float(-change @ at.gradient) > _LONG_STEP * at.objective
            or (step + 1) % _REFRESH_EVERY == 0
        )
        trial = _line_search(kernel, at, change, stage, monitor, single=single, curvature=refresh)
        if trial is None:
            # Nothing is lower along even the plain gradient: rounding is all that is left.
            run.converged = not memory
            memory.clear()
            continue
        pair = Pair.of(trial.theta - at.theta, trial.gradient - at.gradient)
        if pair.shows_curvature(at.gradient):
            memory.append(pair)
        gains.append(max(at.objective - trial.objective, -0.5 * float(change @ at.gradient)))
        at = trial
        enough = effort.tolerance * (at.objective + LEAST_OBJECTIVE * kernel.unit) + kernel.noise
        run.converged = len(gains) == gains.maxlen and sum(gains) < len(gains) * enough
        run.reach(at.theta, at.half_deviance, at.objective, stage)
        run.trace.append((at.half_deviance, monitor.seconds))
        monitor.spend(1, kernel.step_work(1), run.reported_deviance)


def _scaled_direction(gradient: Floats, memory: Memory, solve: Preconditioner) -> Floats:
    scale = float(memory[-1].scale(solve)) if memory else FIRST_SCALE
    return direction(gradient, memory, lambda pull: scale * solve(pull))


def _capped(kernel: SweptKernel, change: Floats) -> Floats:
    """One rare point's wild step would otherwise shorten the step of all the others."""
    layout = kernel.layout
    change[layout.fixed] = 0
    moves = layout.expand(change[None])
    capped = False
    for side, points in zip(moves, kernel.predictor.coordinates(moves.at(0)), strict=True):
        stride = kernel.predictor.map.stride
        lengths = np.linalg.norm(points, axis=0) / stride if len(points) else np.abs(side[0, 0]) / 2
        if lengths.max() > _LONGEST_MOVE:
            side /= np.maximum(lengths / _LONGEST_MOVE, 1)
            capped = True
    return layout.pack(moves, change=True)[0] if capped else change


def _line_search(
    kernel: SweptKernel,
    at: Evaluation,
    change: Floats,
    stage: Stage,
    monitor: Monitor,
    *,
    single: bool,
    curvature: bool,
) -> Evaluation | None:
    """Backtrack until Armijo's condition holds. None if no step gains."""
    slope = change @ at.gradient
    length = 1.0
    for _ in range(_SHORTER_STEPS):
        trial = kernel.evaluate(
            at.theta + length * change, stage, single=single, curvature=curvature
        )
        rise = trial.objective - at.objective
        if np.isfinite(rise) and rise <= _ARMIJO * length * slope + kernel.noise:
            return trial
        monitor.spend(0, kernel.step_work(1))
        # The minimum of the parabola through both ends. A trial that overflowed has NaN.
        share = 0.5 * length * slope / (length * slope - rise)
        length *= float(np.fmin(np.fmax(share, _SHORTEST_SHARE), _LONGEST_SHARE))
        if -length * slope < (_SINGLE_PRECISION_NOISE * at.objective if single else kernel.noise):
            break
    return None
