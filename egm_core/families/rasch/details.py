"""What a Rasch fit reports, beyond what every fit does."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from egm_core.fitted.plausible import listing_of
from egm_core.fitted.translation import Details, FurtherListing, Measurement
from egm_core.model.item_response import steepness
from egm_core.schema.base import Report, absent_from_older
from egm_core.schema.errors import quoted
from egm_core.schema.parameters import Side
from egm_core.schema.term_tests import TermTest
from egm_core.schema.wording import EndWords, Headline, counted, p_in_words

Numbers = list[float | None]

_WARM = ("warm_abilities", "warm_errors")
_LEVEL = 0.05
_MOST_NAMED = 5  # More items would not read as a sentence.
_LEAST_INFIT = 0.7  # The usual range for a test that is not of high stakes.
_MOST_INFIT = 1.3
_ENDS = EndWords(
    both="{high} is the hardest item, and {low} the easiest",
    high="{high} is the hardest item",
    low="{low} is the easiest item",
    neither="the intervals set no item above or below all the others",
)


class ItemTests(Report):
    """Wald's test of each of the details' `items`, in their order. Null where there is none."""

    statistic: Numbers
    df: list[int | None]
    p_value: Numbers
    adjusted_p_value: Numbers
    """Holm's, which allows for the number of items."""
    difference: Numbers
    """Of the difficulties, in logits: the second group's less the first's, or a free estimate less
    its anchor. With more than two groups, the highest less the lowest."""

    def listing(self, title: str, items: list[str]) -> FurtherListing:
        columns = {name.replace("_", " "): getattr(self, name) for name in ItemTests.model_fields}
        return FurtherListing(title, items, columns)

    @property
    def significant(self) -> list[int]:
        """The items' positions, the plainest first."""
        p_values = np.array(self.adjusted_p_value, dtype=float)
        return [
            int(item) for item in np.argsort(p_values, kind="stable") if p_values[item] < _LEVEL
        ]


class AnchorDrift(ItemTests):
    """The anchors' free estimates, against their given values."""

    drifted: list[str]
    """Those whose change is both significant and large enough to matter."""


class ScoreTable(Report):
    """The ability that each raw score stands for, if every one of these items was answered."""

    form: str | None
    """Null for the whole test."""
    items: list[str]
    scores: list[int]
    abilities: Numbers
    ability_errors: Numbers
    warm_abilities: Numbers
    warm_errors: Numbers

    def listing(self) -> FurtherListing:
        """Its headings are not the persons', so that a frame's columns of those hold no others."""
        columns: dict[str, list[Any]] = {
            "raw score": self.scores,
            "ability": self.abilities,
            "ability error": self.ability_errors,
            "warm ability": self.warm_abilities,
            "warm error": self.warm_errors,
        }
        title = f"scores, {self.form}" if self.form else "scores"
        return FurtherListing(title, list(map(str, self.scores)), columns)


class SplitTest(Report):
    """A small p-value says that some items differ by group."""

    model_config = absent_from_older("method", "item_tests")

    method: Literal["andersen", "wald"] = "andersen"
    """Andersen's likelihood ratio, or Wald's test where there is no conditional likelihood."""
    statistic: float
    df: int
    p_value: float
    groups: list[str]
    persons: list[int]
    """In each group."""
    items: list[str]
    """Those that every group can estimate. The test is of these alone."""
    difficulties: list[list[float | None]]
    """For each group, those of `items`, with sum zero. With slopes, on the fit's own scale."""
    errors: list[list[float | None]]
    item_tests: ItemTests | None = None

    def overall_in_words(self) -> str:
        verdict = "finds" if self.p_value < _LEVEL else "finds no evidence"
        return (
            f"{self.method.capitalize()}'s test {verdict} that the items work differently for "
            f"{quoted(self.groups, _MOST_NAMED)} ({self.statistic:,.1f} on {self.df} df, "
            f"{p_in_words(self.p_value)})."
        )

    def in_words(self, items: list[str]) -> str:
        """Which of the test's `items` are biased."""
        biased = self.item_tests.significant if self.item_tests else []
        if not (self.item_tests and biased):
            if self.p_value < _LEVEL:
                return "No one item stands out."
            return "No item is shown to differ between the groups."
        differences = self.item_tests.difference
        named = [
            quoted([items[item]]) + self._size_in_words(differences[item])
            for item in biased[:_MOST_NAMED]
        ]
        if len(biased) > _MOST_NAMED:
            named.append(f"and {len(biased) - _MOST_NAMED:,} more")
        subject = f"{len(biased):,} items are" if len(biased) > 1 else "one item is"
        text = f"At equal ability, {subject} biased between the groups: {', '.join(named)}."
        if 2 * len(biased) >= len(self.items):
            text += " So many differ that the data cannot say which are the fair ones."
        return text

    def _size_in_words(self, difference: float | None) -> str:
        if difference is None:
            return ""
        if len(self.groups) > 2:
            return f" (by up to {difference:.2f} logits)"
        return f" ({abs(difference):.2f} logits harder for {quoted([self.groups[difference > 0]])})"


