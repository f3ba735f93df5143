"""What a fit's variance function, V = a * mean + b * mean^2, says of its cells.

Errors, the bootstrap and the test of an axis all ask it. A cell's dispersion is V over the variance
that the likelihood gives it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods import Likelihood, Poisson
from egm_core.model.problem import Problem
from egm_core.schema.uncertainty import Noise

FEWEST_DF = 30  # With fewer, noise cannot be told from misfit.
_MOST_GRAINS = 1e17  # In a table. NumPy draws no count past 2^63.
_FINEST_GRAIN = 1e-3  # Of the typical dispersion. Amounts are simulated as multiples of a grain.


def model_noise(likelihood: Likelihood, factor: float = 1.0) -> Noise:
    """The likelihood's own variance, or a multiple of it."""
    return Noise(linear=factor, quadratic=factor * likelihood.clumping, factor=factor)


def is_a_multiple(noise: Noise, likelihood: Likelihood) -> bool:
    """Whether every cell has the same dispersion."""
    return noise.quadratic == noise.linear * likelihood.clumping


def dispersions(noise: Noise, likelihood: Likelihood, means: Floats) -> Floats:
    return (noise.linear + noise.quadratic * means) / (1 + likelihood.clumping * means)


def usual_dispersion(noise: Noise, problem: Problem) -> float:
    """Of a cell with the mean positive count. As a ridge, it is a standard normal prior."""
    mean = np.mean(problem.cells.counts, keepdims=True)
    return float(dispersions(noise, problem.likelihood, mean)[0])


def quantile(noise: Noise, confidence: float) -> float:
    """The half width of an interval, in standard errors."""
    level = (1 + confidence) / 2
    return float(stdtrit(noise.df, level) if noise.df else ndtri(level))


def may_be_misfit(noise: Noise, df: int) -> bool:
    """Whether a comparison should take the counts as the model does, and not as this noise."""
    return df < FEWEST_DF and not noise.of_amounts


class Simulator(NamedTuple):
    """Draws tables that have a fit's noise."""

    likelihood: Likelihood
    noise: Noise

    def draw(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        """Cells with the same number in `fixed` keep the total of their `counts`."""
        likelihood, noise = self
        if not noise.df:
            drawn = likelihood.simulate(means, counts, fixed, random)
            # Ties lie between a win and a loss, and so nearer to the mean.
            return drawn if noise.factor == 1 else means + (drawn - means) * noise.factor**0.5
        grain = self._grain(means)
        # What counting in grains leaves of the variance goes to the rates, as a gamma's.
        scales = noise.linear + noise.quadratic * means - grain
        varying = scales > 0
        rates = means.copy()
        rates[varying] = random.gamma(means[varying] / scales[varying], scales[varying])
        return grain * Poisson().simulate(rates / grain, counts / grain, fixed, random)

    def _grain(self, means: Floats) -> float:
        """What a drawn count is a multiple of. Counting in grains gives it this dispersion."""
        noise = self.noise
        if noise.of_amounts:
            grain = max(noise.linear, _FINEST_GRAIN * noise.factor)
        else:
            grain = min(max(noise.linear, noise.factor), 1)
        return max(grain, float(means.sum()) / _MOST_GRAINS)
