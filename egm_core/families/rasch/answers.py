"""A test's scores as a list of answers, and which persons and items in it are extreme."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, pieces, places_in, sums
from egm_core.data import Table
from egm_core.data.row_data import with_mean_one
from egm_core.model.ones import shared_ones
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError

_HASH_RANGE = 2**36  # Two sets of items hardly ever have the same sum, and each sum is exact.


class _Listed(NamedTuple):
    persons: Indices
    items: Indices
    scores: Indices
    n_persons: int
    n_items: int


class Answers(_Listed):
    """Each array has an entry for each answer that was given."""

    def only(self, chosen: Mask | Indices) -> "Answers":
        if chosen.dtype == bool and chosen.all():  # A copy may be large.
            return self
        return self._replace(
            persons=self.persons[chosen], items=self.items[chosen], scores=self.scores[chosen]
        )

    def in_runs(self, size: int) -> Iterator[tuple[slice, "Answers"]]:
        """Runs of persons, each with its answers: about so many. It numbers its persons anew."""
        order, starts = self._order
        persons, items, scores = self.persons[order], self.items[order], self.scores[order]
        for run in pieces(0, self.n_persons, max(size * self.n_persons // max(len(items), 1), 1)):
            own = slice(starts[run.start], starts[run.stop])
            n_persons = run.stop - run.start
            yield (
                run,
                Answers(persons[own] - run.start, items[own], scores[own], n_persons, self.n_items),
            )

    def of_persons(self, chosen: Indices) -> "Answers":
        """These persons' alone, who are numbered anew in this order."""
        if len(chosen) == self.n_persons == 1:
            return self
        some = sparse.csr_array(self._marks[chosen])
        items, scores = np.divmod(some.indices, len(self.score_values))
        persons = np.arange(len(chosen)).repeat(np.diff(some.indptr))
        return Answers(persons, items, scores, len(chosen), self.n_items)

    def thinned(self, most: int) -> "Answers":
        """Those of a random sample of the persons, if there are more than about so many."""
        if len(self.persons) <= most:
            return self
        drawn = np.random.default_rng(0).random(self.n_persons) < most / len(self.persons)
        return self.only(drawn[self.persons])

    def followed_by(self, others: "Answers") -> "Answers":
        return self._replace(
            persons=np.append(self.persons, others.persons),
            items=np.append(self.items, others.items),
            scores=np.append(self.scores, others.scores),
        )

    def by_person(self, values: Floats | Mask) -> Floats:
        """Each person's sums, from (answers, k) to (persons, k)."""
        return np.array([sums(self.persons, column, self.n_persons) for column in values.T]).T

    @cached_property
    def score_values(self) -> Indices:
        """From 0 to the highest that anyone got."""
        return np.arange(self.scores.max(initial=0) + 1)

    def summed(self, values: Floats | Mask | Indices) -> Floats:
        """Each person's sum of what their answers are worth, from (items, `score_values`, ...)."""
        shape = self.n_items, len(self.score_values), *values.shape[2:]
        by_mark = np.broadcast_to(values, shape).reshape(-1, *shape[2:])
        return np.asarray(self._marks @ by_mark.astype(float))

    def matrix(self, values: Floats) -> Any:
        """Sparse (persons, items), from a value for each answer."""
        return self._by_rows(values, self.items, self.n_items)

    @cached_property
    def _marks(self) -> Any:
        """(persons, items * `score_values`), with a 1 for each answer. Sparse, if that pays."""
        width = len(self.score_values)
        columns = self.items * width + self.scores
        if self.n_persons == 1:
            return sums(columns, None, self.n_items * width)[None]
        return self._by_rows(shared_ones(len(columns)), columns, self.n_items * width)

    def _by_rows(self, values: Floats, columns: Indices, n_columns: int) -> Any:
        order, starts = self._order
        return sparse.csr_array(
            (values[order], columns[order], starts), (self.n_persons, n_columns)
        )

    @cached_property
    def _order(self) -> tuple[Indices | slice, Indices]:
        """That which sorts the answers by person, and where each person's then start."""
        persons = self.persons
        is_sorted = (persons[1:] >= persons[:-1]).all()
        order = slice(None) if is_sorted else np.argsort(persons, kind="stable")
        starts = persons[order].searchsorted(np.arange(self.n_persons + 1, dtype=persons.dtype))
        return order, starts.astype(np.int32)

    @cached_property
    def counts(self) -> Floats:
        """(items, `score_values`): how many gave each."""
        return self.by_score(np.ones(self.n_persons))

    def by_score(self, values: Floats) -> Floats:
        """(..., items, `score_values`): the sums of the persons' values, (..., persons)."""
        return np.asarray(values @ self._marks).reshape(*values.shape[:-1], self.n_items, -1)

    def ranges(self, anchored_tops: Indices | None = None) -> tuple[Indices, Indices]:
        """Each item's lowest and highest score. The lowest is the higher if nobody answered.

        An item whose entry in `anchored_tops` is above 0 has all the scores up to that.
        """
        lowest = np.where(self.counts, self.score_values, np.iinfo(np.int32).max).min(axis=1)
        highest = np.where(self.counts, self.score_values, -1).max(axis=1)
        if anchored_tops is None:
            return lowest, highest
        return np.where(anchored_tops, 0, lowest), np.where(anchored_tops, anchored_tops, highest)

    def person_keys(self) -> Floats:
        """Persons share one if they answered the same items."""
        return self.summed(np.random.default_rng(0).integers(_HASH_RANGE, size=(self.n_items, 1)))