class RaschDetails(Details):
    """In logits. With several dimensions, each person has a list with one entry for each."""

    model_config = absent_from_older(
        *_WARM,
        "discriminations",
        "ability_mean",
        "ability_covariance",
        "split",
        "plausible_values",
        "reversed_items",
        "score_tables",
        "anchor_drift",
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
    pictures = ("wright", "ranking", "items", "information")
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
    """The logit is discrimination * (ability - difficulty). With a `pattern`, by dimension.

    Unless anchors set the scale, the first group's abilities are standard normal.
    """
    abilities: Numbers | list[Numbers]
    """By maximum likelihood, against these items. With time, the end of the person's path."""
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
    reversed_items: list[str] = []
    """Those that run against the others."""
    score_tables: list[ScoreTable] | None = None
    """In one dimension and without discriminations: for the whole test, and then for each form."""
    split: SplitTest | None = None
    anchor_drift: AnchorDrift | None = None
    """Null if there are too few anchors or persons to tell."""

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
        return " ".join([f"{text}.", *self._faults_in_words()])

    def _faults_in_words(self) -> Iterator[str]:
        if against := self.reversed_items:
            verb = "run" if len(against) > 1 else "runs"
            yield f"{quoted(against, _MOST_NAMED)} {verb} against the other items."
        if self.anchor_drift and (drifted := self.anchor_drift.drifted):
            verb = "have" if len(drifted) > 1 else "has"
            yield f"Of the anchors, {quoted(drifted, _MOST_NAMED)} {verb} drifted."

    def answers_in_words(self) -> list[str]:
        return (
            [self.split.overall_in_words(), self.split.in_words(self.items)] if self.split else []
        )

    def further_tests(self) -> list[TermTest]:
        if not self.split:
            return []
        figures = self.split.model_dump(include={"statistic", "df", "p_value", "method"})
        return [TermTest(term="items by group", **figures)]

    def figures_in_words(self) -> list[tuple[str, str]]:
        if not (test := self.split):
            return []
        text = f"{test.statistic:.2f} on {test.df} df, p = {test.p_value:.3g}"
        return [
            ("Andersen's test" if test.method == "andersen" else "Wald's test of the split", text)
        ]

    def further_listings(self, rows: Side) -> list[FurtherListing]:
        listings = []
        if self.split and self.split.item_tests:
            listings.append(self.split.item_tests.listing("item tests", self.items))
        if self.anchor_drift:
            listings.append(self.anchor_drift.listing("anchor drift", self.items))
        listings += [table.listing() for table in self.score_tables or ()]
        return listings + listing_of(self.plausible_values, rows)

    def axis_names(self) -> list[str]:
        return self.dimensions

    def measurement(self) -> Measurement:
        thresholds = self.thresholds or [[difficulty] for difficulty in self.difficulties]
        slopes = np.array(self.discriminations or [1.0] * len(self.items), dtype=float)
        loadings = slopes.reshape(len(self.items), -1)
        # As floats, an estimate that is None becomes NaN.
        return Measurement(
            items=self.items,
            dimensions=self.dimensions,
            thresholds=[np.array(of_item, dtype=float) for of_item in thresholds],
            slopes=steepness(loadings),
            loadings=loadings * np.ones(len(self.dimensions)),
            abilities=np.array(self.abilities, dtype=float).reshape(len(self.abilities), -1),
            has_partial_credit=bool(self.thresholds),
            item_field="difficulties",
            person_field="abilities",
        )
