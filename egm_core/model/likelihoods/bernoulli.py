"""One trial in each cell, whose log rate is a log odds. It is a block of "yes" and "no"."""

import numpy as np
from scipy.special import expit

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods.base import LOWEST_LOG_RATIO, Likelihood
from egm_core.model.likelihoods.responses import Counts, Response

_CERTAIN = 40.0  # Past these log odds, log(1 + odds) is the log odds to the last digit.


class Bernoulli(Likelihood):
    words = "binary ties with a logistic link"
    ceiling = 1.0
    extreme = "that is tied to none or to all"

    def at(self, logs: Floats, counts: Counts) -> Response:
        """In the odds against what was observed, which keep their digits as they vanish."""
        signs = 1 - 2 * counts.values
        against = np.maximum(np.multiply(logs, signs, out=logs), LOWEST_LOG_RATIO, out=logs)
        odds = counts.masked(np.exp(np.minimum(against, _CERTAIN)), 0)
        losses = np.maximum(np.log1p(odds), counts.masked(against, 0), out=against)
        hits = 1 / (1 + odds)
        misses = np.multiply(odds, hits, out=odds)
        hits *= misses
        return Response(losses, np.multiply(misses, signs, out=misses), hits)

    def means(self, logs: Floats) -> Floats:
        return expit(logs)

    def variances(self, logs: Floats) -> Floats:
        return expit(logs) * expit(-logs)

    def saturated(self, counts: Floats) -> float:
        return 0.0

    def simulate(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        return (random.random(len(means)) < means) * 1.0

    def total(self, counted: float, observed: float) -> float:
        return observed

    def units(self, counts: Floats) -> Floats:
        return np.ones(len(counts))

    def without_one(self, count: float) -> float:
        return np.nan

    def misplaced(self, logs: Floats, counts: Floats) -> Floats:
        """A trial that leaves "yes" arrives at "no", which is not a cell of its own."""
        return 2 * super().misplaced(logs, counts)
