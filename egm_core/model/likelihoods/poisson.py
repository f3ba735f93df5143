"""Poisson counts: half the deviance is rate - count - count * log(rate / count)."""

import numpy as np
from scipy.special import gammaln, xlogy

from egm_core.arrays import Floats, Indices
from egm_core.model.likelihoods.base import LOWEST_LOG_RATIO, Counts, Groups, Likelihood, Response

_LEAST_CHANCE = 1e-300  # So that a group whose rates have all vanished still has chances.
_ROUNDING = 1e-12  # NumPy refuses chances whose sum is a hair above 1.


class Poisson(Likelihood):
    loglinear = True

    @property
    def words(self) -> str:
        return "Poisson counts"

    def respond(
        self, logs: Floats, counts: Counts | None, groups: Groups | None = None
    ) -> Response:
        """A group's best effect has a closed form: it reproduces the group's total."""
        # In ratios to the counts, the loss is a sum of small terms and not a difference of sums.
        if counts is not None:
            logs -= counts.log_reference
        anchors = groups.anchored(logs) if groups else None
        if counts is None:
            rates = np.exp(logs, out=logs)
        else:
            rates = np.exp(np.maximum(logs, LOWEST_LOG_RATIO))
            rates *= counts.reference
        shifts = None
        if groups:
            factors = groups.factors(rates)
            rates *= groups.spread(factors.astype(rates.dtype, copy=False))
            shifts = np.log(factors)
            if counts is not None:
                logs += groups.spread(shifts)
            if anchors is not None:
                shifts -= anchors
        if counts is None:
            return Response(rates, rates, rates, shifts)
        residuals = rates - counts.values
        logs *= counts.values
        return Response(np.subtract(residuals, logs, out=logs), residuals, rates, shifts)

    def at(self, logs: Floats, counts: Counts) -> Response:
        return self.respond(logs, counts)

    def means(self, logs: Floats) -> Floats:
        return np.exp(logs)

    variances = means

    def saturated(self, counts: Floats) -> float:
        if not counts.any():
            return 0.0
        # Most of a sparse table's counts are 1, and each of those adds -1.
        counts = counts[counts != 1] if (ones := int((counts == 1).sum())) else counts
        return float((xlogy(counts, counts) - counts - gammaln(counts + 1)).sum()) - ones

    def splits(self, counts: Floats) -> bool:
        """The parts of a whole Poisson count are Poisson again, and independent."""
        return not (counts % 1).any()

    def simulate(
        self, means: Floats, counts: Floats, fixed: Indices | None, random: np.random.Generator
    ) -> Floats:
        if fixed is None:
            return random.poisson(means) * 1.0
        order = np.argsort(fixed, kind="stable")
        sizes = np.bincount(fixed)
        # Flush right, because the last chance of each row takes up its rounding error.
        slots = np.empty(len(fixed), dtype=int)
        slots[order] = np.arange(len(fixed)) - np.repeat(np.cumsum(sizes), sizes)
        chances = np.zeros((len(sizes), sizes.max()))
        chances[fixed, slots] = means + _LEAST_CHANCE
        chances /= chances.sum(axis=1, keepdims=True) * (1 + _ROUNDING)
        totals = np.rint(np.bincount(fixed, counts)).astype(np.int64)
        return random.multinomial(totals, chances)[fixed, slots] * 1.0
