"""One start on its way to an optimum."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from egm_core.arrays import Floats
from egm_core.kernels.base import Stage
from egm_core.schema.progress import Status

FIRST_DAMPING = 0.02  # Of Fisher's diagonal. With less, the first step from a start overshoots.
# Tolerances are shares of the objective plus this many of the kernel's units, so that a perfect
# fit can meet them too.
LEAST_OBJECTIVE = 1e-3


class Effort(NamedTuple):
    """How hard to work on one stage."""

    tolerance: float  # Stop when a step promises less than this share of the objective.
    steps: int
    # Following a valley's curve costs half a step more. It saves two steps in three on an
    # escape, and nothing on the way into an ordinary optimum.
    straight_steps: int = 10
    # Far from an optimum the Hessian is indefinite, and the damping that mends it makes the steps
    # short. With this, they use its expectation until they come near.
    scoring: bool = False
    by_lbfgs: bool = False  # It only chooses a basin, and many cheap steps do that best.


class Mark(NamedTuple):
    """A point that a run has passed, judged at the penalty that the run is for."""

    objective: float
    half_deviance: float
    theta: Floats


@dataclass(eq=False)
class Run:
    theta: Floats
    goal: float | None = None  # The penalty that it is for. None if it only prepares another run.
    resumed: bool = False  # It begins at an earlier optimum, and needs no help to find a basin.
    damping: float = FIRST_DAMPING
    half_deviance: float = math.inf
    objective: float = math.inf  # In the latest stage.
    converged: bool = False  # Likewise.
    gradient_norm: float | None = None  # If it was needed for the verdict.
    status: Status | None = None  # The verdict, once there is one.
    trace: list[tuple[float, float]] = field(default_factory=list)  # Half deviance and seconds.
    # A stage lowers its own objective and not the goal's, so the last point need not be the best.
    # There is one for each smoothing, since deviances compare only at the same one.
    best: dict[float, Mark] = field(default_factory=dict)

    @property
    def iterations(self) -> int:
        return len(self.trace)

    @property
    def reported_deviance(self) -> float:
        return math.inf if self.goal is None else 2 * self.half_deviance

    def reach(self, theta: Floats, half_deviance: float, objective: float, stage: Stage) -> None:
        """Move to a point, and mark it if it is the best so far."""
        self.theta = theta
        self.half_deviance = half_deviance
        self.objective = objective
        if self.goal is not None:
            at_goal = half_deviance
            if self.goal:
                at_goal += (objective - half_deviance) * self.goal / stage.penalty
            best = self.best.get(stage.smoothing)
            if at_goal < (best.objective if best else math.inf):
                self.best[stage.smoothing] = Mark(at_goal, half_deviance, theta)

    def follow(self, leader: "Run") -> None:
        """Take the path of a run that it has met."""
        vars(self).update(vars(leader), trace=list(leader.trace), best=dict(leader.best))

    def saved(self, stage: Stage, iterations: int) -> tuple[list[Any], list[Floats]]:
        """What one stage has changed since it had so many iterations, for a journal."""
        best = self.best.get(stage.smoothing)
        apart = [best.theta] if best and best.theta is not self.theta else []
        numbers = self.damping, self.half_deviance, self.objective, bool(self.converged)
        state = [*numbers, self.trace[iterations:], best and best[:2], bool(apart)]
        return state, [self.theta, *apart]

    def restore(self, stage: Stage, state: list[Any], vectors: list[Floats]) -> None:
        """It takes its own from the front of `vectors`."""
        self.damping, self.half_deviance, self.objective, self.converged, trace, best, apart = state
        self.theta = vectors.pop(0)
        self.trace += map(tuple, trace)
        if best:
            self.best[stage.smoothing] = Mark(
                best[0], best[1], vectors.pop(0) if apart else self.theta
            )
