"""The function to minimise, evaluated for many starts at once."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.gauge import principal_axes
from egm_core.geometry import Derivatives, interaction_for, log_rates
from egm_core.model import Geometry
from egm_core.solver.layout import Layout
from egm_core.structure import Points, Structure

# Smaller rates make no difference to any sum, and would become slow subnormals in products.
_LOWEST_LOG_RATIO = -150.0
# Past this many second derivatives a batch leaves the cache, and gains nothing from being one.
_BATCH_ENTRIES = 150_000


class Stage(NamedTuple):
    """One member of the family of functions that leads to the one wanted."""

    penalty: float
    smoothing: float = 0.0


class Evaluation(NamedTuple):
    theta: Floats  # (starts, parameters)
    rates: Floats  # (starts, n, m); 0 in cells that are not observed.
    half_deviance: Floats
    objective: Floats  # With the penalty.


class Problem:
    def __init__(
        self,
        structure: Structure,
        counts: Floats,
        observed: Mask,
        offsets: Floats,
        *,
        penalised_effects: bool = False,
    ) -> None:
        self.structure = structure
        self.counts = np.ascontiguousarray(counts)
        self.observed = np.ascontiguousarray(observed)
        self.offsets = np.ascontiguousarray(offsets)
        self.penalised_effects = penalised_effects
        self.layout = Layout(structure, *counts.shape, penalised_effects=penalised_effects)
        self.interaction = interaction_for(structure.geometry, tied=structure.tied_coordinates)
        self.has_kinks = structure.geometry is Geometry.DISTANCE

        positive = self.counts > 0
        self.total = float(counts.sum())
        # Tolerances and trial penalties are in this unit, so that rescaling the counts does
        # not change the path to the maximum.
        self.unit = self.total / int(positive.sum())
        self.noise = 1e-15 * self.total  # The objective's rounding error.
        entries = counts.size * (structure.dimensions + 1) ** 2
        self.batch_size = max(1, _BATCH_ENTRIES // entries)
        # Rates are computed as ratios to the counts. The deviance is then a sum of small terms,
        # not a difference of large sums.
        reference = np.where(positive, self.counts, self.unit)
        self._shift = np.where(self.observed, self.offsets - np.log(reference), -1e300)
        self._reference = reference * self.observed
        self._flat_counts = self.counts.ravel()

        # The effect that is minimised out in closed form after every step.
        self._profiled: tuple[slice, tuple[int, ...]] | None = None
        if self.layout.has_level:
            self._profiled = self.layout.level, (1, 2)
        elif structure.row_effects:
            self._profiled = self.layout.row_effects, (2,)
        elif structure.column_effects:
            self._profiled = self.layout.column_effects, (1,)
        if self._profiled:
            self._totals = self.counts[None].sum(axis=self._profiled[1], keepdims=True)

    def evaluate(self, theta: Floats, stage: Stage) -> Evaluation:
        """Half the deviance, sum(count * log(count / rate) - count + rate), and the penalty.

        Updates the profiled effect in `theta`. A point that overflows gets NaN or infinity.
        """
        log_ratios = log_rates(self.interaction, self.layout.expand(theta), stage.smoothing)
        log_ratios += self._shift
        rates = np.exp(np.maximum(log_ratios, _LOWEST_LOG_RATIO))
        rates *= self._reference
        if self._profiled:
            part, axes = self._profiled
            fitted = rates.sum(axis=axes, keepdims=True)
            factors = np.where(self._totals > 0, self._totals / fitted, 1.0)
            rates *= factors
            log_factors = np.log(factors)
            log_ratios += log_factors
            theta[:, part] += log_factors.reshape(len(theta), -1)
        half_deviance = (rates - self.counts).sum(axis=(1, 2))
        half_deviance -= log_ratios.reshape(len(theta), -1) @ self._flat_counts
        return Evaluation(theta, rates, half_deviance, half_deviance + self._penalty(theta, stage))

    def derivatives(self, at: Evaluation, stage: Stage) -> tuple[Floats, Derivatives]:
        """The objective's gradient in the free parameters, and the deviance's derivatives."""
        points = self.layout.expand(at.theta)
        residuals = at.rates - self.counts
        derivatives = self.interaction.derivatives(points, at.rates, residuals, stage.smoothing)
        gradient = self.layout.pull(derivatives.gradient)
        gradient += (stage.penalty * self.layout.ridge) * at.theta
        return gradient, derivatives

    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        """The objective's largest absolute derivative at one start's parameters."""
        at = self.evaluate(theta[None].copy(), stage)
        points = self.layout.expand(at.theta)
        gradient = self.interaction.gradient(points, at.rates - self.counts, stage.smoothing)
        total = self.layout.pull(gradient) + stage.penalty * self.layout.ridge * at.theta
        return float(np.abs(total).max(initial=0))

    def bend(self, at: Evaluation, change: Floats, stage: Stage) -> Floats:
        """The gradient that a step creates only because the log rates are not linear in it."""
        starts, probe = len(change), 0.2
        theta = np.concatenate([at.theta, at.theta + probe * change, at.theta - probe * change])
        points = self.layout.expand(theta)
        values = self.interaction.values(points.x, points.y, stage.smoothing)
        here, ahead, behind = values.reshape(3, *at.rates.shape)
        weights = (ahead + behind - 2 * here) * (at.rates * (0.5 / probe**2))
        points = Points(points.rows[:starts], points.columns[:starts])
        return self.layout.pull(self.interaction.gradient(points, weights, stage.smoothing))

    def balanced(self, theta: Floats) -> Floats:
        """The same fitted values from the shortest coordinates."""
        n_rows, n_columns = self.counts.shape
        points = self.layout.expand(theta)
        return self.layout.pack(
            principal_axes(self.structure, points, np.ones(n_rows), np.ones(n_columns))
        )

    def rebalanced(self, at: Evaluation, stage: Stage) -> Evaluation:
        """Take the part of the penalty that costs no deviance, in one jump.

        An inner product's stretches are curves, along which Newton steps would crawl.
        """
        inner_product = self.structure.geometry is Geometry.INNER_PRODUCT
        if not (inner_product and stage.penalty) or self.penalised_effects:
            return at
        theta = self.balanced(at.theta)
        objective = at.half_deviance + self._penalty(theta, stage)
        return Evaluation(theta, at.rates, at.half_deviance, objective)

    def _penalty(self, theta: Floats, stage: Stage) -> Floats:
        return (0.5 * stage.penalty) * ((theta * theta) @ self.layout.ridge)

    def step_work(self, starts: int) -> float:
        """A rough cost of one step, in microseconds of a typical core, from the sizes alone."""
        q = self.structure.dimensions + 1
        entries = self.counts.size * q * q
        dense = self.layout.shared if self.layout.rows_are_private else self.layout.size
        return 200 + starts * (10 + entries * (0.008 + 2e-5 * dense) + 1e-5 * dense**3)
