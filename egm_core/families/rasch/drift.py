"""Whether the anchors still behave as their bank says."""

import numpy as np

from egm_core.arrays import Floats, Mask, sums
from egm_core.families.rasch.answers import Answers, informative
from egm_core.families.rasch.calibration import calibrate, n_parameters, quickest_method
from egm_core.families.rasch.details import AnchorDrift
from egm_core.families.rasch.linking import Comparison, ItemSlots
from egm_core.families.rasch.scale import Scale
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.runtime.monitor import OutOfTimeError
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

_FEWEST_ANCHORS = 3  # On each dimension. Of two that disagree, either may have drifted.
_FEWEST_ANSWERS = 50  # To an item. With fewer, its free estimate could hardly show a drift.
_FEWEST_FOR_A_SLOPE = 200
_MOST_ANSWERS = 400_000  # A sample of so many shows any drift that matters.
_MOST_PARAMETERS = 1_000  # The covariance of more is too slow for a check that nobody asked for.
# In logits, or as a share of a slope. A bank's own values are estimates, and seldom closer.
_LEAST_DRIFT = 0.2
_MOST_NAMED = 20  # More would make a note unreadable.


def anchor_drift(test: ScoredTest, fit: Fit) -> tuple[AnchorDrift | None, list[Note]]:
    """Fit the items freely, and hold the anchors against that. None if that cannot tell."""
    if not (answers := _telling_answers(test)):
        return None, []
    try:
        free = calibrate(test, answers, quickest_method(test, answers), fit)
    except OutOfTimeError:
        return None, []
    anchors = test.anchors
    slots = ItemSlots.of(test, free.scale, anchors.known & free.scale.fitted)
    bank = Scale(anchors.effects, test.pattern * anchors.slopes[:, None])
    comparison = Comparison(slots, [free], bank, fit.monitor)
    if not comparison.is_identified:
        return None, []
    linked = comparison.linked_fairly()
    tests = comparison.item_tests(linked)
    large = slots.items[_largest_changes(slots, linked[0][0], comparison.reference) >= _LEAST_DRIFT]
    drifted = [test.scores.columns[item] for item in tests.significant if item in large]
    message = (
        "An anchor whose free estimate differs from its given value, beyond any shift that the "
        f"others share, biases the abilities: {quoted(drifted, _MOST_NAMED)}. Leave it out of "
        "`anchors`, so that it is estimated afresh."
    )
    notes = [Note(code="anchor_drift", message=message)] if drifted else []
    return AnchorDrift(**dict(tests), drifted=drifted), notes


def _telling_answers(test: ScoredTest) -> Answers | None:
    """Those to the items that have enough of them, if enough anchors are among those items."""
    fewest = _FEWEST_FOR_A_SLOPE if test.has_slopes else _FEWEST_ANSWERS
    if test.answers.n_persons < fewest or not _has_enough_anchors(test, test.anchors.known):
        return None
    answers = test.counted.thinned(_MOST_ANSWERS)
    one_dimension = np.ones((answers.n_items, 1), dtype=bool)
    # Dropping an item can make more persons extreme, and so leave another item too few answers.
    while True:
        telling = answers.items[informative(answers, one_dimension)]
        kept = sums(telling, None, answers.n_items) >= fewest
        if not _has_enough_anchors(test, kept):
            return None
        if kept[answers.items].all():
            return answers if n_parameters(test, kept) <= _MOST_PARAMETERS else None
        answers = answers.only(kept[answers.items])


def _has_enough_anchors(test: ScoredTest, among: Mask) -> bool:
    return bool(test.pattern[test.anchors.known & among].sum(axis=0).min() >= _FEWEST_ANCHORS)


def _largest_changes(slots: ItemSlots, free: Floats, given: Floats) -> Floats:
    """(items,): of a threshold in logits, or of the slope as a share of itself."""
    both = np.array([free, given])
    slopes = slots.steepness(both)
    sums_of_thresholds = slots.intercepts(both) * slots.n_steps / slopes[..., None]
    changes = np.diff(sums_of_thresholds[0] - sums_of_thresholds[1]) * (slots.n_steps[:, 1:] > 0)
    return np.asarray(np.maximum(np.abs(changes).max(axis=1), np.abs(slopes[0] / slopes[1] - 1)))