def answers_in(table: Table) -> Answers:
    """From a table of persons by items, whose scores are checked."""
    values = table.values
    invalid = (values > np.floor(values)) | (values < 0) | (values > limits.MAX_SCORE)
    if invalid.any():
        cell = int(invalid.argmax())
        raise InvalidTableError(
            f"A score is a whole number from 0 to {limits.MAX_SCORE}, but {table.cell_name(cell)} "
            f"holds {table.values[cell]:g}. Recode it, or mark it as missing.",
            ("table",),
        )
    if table.absent == "zero":
        matrix = table.dense()
        persons, items = places_in(~np.isnan(matrix))
        return Answers(persons, items, matrix[persons, items].astype(np.int32), *table.shape)
    missing = np.isnan(table.values)
    given = table.only(~missing) if missing.any() else table
    return Answers(given.row_index, given.column_index, given.values.astype(np.int32), *table.shape)


def weights_in(table: Table) -> Floats:
    """(persons,): the case weights, with a mean of 1. They are all 1 if the table has none."""
    if table.case_weights is None:
        return np.ones(len(table.rows))
    return with_mean_one(table.case_weights)


def extremes(answers: Answers, lowest: Indices, highest: Indices, loadings: Floats) -> Floats:
    """(persons, dimensions): 1 for a perfect score, -1 for a zero one, NaN for no answers, else 0.

    `loadings` is (items, dimensions). Under a negative one, the item's lowest score is the best.
    """
    scores = answers.score_values
    rising = (loadings > 0)[:, None]
    falling = (loadings < 0)[:, None]
    is_raised = ((scores > lowest[:, None]) & (highest > lowest)[:, None])[..., None]
    is_lowered = ((scores < highest[:, None]) & (highest > lowest)[:, None])[..., None]
    above_worst = answers.summed(is_raised & rising | is_lowered & falling)
    below_best = answers.summed(is_lowered & rising | is_raised & falling)
    signs = (below_best == 0) * 1.0 - (above_worst == 0)
    return np.where(above_worst + below_best == 0, np.nan, signs)


def of_extreme_persons(answers: Answers, signs: Floats, pattern: Mask) -> Mask:
    """The answers whose person is extreme, by `extremes`, on a dimension that the item measures."""
    found = np.zeros(len(answers.persons), dtype=bool)
    for is_extreme, measures in zip((np.abs(signs) == 1).T, pattern.T, strict=True):
        theirs = np.flatnonzero(is_extreme.take(answers.persons))
        found[theirs] |= measures[answers.items[theirs]]
    return found


def informative(answers: Answers, pattern: Mask, anchored_tops: Indices | None = None) -> Mask:
    """The answers that are left once extreme items and persons have been set aside, repeatedly."""
    kept = np.ones(len(answers.scores), dtype=bool)
    left = answers
    while True:
        lowest, highest = left.ranges(anchored_tops)
        signs = extremes(left, lowest, highest, pattern * 1.0)
        dropped = of_extreme_persons(left, signs, pattern)
        if (is_constant := (lowest >= highest) & left.counts.any(axis=1)).any():
            dropped |= is_constant[left.items]
        if not dropped.any():
            return kept
        kept[kept] = ~dropped
        left = left.only(~dropped)
