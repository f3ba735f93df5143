"""The objective and its exact derivatives, for many starts at once."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.chain import Chain, Hessian
from egm_core.kernels.dense.linear import NewtonSystem, newton_system
from egm_core.kernels.groups import groups_of
from egm_core.model.layout import Layout
from egm_core.model.likelihoods import Counts, Groups
from egm_core.model.pairs import Grid, Pairs
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.model.terms.effects import LEVEL, NAMES

# Past this many second derivatives a batch leaves the cache, and gains nothing from being one.
_BATCH_ENTRIES = 150_000
_PROBE = 0.2  # The share of a step over which its bend is measured.
_ROUGH_NOISE = 1e-6  # For each cell: the rounding of a deviance that L-BFGS does not notice.
_LEAST_ROUGH_UNIT = 1e-6  # Rates around smaller counts would vanish in single precision.

# Measured costs, in microseconds.
_CALLS = 200  # Of a step's calls into NumPy.
_START = 10  # Of each start's calls.
_FORMING = 0.008  # Of forming a second derivative.
_ELIMINATING = 2e-5  # Of eliminating one, for each parameter that stays.
_FACTORING = 1e-5  # Of each cube in a factoring.
_IN_A_GROUP = 0.03  # Of a cell whose group's effect is minimised out.


class Evaluation(NamedTuple):
    theta: Floats  # (starts, parameters)
    residuals: Floats  # (starts, n, m): each loss's slope in its log rate; 0 if not observed.
    curvatures: Floats
    by_row: Floats  # Half the deviance, (starts, n).
    half_deviance: Floats
    objective: Floats  # With the penalty.

    def only(self, starts: Indices | Mask) -> "Evaluation":
        return Evaluation(*(array[starts] for array in self))

    def put(self, starts: Indices | Mask, other: "Evaluation") -> None:
        for array, values in zip(self, other, strict=True):
            array[starts] = values


def second_derivatives(layout: Layout) -> int:
    a, n = layout.rows.shape
    b, m = layout.columns.shape
    return a * n * b * m


def step_work(layout: Layout, starts: int) -> float:
    width = dense = layout.shared if layout.rows_are_private else layout.size
    if layout.predictor.effects.profiled:
        width = 2 * max(dense, layout.columns.shape[0] * layout.columns.shape[1])
    each = second_derivatives(layout) * (_FORMING + _ELIMINATING * width) + _FACTORING * dense**3
    if layout.predictor.effects.profiled:
        each += _IN_A_GROUP * layout.rows.shape[1] * layout.columns.shape[1]
    return _CALLS + starts * (_START + each)


class DenseKernel(Kernel):
    """Its matrices hold the columns once for each block of rows, as `Points` does."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        cells = self.cells
        effects = self.predictor.effects
        n, m = cells.shape
        copies = effects.copies
        self.grid: Pairs = Grid(slice(0, n), slice(0, m), slice(0, copies * m))
        self.batch_size = max(1, _BATCH_ENTRIES // second_derivatives(self.layout))
        self._ones = np.ones(copies * m)  # A product sums short rows faster than sum does.
        # The block that is set to its closed form at every evaluation.
        self._closed = effects.level_holder if self.problem.likelihood.loglinear else None

    @cached_property
    def observed(self) -> Mask:
        n, m = self.cells.shape
        observed = self.cells.observed(slice(0, n))
        if (copies := self.predictor.effects.copies) == 1:
            return observed
        in_block = self.cells.rows.blocks[:, None] == np.repeat(np.arange(copies), m)
        return np.asarray(np.tile(observed, copies) & in_block)

    @cached_property
    def counts(self) -> Counts:
        cells = self.cells
        counts = np.zeros(self.grid.shape)
        counts[cells.counted.rows, cells.copy_of(cells.counted)] = cells.counts
        return Counts(counts, None if self.observed.all() else self.observed, self.unit)

    @cached_property
    def groups(self) -> Groups | None:
        """Those whose effects are minimised out."""
        if not self.predictor.effects.profiled:
            return None
        blocks = np.tile(self.cells.columns.blocks, self.predictor.effects.copies)
        return groups_of(self.counts.values, blocks, self.cells.totals.shape[1])

    @cached_property
    def _followers(self) -> Groups | None:
        return self._groups_of(self._closed) if self._closed else self.groups

    @cached_property
    def rough(self) -> Self:
        """The same in single precision, if that can still tell one start from another."""
        counts = self.counts.values
        noise = np.finfo(np.float32).eps * np.linalg.norm(counts)
        is_fine = noise < _ROUGH_NOISE * self.cells.n_observed * min(self.unit, 1)
        if self.groups or not (is_fine and self.unit > _LEAST_ROUGH_UNIT):
            return self
        rough = copy.copy(self)
        rough._ones = self._ones.astype(np.float32)
        rough.counts = Counts(counts.astype(np.float32), self.counts.observed, float(self.unit))
        if self._closed:
            rough._followers = rough._groups_of(self._closed)
        return rough

    def _points(self, theta: Floats) -> Points:
        return self.layout.view(theta.astype(self._ones.dtype, copy=False))

    def _groups_of(self, block: str) -> Groups:
        axes = {LEVEL: (1, 2), NAMES[0]: (2,), NAMES[1]: (1,)}[block]
        ones = self._ones[:, None]

        def add_up(values: Floats) -> Floats:
            return values @ ones if axes == (2,) else values.sum(axes, keepdims=True)

        counts = self.counts.values.reshape(-1, *self.grid.shape)
        return Groups(add_up(counts), add_up, lambda by_group: by_group)

    def with_dimensions(self, dimensions: int) -> Self:
        return type(self)(self.problem.with_dimensions(dimensions))

    def step_work(self, starts: int) -> float:
        return step_work(self.layout, starts)

    @cached_property
    def start_work(self) -> float:
        """What each start adds to a step."""
        return self.step_work(1) - self.step_work(0)

    def evaluate(self, theta: Floats, stage: Stage) -> Evaluation:
        """Updates the closed-form parameters in `theta`. A point that overflows gets NaN or inf."""
        logs = self.predictor.log_rates(self._points(theta), self.grid, stage.smoothing)
        losses, residuals, curvatures, shifts = self.problem.likelihood.respond(
            logs, self.counts, self._followers
        )
        if self._closed and shifts is not None:
            theta[:, self.layout.slices[self._closed]] += shifts.reshape(len(theta), -1)
        by_row = losses @ self._ones
        if (weight := self.cells.weight) != 1:
            residuals = weight * residuals
            curvatures = weight * curvatures
            by_row = weight * by_row
        half_deviance = np.add.reduce(by_row, 1, float)
        objective = half_deviance + (self.penalty(theta, stage) if stage.penalty else 0.0)
        return Evaluation(theta, residuals, curvatures, by_row, half_deviance, objective)

    def log_rates(self, points: Points, smoothing: float = 0.0) -> Floats:
        """With the effects that are minimised out. Minus infinity where not observed."""
        logs = self.predictor.log_rates(points, self.grid, smoothing)
        if self.groups:
            logs += self.groups.spread(self._shifts(logs.copy()))
        return self.counts.masked(logs, -np.inf)

    def profiled_effects(self, points: Points) -> Floats:
        return self._shifts(self.predictor.log_rates(points, self.grid))[0, :, :]

    def _shifts(self, logs: Floats) -> Floats:
        shifts = self.problem.likelihood.respond(logs, self.counts, self.groups).shifts
        assert shifts is not None
        return shifts

    def derivatives(
        self, at: Evaluation, stage: Stage, *, expected: Mask | bool = False
    ) -> tuple[Floats, Hessian]:
        """The objective's gradient in the free parameters, and half the deviance's Hessian.

        In the starts that are `expected`, Fisher's information stands in for the Hessian.
        """
        chain = self._chain(at, stage)
        residuals = None if expected is True else at.residuals
        if not isinstance(expected, bool):
            residuals = at.residuals * ~expected[:, None, None]
        hessian = self.hessian(chain, at.curvatures, residuals)
        return self._gradient(chain, at, stage), hessian

    def gradient(self, at: Evaluation, stage: Stage) -> Floats:
        return self._gradient(self._chain(at, stage), at, stage)

    def fisher(self, at: Evaluation, stage: Stage) -> Points:
        return self._chain(at, stage).fisher(at.curvatures)

    def _chain(self, at: Evaluation, stage: Stage) -> Chain:
        return self._chain_at(self._points(at.theta), stage)

    def _chain_at(self, points: Points, stage: Stage) -> Chain:
        return Chain(self.predictor, points, self.grid, stage.smoothing)

    def newton_system(
        self, hessian: Hessian, stage: Stage, scale: Floats, damping: Floats
    ) -> NewtonSystem:
        return newton_system(self.layout, hessian, self.ridge(stage), scale, damping)

    def hessian(self, chain: Chain, curvatures: Floats, residuals: Floats | None) -> Hessian:
        hessian = chain.hessian(curvatures, residuals)
        return hessian.minimised_out(self.groups, self._same_block) if self.groups else hessian

    @cached_property
    def _same_block(self) -> Floats:
        blocks = np.resize(self.cells.columns.blocks, len(self._ones))
        return np.asarray(blocks[:, None] == blocks, dtype=float)

    def _gradient(self, chain: Chain, at: Evaluation, stage: Stage) -> Floats:
        gradient = self.layout.pull(chain.gradient(at.residuals)).astype(float, copy=False)
        if stage.penalty:
            gradient += self.ridge(stage) * at.theta
        return gradient

    def diagonal(self, theta: Floats, smoothing: float) -> tuple[float, Floats]:
        at = self.evaluate(theta[None].copy(), stage := Stage(0.0, smoothing))
        return float(at.half_deviance[0]), self.layout.pull(self.fisher(at, stage), power=2)[0, :]

    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        return self.flatness(theta, stage)[0]

    def flatness(self, theta: Floats, stage: Stage) -> tuple[float, float]:
        """The gradient's norm, and the least curvature of the cells that could escape."""
        at = self.evaluate(theta[None].copy(), stage)
        counts = self.counts.values
        extreme = self.observed & ((counts == 0) | (counts == self.problem.likelihood.ceiling))
        least = at.curvatures[0][extreme].min(initial=np.inf)
        return float(np.abs(self.gradient(at, stage)).max(initial=0)), float(least)

    def bend(self, at: Evaluation, change: Floats, stage: Stage) -> Floats:
        """The gradient that a step creates only because the log rates are not linear in it."""
        theta = np.concatenate([at.theta, at.theta + _PROBE * change, at.theta - _PROBE * change])
        points = self.layout.view(theta)
        logs = self.predictor.log_rates(points, self.grid, stage.smoothing)
        here, ahead, behind = logs.reshape(3, *at.curvatures.shape)
        weights = (ahead + behind - 2 * here) * (at.curvatures * (0.5 / _PROBE**2))
        if groups := self.groups:
            means = ratio(groups.add_up(weights), groups.add_up(at.curvatures))
            weights -= at.curvatures * groups.spread(means)
        chain = self._chain_at(points.at(slice(len(change))), stage)
        return self.layout.pull(chain.gradient(weights))

    def rebalanced(self, at: Evaluation, stage: Stage) -> Evaluation:
        """Take the part of the penalty that costs no deviance, in one jump."""
        if not self.gains_from_balance(stage):
            return at
        theta = self.balanced(at.theta)
        return at._replace(theta=theta, objective=at.half_deviance + self.penalty(theta, stage))
