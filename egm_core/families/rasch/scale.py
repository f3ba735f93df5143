"""The fitted items, with the origin and the unit in which they are reported."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, or_zero, ratio
from egm_core.families.rasch.answers import Answers
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.model.item_response import score_moments, score_ranges
from egm_core.model.law import Law, MapAtHand, Reframing


class Scale(NamedTuple):
    """The items' parameters. A person's location on an item is ability . loadings[item]."""

    effects: Floats  # (items, scores): minus infinity for a score that is not used.
    loadings: Floats  # (items, dimensions)

    @property
    def _finite_effects(self) -> Floats:
        return np.where(np.isfinite(self.effects), self.effects, np.nan)

    @property
    def thresholds(self) -> Floats:
        """(items, scores - 1): where each score is as probable as the one below, at slope 1."""
        return -np.diff(self._finite_effects, axis=1)

    @property
    def difficulties(self) -> Floats:
        """Where an item's lowest and highest scores are equally probable, at a slope of 1."""
        lowest, highest = score_ranges(self.effects)
        items = np.arange(len(self.effects))
        effects = self._finite_effects
        drops = effects[items, lowest] - effects[items, highest]
        return ratio(drops, (highest - lowest) * 1.0, np.nan)

    @property
    def fitted(self) -> Mask:
        """The items that have a difficulty."""
        return ~np.isnan(self.difficulties)

    def centre(self) -> Floats:
        """(dimensions,): the origin about which the difficulties sum to zero."""
        fitted = self.fitted
        return np.linalg.lstsq(self.loadings[fitted], self.difficulties[fitted])[0]

    def with_origin(self, origin: Floats) -> "Scale":
        """The same chances, for abilities that are measured from this point."""
        scores = np.arange(self.effects.shape[1])
        return self._replace(effects=self.effects + np.outer(self.loadings @ origin, scores))

    def moments(self, answers: Answers, abilities: Floats, order: int = 2) -> Floats:
        """The answers' `score_moments`, at abilities of shape (persons, dimensions)."""
        return score_moments(self.effects, answers.items, self.locations(answers, abilities), order)

    def locations(self, answers: Answers, abilities: Floats) -> Floats:
        """(answers,)"""
        locations = np.zeros(len(answers.items))
        for of_persons, of_items in zip(abilities.T, self.loadings.T, strict=True):
            locations += of_persons.take(answers.persons) * of_items.take(answers.items)
        return locations


def reported_scale(test: ScoredTest, fit: Fit) -> tuple[Scale, Law | None]:
    """The items as they are reported, and the abilities' law on that scale if there is one.

    A marginal fit is on that scale already, unless an earlier release stored it.
    """
    columns = fit.columns
    scale = fitted_scale(test, columns.coordinates, columns.effects[:, 0])
    frame = _frame(test, scale, fit.law)
    scale = scale.with_origin(frame.origin)
    scale = scale._replace(loadings=scale.loadings / frame.matrix.diagonal())
    if test.corrects_bias:
        scale = _bias_corrected(scale)
    return scale, fit.law and fit.law.in_frame(frame)


def frame_of(test: ScoredTest, fit: Fit) -> Reframing:
    """From the points of a fit's map to its reported abilities."""
    columns = fit.columns
    return _frame(test, fitted_scale(test, columns.coordinates, columns.effects[:, 0]), fit.law)


def ability_frame(test: ScoredTest, fitted: MapAtHand) -> Reframing:
    """The frame in which a marginal fit's points are abilities."""
    return _frame(test, fitted_scale(test, fitted.points, fitted.effects), fitted.law)


def fitted_scale(test: ScoredTest, points: Floats, column_effects: Floats) -> Scale:
    """From the columns of a fit's map, in which score k lies at k times its item's slopes."""
    effects: Floats = np.full(test.has_column.shape, -np.inf)
    effects[test.has_column] = np.fmax(column_effects, -np.inf)  # It replaces NaN.
    if not test.has_slopes:
        return Scale(effects, test.pattern * 1.0)
    by_score = np.zeros((*effects.shape, len(test.dimensions)))
    by_score[test.has_column] = or_zero(points)
    score_sums = np.isfinite(effects) @ np.arange(test.has_column.shape[1]) * 1.0
    return Scale(effects, ratio(by_score.sum(axis=1), score_sums[:, None], 1.0) * test.pattern)


def _frame(test: ScoredTest, scale: Scale, law: Law | None) -> Reframing:
    """Anchors set an axis's origin and unit. Otherwise the items do, or with slopes the law.

    Then the first group is standard normal, and the slopes have a positive sum.
    """
    n_dimensions = len(test.dimensions)
    if not (test.has_slopes and law):
        origin = (
            np.zeros(n_dimensions)
            if test.anchors.known.any() or test.has_slopes
            else scale.centre()
        )
        return Reframing(origin, np.eye(n_dimensions))
    means, covariances = law.of_groups()
    is_anchored = test.pattern[test.anchors.known].any(axis=0)
    units = np.copysign(np.sqrt(np.diag(covariances[0])), scale.loadings[scale.fitted].sum(axis=0))
    return Reframing(
        np.where(is_anchored, 0, means[0]), np.diag(1 / np.where(is_anchored, 1, units))
    )


def _bias_corrected(scale: Scale) -> Scale:
    """Each item shrunk by (K - 1) / K, for the K fitted items that share a dimension with it."""
    shares_a_dimension = scale.loadings @ scale.loadings[scale.fitted].T > 0
    n_items = np.maximum(shares_a_dimension.sum(axis=1), 2)
    shrunk = scale._replace(effects=scale.effects * ((n_items - 1) / n_items)[:, None])
    return shrunk.with_origin(shrunk.centre())
