"""The function to minimise, whichever way it is computed, and a start's progress on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.cells import Cells
from egm_core.model.gauge import principal_axes
from egm_core.model.layout import Layout
from egm_core.model.structure import Points, Structure
from egm_core.schema.progress import Status
from egm_core.schema.specification import Geometry

FIRST_DAMPING = 0.02
FINAL_SMOOTHING = 1e-7


class Stage(NamedTuple):
    """One member of the family of functions that leads to the one wanted."""

    penalty: float
    smoothing: float = 0.0
    squeeze: float = 0.0  # A further penalty on the last axis alone.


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


@dataclass(eq=False)
class Run:
    """One start on its way through the stages."""

    theta: Floats
    resumed: bool = False  # It begins at an earlier optimum, and needs no help to find a basin.
    damping: float = FIRST_DAMPING
    half_deviance: float = float("inf")
    objective: float = float("inf")
    converged: bool = False  # In the latest stage.
    gradient_norm: float | None = None  # If it was needed for the verdict.
    status: Status | None = None  # The verdict, once there is one.
    trace: list[tuple[float, float]] = field(default_factory=list)  # Half deviance and seconds.

    @property
    def iterations(self) -> int:
        return len(self.trace)


class Problem(ABC):
    """Half the deviance plus the penalty, as a function of the layout's parameters."""

    rough_effects = False  # Whether `with_effects` ignores the map.

    def __init__(self, layout: Layout, cells: Cells) -> None:
        self.layout = layout
        self.structure: Structure = layout.structure
        self.cells = cells
        self.penalised_effects = layout.penalised_effects
        self.preparatory = False  # If so, its deviance is not that of the model asked for.
        self.has_kinks = self.structure.geometry is Geometry.DISTANCE
        self.total = float(cells.counts.sum())
        # Tolerances and trial penalties are in this unit, so that rescaling the counts does
        # not change the path to the maximum.
        self.unit = self.total / len(cells.counts)
        self.noise = 1e-15 * self.total  # The objective's rounding error.

    @abstractmethod
    def with_layout(self, layout: Layout) -> Self:
        """The same cells under another number of dimensions, for preparing a start."""

    @abstractmethod
    def step_work(self, starts: int) -> float:
        """A rough cost of one step, in microseconds of a typical core, from the sizes alone."""

    @abstractmethod
    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        """The objective's largest absolute derivative at one start's parameters."""

    @abstractmethod
    def spectral_map(self, random: np.random.Generator) -> Points:
        """The leading singular vectors of the counts' departure from the model without a map."""

    @abstractmethod
    def with_effects(self, theta: Floats) -> Floats:
        """Each start's map, with effects that roughly reproduce the totals."""

    @abstractmethod
    def profiled_effects(self, points: Points) -> Floats:
        """What to add to each row's effect in each block of columns to reproduce its total."""

    def matched(self, theta: Floats) -> Floats:
        """One start, with its effects brought closer if `with_effects` left them rough."""
        return theta

    def resumed(self, points: Points) -> Floats:
        """An earlier fit's points as a start. They are NaN where it had nothing to say."""
        known = self.layout.pack(Points(*map(np.nan_to_num, points)))
        if not any(np.isnan(side).any() for side in points):
            return known[0, :]
        # A new axis that is empty would be a saddle.
        noise = np.random.default_rng(0).normal(0, 0.01, known.shape) * self.layout.spread
        if self.rough_effects and not any(np.isnan(side[:, 0]).any() for side in points):
            return (known + noise)[0, :]
        return self.with_effects(known + noise)[0, :]

    def balanced(self, theta: Floats) -> Floats:
        """The same fitted values from the shortest coordinates."""
        weights = map(np.ones, self.cells.shape)
        return self.layout.pack(principal_axes(self.structure, self.layout.expand(theta), *weights))

    def gains_from_balance(self, stage: Stage) -> bool:
        """An inner product's stretches are curves, along which steps would crawl."""
        inner_product = self.structure.geometry is Geometry.INNER_PRODUCT
        return (
            inner_product and bool(stage.penalty) and not (self.penalised_effects or stage.squeeze)
        )

    def ridge(self, stage: Stage) -> Floats:
        """The penalty is half the sum of this times each parameter's square."""
        ridge = stage.penalty * self.layout.ridge
        return ridge + stage.squeeze * self.layout.last_axis if stage.squeeze else ridge

    def penalty(self, theta: Floats, stage: Stage) -> Floats:
        return 0.5 * ((theta * theta) @ self.ridge(stage))

    def radii(self, theta: Floats) -> Floats:
        """How far each of one start's points is from the centre, in the shortest map of its fit.

        That map ignores what is fixed, whose scale would otherwise hide an escape.
        """
        weights = map(np.ones, self.cells.shape)
        points = principal_axes(
            self.structure.unpinned(), self.layout.expand(theta[None]), *weights
        )
        radii: Floats = np.linalg.norm(np.concatenate([points.x[0], points.y[0]], axis=1), axis=0)
        return radii
