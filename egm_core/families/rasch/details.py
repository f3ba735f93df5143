"""What a Rasch fit reports, beyond what every fit does."""

from typing import Literal

import numpy as np

from egm_core.fitted.plausible import listing_of
from egm_core.fitted.translation import Details, FurtherListing, Measurement
from egm_core.model.item_response import steepness
from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.parameters import Side
from egm_core.schema.wording import EndWords, Headline, counted

Numbers = list[float | None]

_WARM = ("warm_abilities", "warm_errors")
_LEAST_INFIT = 0.7  # The usual range for a test that is not of high stakes.
_MOST_INFIT = 1.3
_ENDS = EndWords(
    both="{high} is the hardest item, and {low} the easiest",
    high="{high} is the hardest item",
    low="{low} is the easiest item",
    neither="the intervals set no item above or below all the others",
)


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


class RaschDetails(Details):
    """In logits. With several dimensions, each person has a list with one entry for each."""

    model_config = absent_from_older(
        *_WARM, "discriminations", "ability_mean", "ability_covariance", "split", "plausible_values"
    )
    estimates = ("difficulties", "thresholds", "discriminations", "abilities")
    centred = ("difficulties",)
    measured = {"abilities": "ability_errors"}
    listings = {
        "items": (
            "difficulties",
            "thresholds",
            "discriminations",
            "infit",
            "outfit",
            "extreme_items",
        ),
        "rows": (
            "abilities",
            "ability_errors",
            *_WARM,
            "person_infit",
            "person_outfit",
            "extreme_persons",
        ),
    }
    pictures = ("wright", "ranking", "items")
    headline = Headline("difficulties", _ENDS)
    harmless_notes = ("set_aside",)  # An extreme score is set aside, and then given an estimate.

    family: Literal["rasch"] = "rasch"
    items: list[str]
    dimensions: list[str]
    difficulties: Numbers
    """Sum zero over the items that are not extreme, unless some are anchored or slopes are free."""
    thresholds: list[Numbers] | None
    """With partial credit: where each score becomes as probable as the one below it."""
    discriminations: Numbers | list[Numbers] | None = None
    """The logit is discrimination * (ability - difficulty). With a `pattern`, one for each dimension.

    Unless anchors set the scale, the first group's abilities are standard normal.
    """
    abilities: Numbers | list[Numbers]
    """By maximum likelihood, against these items."""
    ability_errors: Numbers | list[Numbers]
    """Standard errors, with the items taken as known."""
    warm_abilities: Numbers | list[Numbers] | None = None
    """Warm's weighted estimates. They are less biased, and finite at an extreme score."""
    warm_errors: Numbers | list[Numbers] | None = None
    ability_mean: list[float] | None = None
    """Of the abilities' normal law, under the marginal method."""
    ability_covariance: list[list[float]] | None = None
    plausible_values: list[list[list[float]]] | None = None
    """For each person, draws of the ability from its posterior."""
    extreme_persons: list[bool]
    """A perfect or zero score. Its ability is that of a score 0.3 points further in."""
    extreme_items: list[bool]
    """Everyone passed it or failed it. Its difficulty is adjusted in the same way."""
    infit: Numbers
    outfit: Numbers
    person_infit: Numbers
    person_outfit: Numbers
    reliability: float | Numbers | None
    """Person separation: the share of the abilities' variance that is not error."""
    split: SplitTest | None = None

    def data_in_words(self, rows: Side, columns: Side) -> str:
        return f"{counted(len(rows.labels), 'person')} and {counted(len(self.items), 'item')}"

    def fit_in_words(self) -> str:
        infit = np.array(self.infit, dtype=float)
        misfits = int(((infit < _LEAST_INFIT) | (infit > _MOST_INFIT)).sum())
        subject = f"{misfits:,} of the items" if misfits else "No item"
        verb = "have" if misfits > 1 else "has"
        text = f"{subject} {verb} an infit outside {_LEAST_INFIT} to {_MOST_INFIT}"
        if isinstance(self.reliability, float):
            text += f", and the abilities' reliability is {self.reliability:.2f}"
        return f"{text}."

    def figures_in_words(self) -> list[tuple[str, str]]:
        if not (test := self.split):
            return []
        text = f"{test.statistic:.2f} on {test.df} df, p = {test.p_value:.3g}"
        return [("Andersen's test", text)]

    def further_listings(self, rows: Side) -> list[FurtherListing]:
        return listing_of(self.plausible_values, rows)

    def axis_names(self) -> list[str]:
        return self.dimensions

    def measurement(self) -> Measurement:
        thresholds = self.thresholds or [[difficulty] for difficulty in self.difficulties]
        slopes = np.array(self.discriminations or [1.0] * len(self.items), dtype=float)
        # As floats, an estimate that is None becomes NaN.
        return Measurement(
            items=self.items,
            dimensions=self.dimensions,
            thresholds=[np.array(of_item, dtype=float) for of_item in thresholds],
            slopes=steepness(slopes.reshape(len(self.items), -1)),
            abilities=np.array(self.abilities, dtype=float).reshape(len(self.abilities), -1),
            has_partial_credit=bool(self.thresholds),
            item_field="difficulties",
            person_field="abilities",
        )
