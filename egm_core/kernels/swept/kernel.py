"""The objective, its gradient and each point's own curvature, from one sweep."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, pieces
from egm_core.kernels.base import ROUNDING, Kernel, Stage
from egm_core.kernels.swept import tiles
from egm_core.kernels.swept.cellwise import CellSweep
from egm_core.kernels.swept.sums import Request, Sums, Sweep
from egm_core.model.layout import Layout
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.runtime.threads import Crew

LEAST_SMOOTHING = 1e-3  # Sharper kinks would stall a method that has no exact Hessian.
SINGLE_PRECISION_SMOOTHING = 0.01  # A sharper kink is lost in the rounding of an expanded square.
_SINGLE_PRECISION_UNITS = 1e-6, 1e12  # Rates around such counts neither vanish nor overflow.


class _CellCost(NamedTuple):
    fixed: float
    per_slot: float


# Measured costs, in microseconds.
_CALLS = 500  # Of a sweep's calls into NumPy.
_COUNT = 0.008  # Of a stored count beside the tiles.
_IN_A_TILE = _CellCost(0.001, 2e-4)
_IN_A_BAND = _CellCost(0.01, 0.004)
_IN_A_LIST = _CellCost(0.02, 0.015)


class Evaluation(NamedTuple):
    theta: Floats
    half_deviance: float
    objective: float
    gradient: Floats
    curvature: Points | None

    def diagonal(self, layout: Layout) -> Floats:
        assert self.curvature
        sides = (np.abs(np.einsum("kki->ki", side))[None] for side in self.curvature)
        return layout.pull(Points(*sides), power=2)[0, :]


_GROUPS_AT_ONCE = 2_000_000  # The tiles keep 28 bytes for each.


def _is_tiled(problem: Problem) -> bool:
    return problem.cells.full and tiles.suits(problem.predictor)


def step_work(problem: Problem) -> float:
    cells = problem.cells
    slots = sum(problem.predictor.widths) / 2
    every = cells.shape[0] * cells.shape[1]
    stored = len(cells.counts) + len(cells.listed.rows)
    if _is_tiled(problem):
        return _CALLS + every * (_IN_A_TILE.fixed + _IN_A_TILE.per_slot * slots) + _COUNT * stored
    size, costs = (every, _IN_A_BAND) if cells.full else (stored, _IN_A_LIST)
    return _CALLS + size * (costs.fixed + costs.per_slot * slots)


class SweptKernel(Kernel):
    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        super().__init__(problem)
        self._monitor = monitor
        self._latest: tuple[Stage, Evaluation] | None = None

    @cached_property
    def _sweep(self) -> Sweep:
        """It may be large, and a likelihood of the columns alone has no use for it."""
        kind = tiles.TileSweep if _is_tiled(self.problem) else CellSweep
        return kind(self.problem, self._monitor.crew)

    @property
    def crew(self) -> Crew:
        return self._monitor.crew

    @property
    def noise(self) -> float:
        return super().noise + ROUNDING * self._sweep.cancelling

    def with_dimensions(self, dimensions: int) -> Self:
        other = copy.copy(self)
        other._sweep = self._sweep  # The tiles serve a map of any size.
        other._take(self.problem.with_dimensions(dimensions))
        return other

    def step_work(self, starts: int) -> float:
        return starts * step_work(self.problem)

    def sums(
        self, points: Points, smoothing: float, *, single: bool, curvature: bool = False
    ) -> Sums:
        """Over the cells, for a batch of one start."""
        single &= _SINGLE_PRECISION_UNITS[0] < self.unit < _SINGLE_PRECISION_UNITS[1]
        single &= not self.predictor.kinked or smoothing >= SINGLE_PRECISION_SMOOTHING
        crew = self._monitor.crew
        with self._monitor.timing(self.step_work(1)):
            return self._sweep(
                Request(self.predictor, points.at(0), smoothing, single, curvature, crew)
            )

    def evaluate(
        self, theta: Floats, stage: Stage, *, single: bool = False, curvature: bool = False
    ) -> Evaluation:
        """A point that overflows gets NaN or infinity."""
        layout = self.layout
        weight = self.cells.weight
        found = self.sums(
            layout.view(theta[None]), stage.smoothing, single=single, curvature=curvature
        )
        half_deviance = weight * float(found.half_deviance)
        gradient = weight * layout.pull(found.gradient.at(None))[0]
        if found.curvature and weight != 1:
            for side in found.curvature:
                side *= weight
        at = Evaluation(
            theta,
            half_deviance,
            half_deviance + float(self.penalty(theta, stage)),
            gradient + self.ridge(stage) * theta,
            found.curvature,
        )
        self._latest = stage, at._replace(curvature=None)
        return at

    def diagonal(self, theta: Floats, smoothing: float) -> tuple[float, Floats]:
        at = self.evaluate(theta, Stage(0.0, smoothing), single=True, curvature=True)
        return at.half_deviance, at.diagonal(self.layout)

    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        if self._latest and self._latest[1].theta is theta:
            earlier, at = self._latest
            gradient: Floats = at.gradient + (self.ridge(stage) - self.ridge(earlier)) * theta
        else:
            gradient = self.evaluate(theta, Stage(stage.penalty, LEAST_SMOOTHING)).gradient
        return float(np.abs(gradient).max(initial=0))

    def profiled_effects(self, points: Points) -> Floats:
        n_rows, n_blocks = self.cells.rows.live.shape
        bands = pieces(0, n_rows, max(_GROUPS_AT_ONCE // n_blocks, 1))
        is_laid_out = "_sweep" in vars(self)
        if is_laid_out or len(bands) == 1 or not self.problem.of_rows(np.arange(1)):
            return self.sums(points, 0.0, single=False).shifts
        # For a single pass, each band's tiles are dropped before the next are made.
        effects = np.empty((n_rows, n_blocks))
        for rows in bands:
            band = self.problem.of_rows(np.arange(rows.start, rows.stop))
            assert band
            in_band = points._replace(rows=points.rows[..., rows])
            effects[rows] = SweptKernel(band, self._monitor).profiled_effects(in_band)
        return effects
