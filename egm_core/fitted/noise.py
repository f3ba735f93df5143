"""A fit's variance function, V = a * the model's variance + b * mean^2.

Errors, the bootstrap and the test of an axis all ask it. Over the model's own variance it is the
cell's dispersion, a + b * information, where a Poisson cell's information is its mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.observed import Observed, sampled_cells
from egm_core.model.cells import Places
from egm_core.model.design import Design
from egm_core.model.likelihoods import Likelihood
from egm_core.model.points import SIDES
from egm_core.schema.uncertainty import Noise

FEWEST_DF = 30  # With fewer, noise cannot be told from misfit.
_ENOUGH_CELLS = 20_000  # So many fix a variance to about 2%.
_SAMPLED_SHARE = 0.02  # Of a larger table. Its cells are mostly zeros, which say little.
_HIGHEST_LEVERAGE = 0.9  # A crude leverage must not make a cell seem to be fitted exactly.
_REWEIGHTINGS = 4  # Each leaves about a fifth of the error in a and b.
# A count's excess kurtosis is this times its variance over its squared mean. It is 1 for Poisson
# counts and 6 for gamma amounts.
_KURTOSIS = 3.0
_LEAST_DISPERSION = 1e-12  # In typical counts. It keeps a perfect fit's weights finite.
_FINEST_GRAIN = 1e-3  # Of the typical dispersion. Amounts are simulated as multiples of a grain.


def dispersions(noise: Noise, information: Floats) -> Floats:
    """Each cell's variance over the model's own."""
    return noise.linear + noise.quadratic * information


def usual_dispersion(noise: Noise, design: Design) -> float:
    """Of a cell with the mean positive count. As a ridge, it is a standard normal prior."""
    mean = design.cells.total / len(design.cells.counts)
    return noise.linear + noise.quadratic * mean / (1 + design.problem.likelihood.clumping * mean)


def quantile(noise: Noise, confidence: float) -> float:
    """The half width of an interval, in standard errors."""
    level = (1 + confidence) / 2
    return float(stdtrit(noise.df, level) if noise.df else ndtri(level))


def noise_for_comparing(noise: Noise, df: int) -> Noise:
    """Poisson, if a fit leaves so few df that its misfit would pass for noise."""
    return Noise() if noise.df and df < FEWEST_DF and not noise.of_amounts else noise


def has_amounts(design: Design) -> bool:
    """Whether the table has fractions that are not shares of contests."""
    halves = design.task.halves
    if not design.problem.can_clump or (halves and halves.evenness.any()):
        return False
    counts = design.cells.counts
    return bool((counts != np.rint(counts)).any())


def parameters_used(fit: Fit, identified: int) -> float:
    """The df that the fit takes from the residuals. A penalty leaves a share of each."""
    if not fit.penalty or fit.estimator.by_row:
        return identified
    information = fit.kernel.diagonal(fit.theta, FINAL_SMOOTHING)[1]
    ridge = fit.penalty * fit.kernel.layout.ridge
    held_share = ratio(ridge, information + ridge).sum() / max(len(ridge), 1)
    groups = np.count_nonzero(fit.design.cells.totals) * fit.kernel.predictor.effects.profiled
    return float(identified - held_share * (identified - groups))


class Simulator(NamedTuple):
    """Draws tables that have a fit's noise."""

    likelihood: Likelihood
    noise: Noise

    @property
    def grain(self) -> float:
        """A drawn count is a multiple of this."""
        noise = self.noise
        return max(noise.linear, _FINEST_GRAIN * noise.factor) if noise.of_amounts else 1.0

    def draw(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        """Cells with the same number in `fixed` keep the total of their `counts`."""
        likelihood, noise = self
        grain = self.grain
        information = means / (1 + likelihood.clumping * means)
        # What the likelihood's own draw leaves of the variance goes to the rates, as a gamma's.
        scales = dispersions(noise, information) - grain
        scales *= 1 + likelihood.clumping * means
        varying = scales > 0
        rates = means.copy()
        rates[varying] = random.gamma(means[varying] / scales[varying], scales[varying])
        drawn = grain * likelihood.simulate(rates / grain, counts / grain, fixed, random)
        if noise.factor < grain:  # As with ties, which lie between a win and a loss.
            return np.asarray(means + (drawn - means) * np.sqrt(noise.factor / grain))
        return drawn


def fitted_noise(fit: Fit, df: int) -> Noise:
    """By weighted least squares on the squared Pearson residuals, allowing for leverage."""
    cells = fit.design.cells
    likelihood = fit.design.problem.likelihood
    wanted = max(_ENOUGH_CELLS, _SAMPLED_SHARE * cells.n_observed)
    sample = sampled_cells(cells, fit.parameters, wanted)
    least = _LEAST_DISPERSION * cells.total / len(cells.counts)
    information = likelihood.information(sample.logs)
    squares = likelihood.pearson(sample.logs, sample.counts) ** 2

    observed = round(cells.weight * cells.n_observed)
    used = parameters_used(fit, observed - df)
    design = _expected_squares(fit, sample, information, used)
    leverages = 1 - design[0] + 1 / len(squares)  # They must not all be 0.
    if len(squares) == cells.n_observed:  # Then the leverages' sum is known.
        design *= (observed - used) / (cells.weight * design[0].sum())

    coefficients = np.array([squares.sum() / design[0].sum(), 0.0])
    for _ in range(_REWEIGHTINGS):
        dispersion = coefficients[0] + coefficients[1] * information + least
        expected = coefficients @ design + least * design[0]
        # A cell's residual has 1 - leverage of a df, and less if its tails are long.
        precision = design[0] * information / (2 * information + _KURTOSIS * dispersion)
        weighted = design * ratio(precision, expected**2)
        normal = weighted @ design.T
        coefficients = _nonnegative_solution(normal, weighted @ squares)

    typical = np.array([1, leverages @ information / leverages.sum()])
    factor = max(float(coefficients @ typical), least)
    variance = typical @ _inverse(normal) @ typical / cells.weight
    satterthwaite = 2 * factor**2 / variance
    return Noise(
        linear=coefficients[0],
        quadratic=coefficients[1],
        factor=factor,
        of_amounts=has_amounts(fit.design),
        df=float(np.clip(satterthwaite, 1, observed - used)),
    )


def _expected_squares(fit: Fit, sample: Observed, information: Floats, used: float) -> Floats:
    """(2, cells): what a and what b add to each squared Pearson residual.

    A row's own parameters take a share h of a cell's noise away, and pass it as much of the noise
    of the row's other cells. A column's do likewise. With effects alone, that is exact.
    """
    cells = fit.design.cells
    places = Places(sample.i, sample.j)
    means = fit.design.problem.likelihood.means(sample.logs)
    per_line = _parameters_per_line(fit, used)
    sets = [
        (sample.i, cells.totals.sum(axis=1), per_line[0]),
        (sample.j, cells.transposed.totals.sum(axis=1), per_line[1]),
    ]
    if fit.kernel.predictor.effects.profiled:
        sets.append((cells.groups(places), cells.totals.ravel(), 1.0))
    design = np.array([np.ones(len(means)), information])
    for members, totals, parameters in sets:
        leverages = (parameters * ratio(means, totals[members])).clip(max=_HIGHEST_LEVERAGE)
        squares = sums(members, information**2, len(totals))
        typical = ratio(squares, sums(members, information, len(totals)))[members]
        others = np.maximum(ratio(typical, information) - leverages, 0)
        design[0] *= 1 - leverages
        design[1] *= (1 - leverages) ** 2 + leverages * others
    return design


def _parameters_per_line(fit: Fit, used: float) -> Floats:
    """For a row and for a column. Those that several lines share are divided among them."""
    layout = fit.kernel.layout
    cells = fit.design.cells
    free = layout.stiffness == 0
    counts = np.array([free[layout.shared :].sum(), free[: layout.shared].sum()], dtype=float)
    if layout.predictor.tied:
        counts[:] = free.sum() / (2 * cells.weight)
    if fit.penalty:
        groups = np.count_nonzero(cells.totals) * layout.predictor.effects.profiled
        counts *= min((used - groups) / max(free.sum(), 1), 1)
    return np.array([counts[side] / cells.shape[side] for side in SIDES])


def _nonnegative_solution(normal: Floats, right: Floats) -> Floats:
    """Of two normal equations: both coefficients, or else the one that does better alone."""
    both = _inverse(normal) @ right
    if (both >= 0).all():
        return np.asarray(both)
    alone = ratio(right, normal.diagonal())
    return np.where(np.arange(2) == (alone * right).argmax(), alone, 0.0)


def _inverse(normal: Floats) -> Floats:
    """It is singular if all the means are equal. Then a and b share the variance."""
    scales = np.sqrt(np.outer(normal.diagonal(), normal.diagonal()))
    return ratio(np.linalg.inv(ratio(normal, scales) + 1e-9 * np.eye(2)), scales)
