"""The function to minimise, whichever way it is summed."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.points import Points
from egm_core.model.problem import Problem

FINAL_SMOOTHING = 1e-7  # It changes no digit of a deviance that anyone reads.
ROUNDING = 1e-15  # Of a long sum, as a share of its terms' sizes.


class Stage(NamedTuple):
    """One member of the family of functions that leads to the one wanted."""

    penalty: float
    smoothing: float = 0.0
    squeeze: float = 0.0  # A further penalty on the last axis alone.


class Kernel(ABC):
    """Half the deviance plus the penalty, as a function of the layout's parameters, theta."""

    def __init__(self, problem: Problem) -> None:
        self._take(problem)
        # Tolerances are in this unit, so that rescaling the counts does
        # not change the path to the maximum.
        _, self.unit = problem.cells.count_sizes
        # And trial penalties in this: a typical cell's information, which a dispersion caps.
        self.firmness = min(self.unit, problem.likelihood.dispersion or np.inf)

    def _take(self, problem: Problem) -> None:
        self.problem = problem
        self.cells = problem.cells
        self.predictor = problem.predictor
        self.layout = problem.layout
        self._ridge: tuple[Stage | None, Floats] = None, self.layout.ridge

    @abstractmethod
    def with_dimensions(self, dimensions: int) -> Self: ...

    @abstractmethod
    def step_work(self, starts: int) -> float:
        """A rough cost of one step, in microseconds of a typical core, from the sizes alone."""

    @abstractmethod
    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        """The objective's largest absolute derivative at one start's parameters."""

    @abstractmethod
    def diagonal(self, theta: Floats, smoothing: float) -> tuple[float, Floats]:
        """Half the deviance, and the diagonal of Fisher's information."""

    @abstractmethod
    def profiled_effects(self, points: Points) -> Floats:
        """The best effect of each row in each block of columns, for a batch of one start."""

    @property
    def noise(self) -> float:
        """The objective's rounding error."""
        return ROUNDING * self.cells.total

    def ridge(self, stage: Stage) -> Floats:
        """The penalty is half the sum of this times each parameter's square."""
        if stage is not self._ridge[0]:
            ridge = stage.penalty * self.layout.ridge
            self._ridge = (
                stage,
                ridge + stage.squeeze * self.layout.last_axis if stage.squeeze else ridge,
            )
        return self._ridge[1]

    def penalty(self, theta: Floats, stage: Stage) -> Floats:
        squares: Floats = np.vecdot(theta * theta, self.ridge(stage))
        return 0.5 * squares

    def balanced(self, theta: Floats) -> Floats:
        """The same fitted values from the shortest coordinates."""
        weights = self.problem.penalty_weights
        return self.layout.pack(self.predictor.normalised(self.layout.view(theta), weights))

    def gains_from_balance(self, stage: Stage) -> bool:
        curved = self.predictor.map.curved_moves and self.predictor.map.present
        curved |= not all(seat.term.linear for seat in self.predictor.shrunk)
        return curved and bool(stage.penalty) and not (self.predictor.held or stage.squeeze)

    def radii(self, theta: Floats) -> Floats:
        """How far each of one start's points is from the centre, in the shortest map of its fit.

        That map ignores what is fixed, whose scale would otherwise hide an escape.
        """
        predictor = self.predictor
        if predictor.map.fixes_points:
            predictor = predictor.replacing(predictor.map, predictor.map.unpinned())
        weights = self.problem.penalty_weights
        points = predictor.normalised(self.layout.view(theta[None]), weights).at(0)
        parts = [predictor.coordinates(points), *(seat.of(points) for seat in predictor.shrunk)]
        sides = (np.vstack(side) for side in zip(*parts, strict=True))
        return np.concatenate([np.linalg.norm(side, axis=0) for side in sides])
