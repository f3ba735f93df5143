"""Andersen's test of whether a Rasch scale is the same in some groups of persons."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from egm_core.arrays import Indices, Mask, sums
from egm_core.data import Table
from egm_core.data.checks import Labels, numbered
from egm_core.families.rasch.answers import Answers, informative
from egm_core.families.rasch.details import SplitTest
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Translation
from egm_core.inference.asymptotic import asymptotic
from egm_core.model.design import prepare
from egm_core.model.gathering import per_label
from egm_core.runtime.monitor import Monitor
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.options import Options
from egm_core.schema.uncertainty import Noise
from egm_core.solver import nested

_MOST_GROUPS = 50  # Each costs a fit of its own.
_MOST_NAMED = 20  # More would make a note unreadable.
_PLACE = ("model", "split")


class _GroupFit(NamedTuple):
    fit: Fit
    log_likelihood: float
    n_parameters: int


class Split:
    """The persons in groups, by a `rule` that is the request's `split`, and the testable items."""

    def __init__(self, scores: Table, answers: Answers, rule: Any) -> None:
        self._scores = scores
        self._names, self._groups = _groups(scores, answers, rule)
        self._answers = answers.only(_testable(answers, self._groups))
        if not 2 <= len(self._names) <= _MOST_GROUPS or len(np.unique(self._answers.items)) < 2:
            raise InvalidModelError(
                f"A split needs 2 to {_MOST_GROUPS} groups, and two items whose every score was "
                "got in every group by someone who is not extreme. Merge some of the groups "
                f"{quoted(self._names)}, split in another way, such as by 'mean', or leave it out.",
                _PLACE,
            )

    @property
    def notes(self) -> list[Note]:
        """On the items that cannot be tested, if there are any."""
        tested = set(self._answers.items.tolist())
        left_out = [item for j, item in enumerate(self._scores.columns) if j not in tested]
        if not left_out:
            return []
        message = (
            f"Andersen's test leaves out {quoted(left_out, _MOST_NAMED)}, and cannot show whether "
            "they differ by group. It takes an item only if each of its scores was got in every "
            "group, by someone who is not extreme."
        )
        return [Note(code="split_leaves_out", message=message)]

    def test(self, translate: Callable[[Table], Translation]) -> SplitTest:
        """Fit the groups together and apart. `translate` gives a table's conditional model."""
        items, item_index = np.unique(self._answers.items, return_inverse=True)
        labels = tuple(self._scores.columns[item] for item in items)
        options = Options(standard_errors="asymptotic")

        def fit_to(chosen: Mask) -> _GroupFit:
            answers = self._answers.only(chosen)
            scores = answers.scores * 1.0
            translation = translate(
                Table(
                    self._scores.rows,
                    labels,
                    answers.persons,
                    item_index[chosen],
                    scores,
                    "missing",
                )
            )
            design = prepare(translation.task, options)
            monitor = Monitor(options)
            estimate = nested.estimate(design, monitor)
            fit = Fit.of(translation, design, estimate, monitor)
            return _GroupFit(fit, estimate.log_likelihood or 0, estimate.parameters or 0)

        groups = self._groups[self._answers.persons]
        together = fit_to(np.ones(len(groups), dtype=bool))
        apart = [fit_to(groups == group) for group in range(len(self._names))]
        gain = sum(group.log_likelihood for group in apart) - together.log_likelihood
        statistic = max(2 * gain, 0)
        df = max(sum(group.n_parameters for group in apart) - together.n_parameters, 1)
        fits: list[Any] = [group.fit for group in apart]
        return SplitTest(
            statistic=statistic,
            df=df,
            p_value=chdtrc(df, statistic),
            groups=list(self._names),
            persons=np.bincount(self._groups).tolist(),
            items=list(labels),
            difficulties=[fit.interpretation[0].difficulties for fit in fits],
            errors=[(asymptotic(fit, Noise())[0].details or {})["difficulties"] for fit in fits],
        )


def _groups(scores: Table, answers: Answers, rule: Any) -> tuple[Labels, Indices]:
    """The groups' names, and each person's group.

    'median' and 'mean' cut the persons' shares of the points that were open to them.
    """
    if not isinstance(rule, str):
        return numbered(per_label(rule, scores.rows, scores.rows, (*_PLACE, "rows")), _PLACE)
    _, top_scores = answers.ranges()
    totals = sums(answers.persons, answers.scores * 1.0, answers.n_persons)
    possible = sums(answers.persons, top_scores[answers.items] * 1.0, answers.n_persons)
    shares = totals / np.maximum(possible, 1)
    cut = np.median(shares) if rule == "median" else np.mean(shares)
    return ("low", "high"), (shares > cut) * 1


def _testable(answers: Answers, groups: Indices) -> Mask:
    """The answers to the items whose every score each group has, among its informative persons."""
    kept_items = np.ones(answers.n_items, dtype=bool)
    n_scores = answers.scores.max() + 1
    one_dimension = np.ones((answers.n_items, 1), dtype=bool)
    # Dropping an item can make more persons extreme, and so lose another item's score.
    while True:
        seen = np.zeros((groups.max() + 1, answers.n_items, n_scores), dtype=bool)
        for group in range(len(seen)):
            in_group = answers.only(kept_items[answers.items] & (groups[answers.persons] == group))
            in_group = in_group.only(informative(in_group, one_dimension))
            seen[group, in_group.items, in_group.scores] = True
        alike = (seen == seen.any(axis=0)).all(axis=(0, 2)) & seen.any(axis=(0, 2))
        if (alike == kept_items).all():
            return np.asarray(kept_items[answers.items])
        kept_items = alike
