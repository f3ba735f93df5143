"""The objective and its exact derivatives, for many starts at once."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from egm_core.arrays import Floats, Indices, Mask, ratio
from egm_core.kernels.base import Problem, Stage
from egm_core.kernels.dense.groups import Grid, Groups
from egm_core.model.cells import Cells
from egm_core.model.geometry import Derivatives, interaction_for, log_rates
from egm_core.model.layout import Layout
from egm_core.model.structure import Points
from egm_core.solver.newton import first_guess

# Smaller rates make no difference to any sum, and would become slow subnormals in products.
_LOWEST_LOG_RATIO = -150.0
# Past this many second derivatives a batch leaves the cache, and gains nothing from being one.
_BATCH_ENTRIES = 150_000


class Evaluation(NamedTuple):
    theta: Floats  # (starts, parameters)
    residuals: Floats  # (starts, n, m): fitted less observed; 0 in cells that are not observed.
    variances: Floats  # The fitted counts', which are the rates unless the cells are binary.
    by_row: Floats  # Half the deviance, (starts, n).
    half_deviance: Floats
    objective: Floats  # With the penalty.

    def only(self, starts: Indices | Mask) -> "Evaluation":
        return Evaluation(*(array[starts] for array in self))

    def put(self, starts: Indices | Mask, other: "Evaluation") -> None:
        for array, values in zip(self, other, strict=True):
            array[starts] = values


def second_derivatives(layout: Layout) -> int:
    return layout.rows.shape[0] ** 2 * layout.rows.shape[1] * layout.columns.shape[1]


def step_work(layout: Layout, starts: int) -> float:
    dense = layout.shared if layout.rows_are_private else layout.size
    width = max(dense, layout.columns.shape[0] * layout.columns.shape[1]) * (1 + layout.profiled)
    return 200 + starts * (
        10 + second_derivatives(layout) * (0.008 + 2e-5 * width) + 1e-5 * dense**3
    )


class DenseProblem(Problem):
    def __init__(self, layout: Layout, cells: Cells) -> None:
        super().__init__(layout, cells)
        structure = self.structure
        self.grid = grid = Grid.of(cells)
        self.groups = Groups(cells, grid.counts) if layout.profiled else None
        self.interaction = interaction_for(structure.geometry, tied=structure.tied_coordinates)
        self.batch_size = max(1, _BATCH_ENTRIES // second_derivatives(layout))
        # Rates are computed as ratios to the counts. The deviance is then a sum of small terms,
        # not a difference of large sums.
        reference = np.where(grid.counts > 0, grid.counts, self.unit)
        self._shift = np.where(grid.observed, grid.offsets - np.log(reference), -1e300)
        self._reference = reference * grid.observed
        self._ones = np.ones(reference.shape[1])  # A product sums short rows faster than sum does.

        # A parameter that is set to its closed form after every step.
        self._closed: tuple[slice, tuple[int, ...]] | None = None
        if layout.has_level:
            self._closed = layout.level, (1, 2)
        elif structure.rows.free_effects:
            self._closed = layout.row_effects, (2,)
        elif structure.columns.free_effects:
            self._closed = layout.column_effects, (1,)
        if self._closed:
            totals = grid.counts[None].sum(axis=self._closed[1], keepdims=True)
            self._empty = (totals == 0) * 1.0  # What has been set aside gets a factor of 1.
            self._totals = totals + self._empty

    def with_layout(self, layout: Layout) -> Self:
        return type(self)(layout, self.cells)

    def evaluate(self, theta: Floats, stage: Stage) -> Evaluation:
        """Updates the closed-form parameter in `theta`. A point that overflows gets NaN or inf."""
        logs = log_rates(self.interaction, self.layout.view(theta), stage.smoothing)
        logs += self._shift
        if self.cells.binary:
            residuals, variances, by_row = self._bernoulli(logs)
        else:
            residuals, variances, by_row = self._poisson(logs, theta)
        if (weight := self.cells.weight) != 1:
            residuals, variances = weight * residuals, weight * variances
            by_row *= weight
        half_deviance = by_row.sum(axis=1)
        objective = half_deviance + self.penalty(theta, stage)
        return Evaluation(theta, residuals, variances, by_row, half_deviance, objective)

    def _poisson(self, log_ratios: Floats, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """Half the deviance is sum(count * log(count / rate) - count + rate)."""
        if groups := self.groups:
            log_ratios -= groups.spread(groups.at_anchors(log_ratios))
        rates = np.exp(np.maximum(log_ratios, _LOWEST_LOG_RATIO))
        rates *= self._reference
        if groups:
            factors = (groups.totals + groups.empty) / (groups.sum(rates) + groups.empty)
            rates *= groups.spread(factors)
            log_ratios += groups.spread(np.log(factors))
        elif self._closed:
            part, axes = self._closed
            fitted = (
                (rates @ self._ones)[..., None] if axes == (2,) else rates.sum(axes, keepdims=True)
            )
            factors = self._totals / (fitted + self._empty)
            rates *= factors
            log_factors = np.log(factors)
            log_ratios += log_factors
            theta[:, part] += log_factors.reshape(len(theta), -1)
        residuals = rates - self.grid.counts
        log_ratios *= self.grid.counts
        return residuals, rates, np.subtract(residuals, log_ratios, out=log_ratios) @ self._ones

    def _bernoulli(self, log_odds: Floats) -> tuple[Floats, Floats, Floats]:
        """In the odds against what was observed, which keep their digits as they vanish."""
        signs = 1 - 2 * self.grid.counts
        against = np.maximum(signs * log_odds, _LOWEST_LOG_RATIO)
        misses = expit(against) * self.grid.observed
        return signs * misses, misses * (1 - misses), np.logaddexp(0, against).sum(axis=2)

    def residuals(self, theta: Floats, stage: Stage) -> Floats:
        """At exactly these parameters of one start, with none set to its closed form."""
        closed, self._closed = self._closed, None
        try:
            return self.evaluate(theta[None], stage).residuals[0, :, :]
        finally:
            self._closed = closed

    def derivatives(
        self, at: Evaluation, stage: Stage, *, expected: bool = False
    ) -> tuple[Floats, Derivatives]:
        """The objective's gradient in the free parameters, and the deviance's derivatives.

        With `expected`, Fisher's information stands in for the Hessian.
        """
        points, interaction = self.layout.view(at.theta), self.interaction
        derivatives = interaction.derivatives(
            points, at.variances, 0 * at.residuals if expected else at.residuals, stage.smoothing
        )
        if expected:
            slopes = interaction.gradient(points, at.residuals, stage.smoothing)
            derivatives = derivatives._replace(gradient=slopes)
        if self.groups:
            derivatives = self.groups.minimised_out(derivatives, self.groups.totals)
        gradient = self.layout.pull(derivatives.gradient)
        gradient += self.ridge(stage) * at.theta
        return gradient, derivatives

    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        return self.flatness(theta, stage)[0]

    def flatness(self, theta: Floats, stage: Stage) -> tuple[float, float]:
        """The gradient's norm, and the least variance of the cells that an escape could empty."""
        at = self.evaluate(theta[None].copy(), stage)
        gradient = self.interaction.gradient(
            self.layout.view(at.theta), at.residuals, stage.smoothing
        )
        total = self.layout.pull(gradient) + self.ridge(stage) * at.theta
        emptiable = self.grid.observed & ((self.grid.counts == 0) | self.cells.binary)
        least = at.variances[0][emptiable].min(initial=np.inf)
        return float(np.abs(total).max(initial=0)), float(least)

    def bend(self, at: Evaluation, change: Floats, stage: Stage) -> Floats:
        """The gradient that a step creates only because the log rates are not linear in it."""
        starts, probe = len(change), 0.2
        theta = np.concatenate([at.theta, at.theta + probe * change, at.theta - probe * change])
        points = self.layout.expand(theta)
        values = self.interaction.values(points.x, points.y, stage.smoothing)
        here, ahead, behind = values.reshape(3, *at.variances.shape)
        weights = (ahead + behind - 2 * here) * (at.variances * (0.5 / probe**2))
        if groups := self.groups:
            weights -= at.variances * groups.spread(ratio(groups.sum(weights), groups.totals))
        points = Points(points.rows[:starts], points.columns[:starts])
        return self.layout.pull(self.interaction.gradient(points, weights, stage.smoothing))

    def rebalanced(self, at: Evaluation, stage: Stage) -> Evaluation:
        """Take the part of the penalty that costs no deviance, in one jump."""
        if not self.gains_from_balance(stage):
            return at
        theta = self.balanced(at.theta)
        return at._replace(theta=theta, objective=at.half_deviance + self.penalty(theta, stage))

    def step_work(self, starts: int) -> float:
        return step_work(self.layout, starts)

    def spectral_map(self, random: np.random.Generator) -> Points:
        return first_guess.spectral_map(self.structure, self.grid, self.groups, self.unit)

    def with_effects(self, theta: Floats) -> Floats:
        points = self.layout.expand(theta)
        points.row_effects[...] = points.column_effects[...] = 0
        for first in range(0, len(theta), self.batch_size):
            part = Points(*(side[first : first + self.batch_size] for side in points))
            logs = log_rates(self.interaction, part) + self.grid.offsets
            first_guess.match_totals(self.structure, self.grid, logs, part, self.unit)
        return self.layout.pack(points)

    def profiled_effects(self, points: Points) -> Floats:
        assert self.groups
        logs = log_rates(self.interaction, points) + self.grid.offsets
        return self.groups.shifts(np.where(self.grid.observed, logs, -np.inf))[0, :, :]
