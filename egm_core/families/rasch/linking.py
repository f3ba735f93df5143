"""Put calibrations of the same items on one scale, and test where they differ.

The link is made by the items that agree, so that neither a gap in ability nor a biased item makes
a fair one seem to differ. All are linked by the same weights, so they stay independent.

A *stack* is (1 + moves, items, slots): a calibration's parameters, and then the same a small step
along each of its moves. Whatever is done to a stack is thereby done to its covariance.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtrc

from egm_core.arrays import Floats, Indices, Mask, listed, ratio
from egm_core.families.rasch.calibration import STEP, Calibration
from egm_core.families.rasch.details import ItemTests
from egm_core.families.rasch.scale import Scale
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.model.item_response import score_ranges, steepness
from egm_core.runtime.monitor import Monitor

_SUSPECT = 0.01  # An item with a lower p-value is no part of the link.
_MOST_ROUNDS = 10  # Of choosing the link's items. It nearly always settles in three.
_NO_VARIANCE = 1e-9  # Less is that of a direction which the link itself fixes.
_NO_PRECISION = 1e-9  # As a share of the largest.
_MOVING = 0.02  # A flat move is about a standard error long, and its noise is far below this share.


def deviations(stack: Floats) -> Floats:
    """(moves, ...): vectors whose outer products add up to the covariance of its first entry."""
    return np.asarray((stack[1:] - stack[0]) / STEP)


class ItemSlots(NamedTuple):
    """The numbers by which items are compared: an intercept for each score, then the slopes.

    Score k's intercept is the mean, over the steps up to k, of slope * threshold. The likelihood
    is far nearer to quadratic in those than in thresholds.
    """

    n_all_items: int
    items: Indices  # Those that are compared.
    pattern: Mask  # (items, dimensions)
    lowest: Indices  # (items,): each one's lowest score in use.
    highest: Indices
    n_steps: Floats  # (items, scores): from the lowest score, or 0 for one that is not in use.
    has_slopes: bool

    @classmethod
    def of(cls, test: ScoredTest, scale: Scale, compared: Mask) -> Self:
        """With the scores that this scale has."""
        items = np.flatnonzero(compared)
        effects = scale.effects[items]
        lowest, highest = score_ranges(effects)
        n_steps = (np.arange(effects.shape[1]) - lowest[:, None]) * np.isfinite(effects) * 1.0
        pattern = test.pattern[items]
        return cls(len(compared), items, pattern, lowest, highest, n_steps, test.has_slopes)

    def stack(self, scales: Sequence[Scale]) -> Floats:
        effects = np.array([scale.effects[self.items] for scale in scales])
        effects[:, ~np.isfinite(effects[0])] = 0
        of_lowest = effects[:, np.arange(len(self.items)), self.lowest, None]
        slopes = np.array([scale.loadings[self.items] for scale in scales])
        return np.concatenate([ratio(of_lowest - effects, self.n_steps), slopes], axis=2)

    def intercepts(self, stack: Floats) -> Floats:
        """(..., items, scores)"""
        return stack[..., : self.n_steps.shape[1]]

    def slopes(self, stack: Floats) -> Floats:
        """(..., items, dimensions)"""
        return stack[..., self.n_steps.shape[1] :]

    def locations(self, stack: Floats) -> Floats:
        """(..., items): the highest scores' intercepts, which are slope * difficulty."""
        return stack[..., np.arange(len(self.items)), self.highest]

    def steepness(self, stack: Floats) -> Floats:
        """(..., items)"""
        slopes = self.slopes(stack)
        if not self.has_slopes:
            return np.ones(slopes.shape[:-1])
        return steepness(slopes.reshape(-1, slopes.shape[-1])).reshape(slopes.shape[:-1])

    def difficulties(self, stack: Floats) -> Floats:
        """(..., items)"""
        return np.asarray(self.locations(stack) / self.steepness(stack))

    def spread_out(self, values: Floats) -> Any:
        """A list for all the test's items, with None for those that are not compared."""
        of_all = np.full(self.n_all_items, np.nan)
        of_all[self.items] = values
        return listed(of_all)


class Overall(NamedTuple):
    """Wald's test that no item differs, as if the weights were frequencies."""

    statistic: float
    df: int
    design_effect: float  # Rao and Scott's: what it, or a likelihood ratio, is to be divided by.


