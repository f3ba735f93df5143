"""Whether the items are the same in some groups of persons: all together, and one by one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import chdtrc

from egm_core.arrays import Floats, Indices, Mask, listed, sums
from egm_core.data.checks import Labels, numbered, positions
from egm_core.families.rasch.answers import Answers, informative
from egm_core.families.rasch.calibration import (
    Calibration,
    calibrate,
    n_parameters,
    quickest_method,
)
from egm_core.families.rasch.details import SplitTest
from egm_core.families.rasch.linking import Comparison, ItemSlots, deviations
from egm_core.families.rasch.scale import reported_scale
from egm_core.families.rasch.scored_test import Method, ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.model.gathering import per_label
from egm_core.runtime.monitor import OutOfTimeError
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted

_MOST_NAMED = 20  # More would make a note unreadable.
_FEWEST_ITEMS = 2  # On each dimension. One would only link the groups.
_FEWEST_WITH_SLOPES = 3  # With fewer, a group's answers do not fix the slopes.
_AT_A_SCORE = ("median", "mean")
_PLACE = ("model", "split")
_OUT_OF_TIME = Note(
    code="split_unfinished",
    message="Time ran out before the groups were fitted, so there is no test of the split. Raise "
    "`time_limit`.",
)
_NOT_LINKED = Note(
    code="split_unfinished",
    message="Some group's answers do not put all the items on one scale, so no item has a test "
    "of its own. Merge that group with another, or give its booklets items in common.",
)


class Split:
    """The persons in groups, by a `rule` that is the request's `split`, and the testable items."""

    def __init__(self, test: ScoredTest, rule: Any) -> None:
        is_rasch = len(test.dimensions) == 1 and not test.has_slopes
        if rule in _AT_A_SCORE and not is_rasch:
            raise InvalidModelError(
                f"A split at the {rule} is valid only where the total score says all that is known "
                "of an ability, which it does not with `discriminations` or a `pattern`. Split by "
                "groups of persons, or leave those out.",
                _PLACE,
            )
        self._test = test
        self._names, self._groups = _groups(test, rule)
        if not 2 <= len(self._names) <= limits.MAX_SPLIT_GROUPS:
            raise InvalidModelError(
                f"A split needs 2 to {limits.MAX_SPLIT_GROUPS} groups, and has "
                f"{quoted(self._names)}. Split in another way, or leave `split` out.",
                _PLACE,
            )
        counted = test.counted
        self._answers = counted.only(_testable(counted, self._groups, len(self._names)))
        self._tested = sums(self._answers.items, None, counted.n_items) > 0
        self._check_size()
        # The takers of a score's group have no normal law, so only conditioning serves there.
        must_condition = rule in _AT_A_SCORE or test.method == "conditional"
        self._method: Method = (
            "conditional" if must_condition else quickest_method(test, self._answers)
        )

    def _check_size(self) -> None:
        test = self._test
        fewest = _FEWEST_WITH_SLOPES if test.has_slopes else _FEWEST_ITEMS
        if test.pattern[self._tested].sum(axis=0).min() < fewest:
            raise InvalidModelError(
                f"A split needs {fewest} items on each dimension whose every score was got in "
                "every group by someone who is not extreme. Merge some of the groups "
                f"{quoted(self._names)}, split in another way, such as by 'mean', or leave it out.",
                _PLACE,
            )
        size = n_parameters(test, self._tested)
        if len(self._names) * size**2 > limits.MAX_SPLIT_ENTRIES:
            raise InvalidModelError(
                f"A split of {size:,} parameters of items in {len(self._names)} groups is too "
                "large: the groups times the square of the parameters may be "
                f"{limits.MAX_SPLIT_ENTRIES:,}. Merge some groups, or test fewer items at a time.",
                _PLACE,
            )

    def examine(self, fit: Fit) -> tuple[SplitTest | None, list[Note]]:
        """Fit each group apart, and compare them on the scale of this fit of them all."""
        test = self._test
        groups = self._groups[self._answers.persons]
        try:
            apart = [
                calibrate(test, self._answers.only(groups == group), self._method, fit)
                for group in range(len(self._names))
            ]
            gain = self._gain(apart, fit)
        except OutOfTimeError:
            return None, [_OUT_OF_TIME]
        slots = ItemSlots.of(test, apart[0].scale, self._tested)
        comparison = Comparison(slots, apart, reported_scale(test, fit)[0], fit.monitor)
        overall = comparison.overall()
        statistic, df = gain or (overall.statistic, overall.df)
        statistic /= overall.design_effect
        linked = comparison.linked_fairly()
        difficulties = [self._difficulties(slots, of_group) for of_group in linked]
        is_linked = comparison.is_identified
        found = SplitTest(
            method="andersen" if gain else "wald",
            statistic=statistic,
            df=df,
            p_value=chdtrc(df, statistic),
            groups=list(self._names),
            persons=np.bincount(self._groups[test.weights > 0]).tolist(),
            items=[test.scores.columns[item] for item in slots.items],
            difficulties=[listed(of_group[0]) for of_group in difficulties],
            errors=[listed(_errors(of_group, is_known=is_linked)) for of_group in difficulties],
            item_tests=comparison.item_tests(linked if is_linked else None),
        )
        return found, [*self._notes(), *[_NOT_LINKED] * (not is_linked)]

    def _gain(self, apart: list[Calibration], fit: Fit) -> tuple[float, int] | None:
        """Andersen's statistic and its degrees of freedom, under the conditional likelihood."""
        if self._method != "conditional":
            return None
        together = calibrate(self._test, self._answers, self._method, fit, with_errors=False)
        gain = sum(group.log_likelihood for group in apart) - together.log_likelihood
        df = sum(group.n_parameters for group in apart) - together.n_parameters
        return max(2 * gain, 0), max(df, 1)

    def _difficulties(self, slots: ItemSlots, linked: Floats) -> Floats:
        """(1 + moves, items). Without slopes they sum to zero, as those of any fit do."""
        difficulties = slots.difficulties(linked)
        if self._test.has_slopes:
            return difficulties
        loadings = slots.pattern * 1.0
        return np.asarray(difficulties - difficulties @ loadings @ np.linalg.pinv(loadings))

    def _notes(self) -> Iterator[Note]:
        """On the items that cannot be tested, if there are any."""
        left_out = [self._test.scores.columns[item] for item in np.flatnonzero(~self._tested)]
        if left_out:
            message = (
                f"The split leaves out {quoted(left_out, _MOST_NAMED)}, and cannot show whether "
                "they differ by group. It takes an item only if each of its scores was got in "
                "every group, by someone who is not extreme."
            )
            yield Note(code="split_leaves_out", message=message)


