"""Items whose parameters are known, as those of a bank are."""

from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import checks
from egm_core.families.rasch.answers import Answers
from egm_core.model.item_response import effects_from_thresholds
from egm_core.schema import limits
from egm_core.schema.base import Note, Strict, one_message
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.specification import Coordinate

Thresholds = Annotated[list[Coordinate], Field(min_length=1, max_length=limits.MAX_SCORE)]

_PLACE = ("model", "anchors")


class BankedItem(Strict):
    """The logit of each step is discrimination * (ability - threshold)."""

    difficulty: Coordinate | None = None
    thresholds: Thresholds | None = None
    """For partial credit, in the place of `difficulty`."""
    discrimination: Annotated[float, Field(strict=True, ge=-100, le=100)] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.difficulty is None) == (self.thresholds is None) or self.discrimination == 0:
            raise ValueError("Give `difficulty` or `thresholds`, and no `discrimination` of 0")
        return self


Anchor = Annotated[
    Coordinate | Thresholds | BankedItem,
    one_message(
        "Give a difficulty, a list of thresholds, or an object with one of `difficulty` and "
        "`thresholds`, and a `discrimination` other than 0"
    ),
]


class Anchors(NamedTuple):
    """Of a test's items, with NaN for what is not known."""

    thresholds: Floats  # (items, top score)
    slopes: Floats  # (items,)
    passed_over: list[str]  # Anchors of items that this test does not have.

    @classmethod
    def of(
        cls, given: dict[str, Anchor], items: checks.Labels, answers: Answers, *, has_slopes: bool
    ) -> Self:
        tops = dict(zip(items, answers.ranges()[1].tolist(), strict=True))
        known = {item: _as_banked(anchor) for item, anchor in given.items() if item in tops}
        if given and not known:
            raise InvalidModelError(
                f"An anchor must be an item, and none of {quoted(list(given))} is. The items are "
                f"{quoted(items)}.",
                _PLACE,
            )
        steps = {
            item: anchor.thresholds or [anchor.difficulty or 0.0] for item, anchor in known.items()
        }
        if short := [item for item in known if tops[item] > len(steps[item])]:
            message = f"An anchor needs a threshold for each score above 0, and {quoted(short)}"
            raise InvalidModelError(f"{message} has too few.", _PLACE)
        _check_slopes(known, has_slopes=has_slopes)
        top_score = max(1, *tops.values(), *map(len, steps.values()))
        thresholds = np.full((len(items), top_score), np.nan)
        slopes = np.full(len(items), np.nan)
        for position, (item, anchor) in zip(
            checks.positions(known, items), known.items(), strict=True
        ):
            thresholds[position, : len(steps[item])] = steps[item]
            slopes[position] = anchor.discrimination or 1.0
        return cls(thresholds, slopes, [item for item in given if item not in known])

    @classmethod
    def none(cls, n_items: int, top_score: int) -> Self:
        return cls(np.full((n_items, top_score), np.nan), np.full(n_items, np.nan), [])

    @property
    def effects(self) -> Floats:
        """(items, scores)"""
        return effects_from_thresholds(self.thresholds * self.slopes[:, None])

    @property
    def known(self) -> Mask:
        """The items that are anchored."""
        return ~np.isnan(self.slopes)

    @property
    def tops(self) -> Indices:
        """Each item's top score by its anchor, or 0 if it has none."""
        return np.asarray((~np.isnan(self.thresholds)).sum(axis=1))

    @property
    def notes(self) -> list[Note]:
        if not self.passed_over:
            return []
        names = quoted(self.passed_over)
        message = f"Anchors of items that are not on this form were passed over: {names}."
        return [Note(code="anchors_passed_over", message=message)]


def _as_banked(anchor: Anchor) -> BankedItem:
    if isinstance(anchor, BankedItem):
        return anchor
    return BankedItem(thresholds=anchor if isinstance(anchor, list) else [anchor])


def _check_slopes(known: dict[str, BankedItem], *, has_slopes: bool) -> None:
    slopes = {item: anchor.discrimination for item, anchor in known.items()}
    if has_slopes and (lacking := [item for item in known if slopes[item] is None]):
        raise InvalidModelError(
            f"With `discriminations`, an anchor needs its `discrimination` too, and "
            f"{quoted(lacking)} has none. Give each as an object with both.",
            _PLACE,
        )
    if not has_slopes and (steep := [item for item in known if slopes[item] not in (None, 1)]):
        raise InvalidModelError(
            f"The anchor {quoted(steep)} has a discrimination. Set `discriminations`, or leave "
            "that out.",
            _PLACE,
        )
