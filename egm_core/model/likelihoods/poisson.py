"""Poisson counts: half the deviance is rate - count - count * log(rate / count)."""

import numpy as np
from scipy.special import gammaln

from egm_core.arrays import Floats, Indices, tallied
from egm_core.model.likelihoods.base import (
    LEAST_VARIANCE,
    LOWEST_LOG_RATIO,
    Likelihood,
    filled_cells,
)
from egm_core.model.likelihoods.responses import Counts, Groups, Response, beyond_groups
from egm_core.model.likelihoods.sparse import Share, SparseCounts, SparseLoss

_LEAST_CHANCE = 1e-300  # So that a group whose rates have all vanished still has chances.
_ROUNDING = 1e-12  # NumPy refuses chances whose sum is a hair above 1.


class Poisson(Likelihood):
    loglinear = True

    @property
    def words(self) -> str:
        return "Poisson counts"

    @property
    def sparse(self) -> SparseLoss:
        return _SparsePoisson(self.respond)

    def respond(self, logs: Floats, counts: Counts, groups: Groups | None = None) -> Response:
        """A group's best effect has a closed form: it reproduces the group's total."""
        # In ratios to the counts, the loss is a sum of small terms and not a difference of sums.
        logs -= counts.log_reference
        anchors = groups.anchored(logs) if groups else None
        rates = np.exp(np.maximum(logs, LOWEST_LOG_RATIO))
        rates *= counts.reference
        shifts = None
        if groups:
            shifts = _match_totals(rates, groups)
            logs += groups.spread(shifts.astype(logs.dtype, copy=False))
            if anchors is not None:
                shifts -= anchors
        residuals = rates - counts.values
        logs *= counts.values
        return Response(np.subtract(residuals, logs, out=logs), residuals, rates, shifts)

    def at(self, logs: Floats, counts: Counts) -> Response:
        return self.respond(logs, counts)

    def means(self, logs: Floats) -> Floats:
        return np.exp(logs)

    variances = means

    def misfit(self, logs: Floats, counts: Floats | None) -> Floats:
        """Counts are positive. For zeros, all but the last sum are multiples of one total."""
        if counts is not None:
            return _misfit_of_positive(logs, counts)
        rates = np.exp(logs, out=logs)
        total = float(rates.sum())
        return np.array([2 * total, total, total / 2, total, filled_cells(rates)])

    def saturated(self, counts: Floats) -> float:
        if not counts.any():
            return 0.0
        n, times = tallied(counts)
        return float(times @ (n * np.log(n) - n - gammaln(n + 1)))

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


class _SparsePoisson(SparseLoss):
    """A zero costs one exp(), since its loss, its slope and its curvature are all its rate.

    Half the deviance is (rate - count) - count * log rate + count * log count. Those are the
    remainder, whose sum a kernel has for nothing, the share and the constant.
    """

    count_slope = -1.0
    zeros_curve_as_they_slope = True

    def share(
        self, logs: Floats, counts: SparseCounts, groups: Groups | None, *, curvature: bool
    ) -> Share:
        if not (groups or len(counts.positions)):
            rates = np.exp(logs, out=logs)
            return Share(0.0, rates, rates, None)
        counted = counts.positions.astype(np.intp, copy=False)
        loss = -float(counts.values @ logs.reshape(-1).take(counted))
        anchors = groups.anchored(logs) if groups else None
        rates = np.exp(logs, out=logs)
        shifts = None
        if groups:
            shifts = _match_totals(rates, groups)
            if anchors is not None:
                shifts -= anchors
            loss -= float(np.vdot(groups.totals, shifts))
        curvatures = rates
        if curvature:
            curvatures = beyond_groups(rates, groups) if groups else rates.copy()
        slopes = rates.reshape(-1)  # They take the rates' place.
        slopes[counted] = (slopes.take(counted) - counts.values).astype(rates.dtype, copy=False)
        return Share(loss, slopes.reshape(rates.shape), curvatures, shifts)

    def constant(self, counts: Floats) -> float:
        """At a rate of 1 the share is 0, so this is all of the loss but the slope."""
        losses, slopes, *_ = self._respond(np.zeros(len(counts)), Counts(counts), None)
        return float((losses - slopes).sum())

    def remainder(self, total_slope: float) -> float:
        return total_slope


def _misfit_of_positive(logs: Floats, counts: Floats) -> Floats:
    """As `Likelihood.misfit`, with one exp() in the place of four."""
    log_ratios = logs - np.log(counts)
    means = np.exp(log_ratios) * counts
    gaps = counts - means
    deviance = -2 * np.minimum(gaps + counts * log_ratios, 0).sum()
    inverses = 1 / np.maximum(means, LEAST_VARIANCE)
    squares = gaps * gaps
    misplaced = np.abs(gaps).sum() / 2
    excess = (squares - counts) @ inverses
    return np.array([deviance + 0.0, squares @ inverses, misplaced, excess, filled_cells(means)])


def _match_totals(rates: Floats, groups: Groups) -> Floats:
    """Scale each group's rates to its total, in place, and give the factors' logarithms."""
    factors = groups.factors(rates)
    rates *= groups.spread(factors.astype(rates.dtype, copy=False))
    return np.log(factors)
