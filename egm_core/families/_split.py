"""Andersen's test of whether a Rasch scale is the same in some groups of persons."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtrc

from egm_core.arrays import Indices, Mask, sums
from egm_core.data import Table
from egm_core.data.checks import Labels, numbered
from egm_core.families._scores import Answers, informative
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Translation
from egm_core.inference.asymptotic import asymptotic
from egm_core.model.design import prepare
from egm_core.model.gathering import per_label
from egm_core.runtime.monitor import Monitor
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.options import Options
from egm_core.schema.uncertainty import Noise
from egm_core.solver import nested

_MOST_GROUPS = 50
_MOST_NAMED = 20  # More would make a note unreadable.
_PLACE = ("model", "split")


class SplitTest(Report):
    """Andersen's likelihood ratio test. A small p-value says that some items differ by group."""

    statistic: float
    df: int
    p_value: float
    groups: list[str]
    persons: list[int]
    """In each group."""
    items: list[str]
    """Those that every group can estimate. The test is of these alone."""
    difficulties: list[list[float | None]]
    """For each group, those of `items`, with sum zero."""
    errors: list[list[float | None]]


class Split:
    def __init__(self, scores: Table, answers: Answers, rule: Any) -> None:
        self._scores, (self._names, self._groups) = scores, _groups(scores, answers, rule)
        self._answers = answers.only(_shared(answers, self._groups))
        if not 2 <= len(self._names) <= _MOST_GROUPS or len(np.unique(self._answers.items)) < 2:
            raise InvalidModelError(
                f"A split needs 2 to {_MOST_GROUPS} groups, and two items whose every score was "
                "got in every group by someone who is not extreme. Merge some of the groups "
                f"{quoted(self._names)}, split in another way, such as by 'mean', or leave it out.",
                _PLACE,
            )

    @property
    def notes(self) -> list[Note]:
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
        items, own = np.unique(self._answers.items, return_inverse=True)
        labels, options = (
            tuple(self._scores.columns[j] for j in items),
            Options(standard_errors="asymptotic"),
        )

        def fitted(chosen: Mask) -> tuple[Fit, float, int]:
            persons, _, scores, _ = self._answers.only(chosen)
            translation = translate(
                Table(self._scores.rows, labels, persons, own[chosen], scores * 1.0, "missing")
            )
            found = nested.estimate(
                design := prepare(translation.task, options), monitor := Monitor(options)
            )
            return (
                Fit.of(translation, design, found, monitor),
                found.log_likelihood or 0,
                found.parameters or 0,
            )

        groups = self._groups[self._answers.persons]
        _, together, size = fitted(groups >= 0)
        fits, apart, sizes = zip(
            *(fitted(groups == k) for k in range(len(self._names))), strict=True
        )
        statistic, df = max(2 * (sum(apart) - together), 0), max(sum(sizes) - size, 1)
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
    if not isinstance(rule, str):
        return numbered(per_label(rule, scores.rows, scores.rows, (*_PLACE, "rows")), _PLACE)
    tops, n = answers.ranges()[1][answers.items], len(scores.rows)
    shares = sums(answers.persons, answers.scores * 1.0, n) / np.maximum(
        sums(answers.persons, tops * 1.0, n), 1
    )
    return ("low", "high"), (shares > (np.median if rule == "median" else np.mean)(shares)) * 1


def _shared(answers: Answers, groups: Indices) -> Mask:
    """The answers to the items whose every score each group has, among its informative persons."""
    kept, width, pattern = (
        np.ones(answers.shape[1], dtype=bool),
        answers.scores.max() + 1,
        np.ones((answers.shape[1], 1), bool),
    )
    while True:
        seen = np.zeros((groups.max() + 1, len(kept), width), dtype=bool)
        for group, marks in enumerate(seen):
            own = answers.only(kept[answers.items] & (groups[answers.persons] == group))
            own = own.only(informative(own, pattern))
            marks[own.items, own.scores] = True
        alike = (seen == seen.any(axis=0)).all(axis=(0, 2)) & seen.any(axis=(0, 2))
        if (alike == kept).all():
            return np.asarray(kept[answers.items])
        kept = alike
