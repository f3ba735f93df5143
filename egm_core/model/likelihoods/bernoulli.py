"""One trial in each cell, whose log rate is a log odds. It is a block of "yes" and "no"."""

import numpy as np
from scipy.special import expit

from egm_core.arrays import Floats, Indices, log1p
from egm_core.model.likelihoods.base import LOWEST_LOG_RATIO, Likelihood
from egm_core.model.likelihoods.responses import Counts, Groups, Response
from egm_core.model.likelihoods.sparse import Share, SparseCounts, SparseLoss

_CERTAIN = 40.0  # Past these log odds, log(1 + odds) is the log odds to the last digit.


class Bernoulli(Likelihood):
    words = "binary ties with a logistic link"
    ceiling = 1.0
    extreme = "that is tied to none or to all"

    @property
    def sparse(self) -> SparseLoss:
        return _SparseBernoulli(self.respond)

    def at(self, logs: Floats, counts: Counts) -> Response:
        """In the odds against what was observed, which keep their digits as they vanish."""
        signs = 1 - 2 * counts.values
        losses, misses, curvatures, _ = _of_odds_against(np.multiply(logs, signs, out=logs))
        misses *= signs
        return Response(*(counts.masked(part, 0) for part in (losses, misses, curvatures)))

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


def _of_odds_against(logs: Floats) -> Response:
    """The response of a zero. It overwrites the log odds."""
    np.maximum(logs, LOWEST_LOG_RATIO, out=logs)
    odds = np.exp(np.minimum(logs, _CERTAIN))
    losses = np.maximum(log1p(odds), logs, out=logs)
    hits = 1 / (1 + odds)
    misses = np.multiply(odds, hits, out=odds)
    hits *= misses
    return Response(losses, misses, hits)


class _SparseBernoulli(SparseLoss):
    """A one is a zero with the odds reversed."""

    def share(
        self, logs: Floats, counts: SparseCounts, groups: Groups | None, *, curvature: bool
    ) -> Share:
        if groups:
            return super().share(logs, counts, groups, curvature=curvature)
        logs.reshape(-1)[counts.positions] *= -1
        losses, slopes, curvatures, _ = _of_odds_against(logs)
        slopes.reshape(-1)[counts.positions] *= -1
        return Share(float(losses.sum(dtype=float)), slopes, curvatures, None)