def _errors(moved: Floats, *, is_known: bool) -> Floats:
    return np.where(is_known, np.linalg.norm(deviations(moved), axis=0), np.nan)


def _groups(test: ScoredTest, rule: Any) -> tuple[Labels, Indices]:
    """The groups' names, and each person's group. One that has no weight is no group."""
    scores = test.scores
    if rule in _AT_A_SCORE:
        return ("low", "high"), _is_above(test, rule) * 1
    if rule != "groups":
        names, groups = numbered(
            per_label(rule, scores.rows, scores.rows, (*_PLACE, "rows")), _PLACE
        )
    elif scores.groups:
        names = tuple(sorted(set(scores.groups)))
        groups = positions(scores.groups, names)
    else:
        raise InvalidModelError(
            "`split` is 'groups', but the table has none. Name their column in `group`, or give "
            "the table `groups`.",
            _PLACE,
        )
    counted = np.unique(groups[test.weights > 0])
    return tuple(names[group] for group in counted), counted.searchsorted(groups)


def _is_above(test: ScoredTest, rule: str) -> Mask:
    """The persons whose share of the points that were open to them is above the median or mean."""
    answers = test.counted
    _, top_scores = answers.ranges()
    totals = sums(answers.persons, answers.scores * 1.0, answers.n_persons)
    possible = sums(answers.persons, top_scores[answers.items] * 1.0, answers.n_persons)
    shares = totals / np.maximum(possible, 1)
    of_counted = shares[test.weights > 0]
    return np.asarray(shares > (np.median(of_counted) if rule == "median" else np.mean(of_counted)))


def _testable(answers: Answers, groups: Indices, n_groups: int) -> Mask:
    """The answers to the items whose every score each group has, among its informative persons."""
    kept_items = np.ones(answers.n_items, dtype=bool)
    n_scores = answers.scores.max() + 1
    one_dimension = np.ones((answers.n_items, 1), dtype=bool)
    # Dropping an item can make more persons extreme, and so lose another item's score.
    while True:
        seen = np.zeros((n_groups, answers.n_items, n_scores), dtype=bool)
        for group in range(len(seen)):
            in_group = answers.only(kept_items[answers.items] & (groups[answers.persons] == group))
            in_group = in_group.only(informative(in_group, one_dimension))
            seen[group, in_group.items, in_group.scores] = True
        alike = (seen == seen.any(axis=0)).all(axis=(0, 2)) & seen.any(axis=(0, 2))
        if (alike == kept_items).all():
            return np.asarray(kept_items[answers.items])
        kept_items = alike