class Comparison:
    """Of calibrations with one another, on the `reference` scale. A lone one is held to that."""

    def __init__(
        self,
        slots: ItemSlots,
        calibrations: Sequence[Calibration],
        reference: Scale,
        monitor: Monitor,
    ) -> None:
        self._slots = slots
        self._calibrations = calibrations
        self._monitor = monitor
        self._stacks = [slots.stack([one.scale, *one.sampled]) for one in calibrations]
        self.reference = slots.stack([reference])[0]
        self._every_item = np.ones(len(slots.items), dtype=bool)
        # The link weights an item by its precision, which is known once there is some link.
        self._variances = np.ones(self.reference.shape)
        roughly = self._all_linked(self._every_item)
        self._variances = np.sum([(deviations(stack) ** 2).sum(axis=0) for stack in roughly], 0)

    def _linked(self, stack: Floats, link: Mask) -> Floats:
        """With the unit and the origin at which the link's items agree with the reference."""
        slots = self._slots
        precisions = link[:, None] / self._variances.clip(_NO_VARIANCE)
        known_slopes = slots.slopes(self.reference)
        slopes = slots.slopes(stack)
        if slots.has_slopes:
            weights = slots.slopes(precisions) * known_slopes
            units = (weights * slopes).sum(axis=1) / (weights * known_slopes).sum(axis=0)
            slopes = slopes / units[:, None]
        weights = slots.locations(precisions)[:, None] * known_slopes
        gaps = (slots.locations(self.reference) - slots.locations(stack)) @ weights
        origins = np.linalg.pinv(weights.T @ slopes) @ gaps[..., None]
        intercepts = slots.intercepts(stack) + (slopes @ origins) * (slots.n_steps > 0)
        return np.concatenate([intercepts, slopes], axis=2)

    def _all_linked(self, link: Mask) -> list[Floats]:
        self._monitor.check_in()
        return [self._linked(stack, link) for stack in self._stacks]

    @cached_property
    def is_identified(self) -> bool:
        """Whether each calibration fixes all but the origin and the unit."""
        for one in self._calibrations:
            stack = self._linked(self._slots.stack([one.scale, *one.flat]), self._every_item)
            if (np.abs(deviations(stack)) > _MOVING * self._variances**0.5 + STEP).any():
                return False
        return True

    def linked_fairly(self) -> list[Floats]:
        """The stacks, linked by the items that do not differ. Those are taken to be a majority."""
        link = self._majority(self._distances_from_the_median())
        for _ in range(_MOST_ROUNDS):
            linked = self._all_linked(link)
            statistics, df = self._wald(linked)
            p_values = chdtrc(df.clip(1), statistics)
            fair = (p_values > _SUSPECT) | self._majority(statistics / df.clip(1))
            if (fair == link).all():
                break
            link = fair
        return linked

    def _majority(self, distances: Floats) -> Mask:
        """The nearest items: just over half of those on each dimension."""
        order = np.argsort(distances, kind="stable")
        chosen = np.zeros(len(order), dtype=bool)
        for measures in self._slots.pattern[order].T:
            chosen[order[measures][: measures.sum() // 2 + 1]] = True
        return chosen

    def _distances_from_the_median(self) -> Floats:
        """(items,): how much each differs, if the median item on the same dimensions does not."""
        slots = self._slots
        estimates = self._estimates(self._all_linked(self._every_item))
        gaps = slots.locations(estimates - estimates.mean(axis=0))
        slopes = slots.steepness(self.reference)
        _, kinds = np.unique(slots.pattern, axis=0, return_inverse=True)
        for kind in range(kinds.max() + 1):
            alike = kinds.ravel() == kind
            shifts = np.median(gaps[:, alike] / slopes[alike], axis=1, keepdims=True)
            gaps[:, alike] -= shifts * slopes[alike]
        return np.asarray(
            (gaps**2).sum(axis=0) / slots.locations(self._variances).clip(_NO_VARIANCE)
        )

    def _estimates(self, linked: list[Floats]) -> Floats:
        """(two or more, items, slots): those that are compared."""
        estimates = [stack[0] for stack in linked]
        return np.array(estimates if len(estimates) > 1 else [self.reference, *estimates])

    def _wald(self, linked: list[Floats]) -> tuple[Floats, Indices]:
        """Each item's statistic, and its degrees of freedom."""
        covariances = np.array([_covariances(deviations(stack)) for stack in linked])
        precisions, ranks = _inverse(covariances)
        gaps = np.array([stack[0] for stack in linked]) - self.reference
        if len(linked) == 1:
            return np.einsum("gik,gikl,gil->i", gaps, precisions, gaps), ranks[0]
        statistics, pooled_ranks, _ = _heterogeneity(gaps, precisions)
        return statistics, ranks.sum(axis=0) - pooled_ranks

    def item_tests(self, linked: list[Floats] | None) -> ItemTests:
        """Of these stacks. With none, no item has a test."""
        spread_out = self._slots.spread_out
        statistics = df = differences = np.full(len(self._slots.items), np.nan)
        if linked:
            of_all, counts = self._wald(linked)
            statistics = np.where(counts > 0, of_all, np.nan)
            df = np.where(counts > 0, counts, np.nan)
            by_group = self._slots.difficulties(self._estimates(linked))
            differences = by_group[1] - by_group[0] if len(by_group) == 2 else np.ptp(by_group, 0)
        p_values = chdtrc(df, statistics)
        return ItemTests(
            statistic=spread_out(statistics),
            df=spread_out(df),
            p_value=spread_out(p_values),
            adjusted_p_value=spread_out(holm(p_values)),
            difference=spread_out(differences),
        )

    def overall(self) -> Overall:
        """Of two or more. A sandwich of so many parameters is too noisy to be inverted."""
        in_use = np.hstack([self._slots.n_steps > 0, self._slots.pattern & self._slots.has_slopes])

        def covariance(stack: Floats) -> Floats:
            return np.asarray(_covariances(deviations(stack)[:, None, in_use])[0])

        linked = self._all_linked(self._every_item)
        nominal = (self._slots.stack([one.scale, *one.nominal]) for one in self._calibrations)
        covariances = [covariance(self._linked(stack, self._every_item)) for stack in nominal]
        precisions, ranks = _inverse(np.array(covariances))
        gaps = np.array([(stack[0] - self.reference)[in_use] for stack in linked])
        statistic, pooled_rank, pooled = _heterogeneity(gaps, precisions)
        df = max(int(ranks.sum() - pooled_rank), 1)
        if all(one.nominal is one.sampled for one in self._calibrations):
            return Overall(float(statistic), df, 1.0)
        expected = sum(
            ((precision - precision @ pooled @ precision) * covariance(stack)).sum()
            for precision, stack in zip(precisions, linked, strict=True)
        )
        return Overall(float(statistic), df, float(expected) / df)


def holm(p_values: Floats) -> Floats:
    """Adjusted for their number. NaN is no test, and stays."""
    order = np.argsort(p_values)
    n_tests = np.isfinite(p_values).sum()
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * (n_tests - np.arange(len(order))))
    return np.asarray(adjusted.clip(max=1))


def _covariances(moves: Floats) -> Floats:
    """From deviations, (moves, items, slots), to (items, slots, slots)."""
    by_item = moves.swapaxes(0, 1)
    return np.asarray(by_item.mT @ by_item)


def _inverse(matrices: Floats, *, of_precisions: bool = False) -> tuple[Floats, Indices]:
    """The pseudo-inverses of covariances or of precisions, (..., k, k), and their ranks."""
    values, vectors = np.linalg.eigh(matrices)
    kept = values > (_NO_PRECISION * values[..., -1:] if of_precisions else _NO_VARIANCE)
    inverses = vectors * ratio(np.ones(1), values * kept)[..., None, :] @ vectors.mT
    return inverses, kept.sum(axis=-1)


def _heterogeneity(estimates: Floats, precisions: Floats) -> tuple[Floats, Indices, Floats]:
    """Cochran's Q of independent estimates, (groups, ..., k), about their weighted mean.

    With the rank and the covariance of that mean.
    """
    pooled, rank = _inverse(precisions.sum(axis=0), of_precisions=True)
    mean = pooled @ (precisions @ estimates[..., None]).sum(axis=0)
    gaps = estimates[..., None] - mean
    return (gaps * (precisions @ gaps)).sum(axis=(0, -2, -1)).clip(0), rank, pooled
