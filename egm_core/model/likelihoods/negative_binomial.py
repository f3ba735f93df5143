"""Counts whose variance is mean + mean^2 / theta: Poisson counts at rates that vary as a gamma."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import betaln, expit

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods.base import LOWEST_LOG_RATIO, Likelihood
from egm_core.model.likelihoods.poisson import Poisson
from egm_core.model.likelihoods.responses import Counts, Response

_FIRST_GUESS = 5.0  # Mild enough for a map to show, and wide enough that no one cell rules it.
_LEAST = 1e-4  # The least theta that a request may give, too.
_MOST = 1e4  # Times the largest mean. No variance is then a ten-thousandth above Poisson's.
_SETTLED = 1e-5  # In the logarithm of theta.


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

    def at(self, logs: Floats, counts: Counts) -> Response:
        """In ratios to the counts, as for Poisson."""
        logs -= counts.log_reference
        means = np.exp(np.maximum(logs, LOWEST_LOG_RATIO)) * counts.reference
        gaps = means - counts.values
        weights = counts.values + self.theta
        shares = means + self.theta
        logs *= counts.values
        losses = weights * np.log1p(gaps / weights) - logs
        shares = np.divide(self.theta, shares, out=shares)
        return Response(losses, gaps * shares, means * shares * shares * (weights / self.theta))

    def means(self, logs: Floats) -> Floats:
        return np.exp(logs)

    def variances(self, logs: Floats) -> Floats:
        means = np.exp(logs)
        return means * (1 + means / self.theta)

    def information(self, logs: Floats) -> Floats:
        return np.asarray(self.theta * expit(logs - np.log(self.theta)))

    def saturated(self, counts: Floats) -> float:
        n = counts[counts > 0]
        theta = self.theta
        ways = -betaln(n, theta) - np.log(n)
        return float((ways - n * np.log1p(theta / n) - theta * np.log1p(n / theta)).sum())

    def simulate(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        rates = means * random.gamma(self.theta, 1 / self.theta, len(means))
        return Poisson().simulate(rates, counts, fixed, random)

    def tuned(self, logs: Floats, counts: Floats, leverages: Floats) -> Likelihood:
        """Half the log determinant of X'WX changes as the leverages times half of each log weight.

        So this has the adjusted profile likelihood's slope, and repeating it finds the maximum.
        """
        observed = Counts(counts)

        def loss(log_theta: float) -> float:
            tried = NegativeBinomial(float(np.exp(log_theta)))
            adjustment = leverages @ -np.log1p(np.exp(logs) / tried.theta) / 2
            return float(
                tried.at(logs.copy(), observed).losses.sum() - tried.saturated(counts) + adjustment
            )

        bounds = np.log(_LEAST), np.log(_MOST) + max(logs.max(), 0)
        best = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": _SETTLED})
        if loss(bounds[1]) <= best.fun + _SETTLED:
            return _NoSpread()
        return NegativeBinomial(float(np.exp(best.x)))

    def reported(self, dispersion: float | None) -> Likelihood:
        return _NoSpread() if dispersion is None else NegativeBinomial(dispersion, self.estimated)


class _NoSpread(Poisson):
    """Where theta has run off to infinity."""

    estimated = True

    @property
    def words(self) -> str:
        return "Poisson counts (the limit of the negative binomial, whose theta is infinite)"

    def tuned(self, logs: Floats, counts: Floats, leverages: Floats) -> Likelihood:
        return NegativeBinomial().tuned(logs, counts, leverages)
