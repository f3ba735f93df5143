"""The fitted items, with the origin and the unit in which they are reported."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, ratio
from egm_core.families.rasch.answers import Answers
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.model.item_response import score_moments, score_ranges
from egm_core.solver.reduced.quadrature import Law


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
        locations = np.vecdot(abilities[answers.persons], self.loadings[answers.items])
        return score_moments(self.effects, answers.items, locations, order)


def reported_scale(test: ScoredTest, fit: Fit) -> tuple[Scale, Law | None]:
    """The items as they are reported, and the abilities' law on that scale if there is one."""
    effects = np.full(test.has_column.shape, -np.inf)
    effects[test.has_column] = np.nan_to_num(fit.columns.effects[:, 0], nan=-np.inf)
    law = fit.law
    if test.has_slopes and law:
        return _standardised(effects, _slopes(test, fit, effects), law), Law.standard(1)
    scale = Scale(effects, test.pattern * 1.0)
    if np.isnan(test.anchors).all():
        origin = scale.centre()
        scale = scale.with_origin(origin)
        law = law and law._replace(mean=law.mean - origin)
    if test.corrects_bias:
        scale = _bias_corrected(scale)
    return scale, law


def _slopes(test: ScoredTest, fit: Fit, effects: Floats) -> Floats:
    """(items,): in the fit's map, score k lies at k times its item's slope."""
    points = np.zeros(effects.shape)
    points[test.has_column] = np.nan_to_num(fit.columns.coordinates[:, 0])
    score_sums = np.isfinite(effects) @ np.arange(effects.shape[1]) * 1.0
    return ratio(points.sum(axis=1), score_sums, 1.0)


def _standardised(effects: Floats, slopes: Floats, law: Law) -> Scale:
    """For standard normal abilities, in the direction that gives the slopes a positive sum."""
    scale = Scale(effects, slopes[:, None]).with_origin(law.mean)
    return scale._replace(loadings=scale.loadings * np.copysign(law.root, slopes.sum()))


def _bias_corrected(scale: Scale) -> Scale:
    """Each item shrunk by (K - 1) / K, for the K fitted items that share a dimension with it."""
    shares_a_dimension = scale.loadings @ scale.loadings[scale.fitted].T > 0
    n_items = np.maximum(shares_a_dimension.sum(axis=1), 2)
    shrunk = scale._replace(effects=scale.effects * ((n_items - 1) / n_items)[:, None])
    return shrunk.with_origin(shrunk.centre())
