"""Counts whose variance is mean + mean^2 / theta: Poisson counts at rates that vary as a gamma."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import betaln

from egm_core.arrays import Floats, Indices, log1p, sum_of_log1p, tallied
from egm_core.model.likelihoods.base import LOWEST_LOG_RATIO, Likelihood, filled_cells
from egm_core.model.likelihoods.poisson import Poisson
from egm_core.model.likelihoods.responses import Counts, Groups, Response
from egm_core.model.likelihoods.sparse import Share, SparseCounts, SparseLoss

_FIRST_GUESS = 5.0  # Mild enough for a map to show, and wide enough that no one cell rules it.
_LEAST = 1e-4  # The least theta that a request may give, too.
_MOST = 1e4  # Times the largest mean. No variance is then a ten-thousandth above Poisson's.
_SETTLED = 1e-5  # In the logarithm of theta.
_SHIFT = 0.004  # Of that logarithm, for differences. They err by its square.
_LAST_STEP = 0.01  # Newton's step leaves about its square.
_MOST_STEPS = 6
_PLAIN_BOWL = 4.0  # The curvature at which the logarithm's standard error is a half.


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    theta: float = _FIRST_GUESS
    estimated: bool = True

    @property
    def dispersion(self) -> float:
        return self.theta

    @property
    def words(self) -> str:
        how = "estimated by the Cox-Reid adjusted profile likelihood" if self.estimated else "fixed"
        return f"negative binomial counts (theta = {self.theta:.4g}, {how})"

    @property
    def sparse(self) -> SparseLoss:
        return _SparseNegativeBinomial(self)

    def at(self, logs: Floats, counts: Counts) -> Response:
        """In ratios to the counts, as for Poisson."""
        logs -= counts.log_reference
        means = np.exp(np.maximum(logs, LOWEST_LOG_RATIO)) * counts.reference
        gaps = means - counts.values
        weights = counts.values + self.theta
        shares = means + self.theta
        logs *= counts.values
        losses = weights * log1p(gaps / weights) - logs
        shares = np.divide(self.theta, shares, out=shares)
        return Response(losses, gaps * shares, means * shares * shares * (weights / self.theta))

    def means(self, logs: Floats) -> Floats:
        return np.exp(logs)

    def variances(self, logs: Floats) -> Floats:
        means = np.exp(logs)
        return means * (1 + means / self.theta)

    def information(self, logs: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (np.exp(-logs) + self.clumping))

    def misfit(self, logs: Floats, counts: Floats | None) -> Floats:
        """For zeros, each sum has a short form."""
        if counts is not None:
            return super().misfit(logs, counts)
        means = np.exp(logs, out=logs)
        odds = means / self.theta
        deviance = 2 * self.theta * log1p(odds).sum()
        pearson = (means / (1 + odds)).sum()
        excess = pearson * (1 + self.clumping)
        return np.array([deviance, pearson, means.sum() / 2, excess, filled_cells(means)])

    def saturated(self, counts: Floats) -> float:
        n, times = tallied(counts)
        return float(times @ (_log_ways(n, self.theta) - _least_losses(n, self.theta)))

    def simulate(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        rates = means * random.gamma(self.theta, 1 / self.theta, len(means))
        return Poisson().simulate(rates, counts, fixed, random)

    def tuned(self, logs: Floats, counts: Floats, leverages: Floats) -> Likelihood:
        """Half the log determinant of X'WX changes as the leverages times half of each log weight.

        So this has the adjusted profile likelihood's slope, and repeating it finds the maximum.
        """
        means = np.exp(logs)
        exposures = counts - leverages / 2
        n, times = tallied(counts)

        def loss(log_theta: float) -> float:
            """But for a constant."""
            theta = float(np.exp(log_theta))
            of_means = (exposures + theta) @ log1p(means / theta)
            return float(of_means + times @ (n * log_theta - _log_ways(n, theta)))

        bounds = np.log(_LEAST), np.log(_MOST) + max(logs.max(), 0)
        best = _nearby_minimum(loss, np.log(self.theta), bounds)
        if best is None:
            found = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": _SETTLED})
            if loss(bounds[1]) <= found.fun + _SETTLED:
                return _NoSpread()
            best = found.x
        return NegativeBinomial(float(np.exp(best)))

    def reported(self, dispersion: float | None) -> Likelihood:
        return _NoSpread() if dispersion is None else NegativeBinomial(dispersion, self.estimated)


def _log_ways(counts: Floats, theta: float) -> Floats:
    """Of the binomial coefficient in the chance of each count above 0."""
    return np.asarray(-betaln(counts, theta) - np.log(counts))


def _least_losses(counts: Floats, theta: float) -> Floats:
    """Minus the logarithm of the rest of that chance, at a mean that is the count."""
    return counts * log1p(theta / counts) + theta * log1p(counts / theta)


def _nearby_minimum(
    loss: Callable[[float], float], at: float, bounds: tuple[float, float]
) -> float | None:
    """By Newton's steps on differences, if the loss is plainly a bowl there."""
    for _ in range(_MOST_STEPS):
        below, here, above = (loss(at + shift) for shift in (-_SHIFT, 0, _SHIFT))
        curvature = (below - 2 * here + above) / _SHIFT**2
        if not curvature > _PLAIN_BOWL:
            return None
        step = (below - above) / (2 * _SHIFT * curvature)
        at += min(max(step, -1), 1)
        if not bounds[0] < at < bounds[1]:
            return None
        if abs(step) < _LAST_STEP:
            return at
    return None


class _SparseNegativeBinomial(SparseLoss):
    """With p = mean / (mean + theta), every cell loses -theta log(1 - p), and a count -n log p."""

    def __init__(self, likelihood: NegativeBinomial) -> None:
        super().__init__(likelihood.respond)
        self._theta = likelihood.theta

    def share(
        self, logs: Floats, counts: SparseCounts, groups: Groups | None, *, curvature: bool
    ) -> Share:
        if groups:
            whole = super().share(logs, counts, groups, curvature=curvature)
            return whole._replace(loss=whole.loss - self.constant(counts.values))
        counted = counts.positions.astype(np.intp, copy=False)
        n = counts.values.astype(logs.dtype, copy=False)
        odds = np.exp(logs, out=logs)
        odds /= self._theta
        loss = self._theta * sum_of_log1p(odds)
        loss += (n * log1p(1 / odds.take(counted))).sum(dtype=float)
        complements = 1 / (1 + odds)
        chances = np.multiply(odds, complements, out=odds)
        pulls = n * complements.take(counted)
        slopes = self._theta * chances
        curvatures = slopes
        if curvature:
            curvatures = slopes * complements
            curvatures.reshape(-1)[counted] += pulls * chances.take(counted)
        slopes.put(counted, slopes.take(counted) - pulls)
        return Share(float(loss), slopes, curvatures, None)

    def constant(self, counts: Floats) -> float:
        return -float(_least_losses(counts, self._theta).sum())


class _NoSpread(Poisson):
    """Where theta has run off to infinity."""

    estimated = True

    @property
    def words(self) -> str:
        return "Poisson counts (the limit of the negative binomial, whose theta is infinite)"

    def tuned(self, logs: Floats, counts: Floats, leverages: Floats) -> Likelihood:
        return NegativeBinomial().tuned(logs, counts, leverages)
