"""A test's scores as a list of answers, and which persons and items in it are extreme."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, any_in_row, sums
from egm_core.data import Table
from egm_core.data.row_data import with_mean_one
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError

_HASH_RANGE = 2**30  # So wide that two sets of items hardly ever have the same sum.
_HASH_UNIT = 2.0**-20  # A power of two, so that the sums are exact in any order.


class Answers(NamedTuple):
    """Each array has an entry for each answer that was given."""

    persons: Indices
    items: Indices
    scores: Indices
    n_persons: int
    n_items: int

    def only(self, chosen: Mask | Indices) -> "Answers":
        if chosen.dtype == bool and chosen.all():  # A copy may be large.
            return self
        return self._replace(
            persons=self.persons[chosen], items=self.items[chosen], scores=self.scores[chosen]
        )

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

    def ranges(self, anchored_tops: Indices | None = None) -> tuple[Indices, Indices]:
        """Each item's lowest and highest score. The lowest is the higher if nobody answered.

        An item whose entry in `anchored_tops` is above 0 has all the scores up to that.
        """
        lowest = np.full(self.n_items, np.iinfo(np.int32).max)
        highest = np.full(self.n_items, -1)
        np.minimum.at(lowest, self.items, self.scores.astype(int))
        np.maximum.at(highest, self.items, self.scores.astype(int))
        if anchored_tops is None:
            return lowest, highest
        return np.where(anchored_tops, 0, lowest), np.where(anchored_tops, anchored_tops, highest)

    def person_keys(self, item_weights: Floats | None = None) -> Floats:
        """Persons share one if they answered the same items, with the same weighted total."""
        item_hashes = np.random.default_rng(0).integers(_HASH_RANGE, size=self.n_items) * _HASH_UNIT
        hashes = item_hashes[self.items]
        if item_weights is not None:
            hashes += self.scores * item_weights[self.items]
        return sums(self.persons, hashes, self.n_persons)


def answers_in(table: Table) -> Answers:
    """From a table of persons by items, whose scores are checked."""
    invalid = (table.values % 1 > 0) | (table.values < 0) | (table.values > limits.MAX_SCORE)
    if invalid.any():
        cell = int(invalid.argmax())
        raise InvalidTableError(
            f"A score is a whole number from 0 to {limits.MAX_SCORE}, but {table.cell_name(cell)} "
            f"holds {table.values[cell]:g}. Recode it, or mark it as missing.",
            ("table",),
        )
    if table.absent == "zero":
        matrix = table.dense()
        persons, items = (index.astype(np.int32) for index in np.nonzero(~np.isnan(matrix)))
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

    def count_by_person(chosen: Mask) -> Floats:
        return sums(answers.persons, chosen, answers.n_persons)

    signs = np.empty((answers.n_persons, loadings.shape[1]))
    for dimension, slopes in enumerate(loadings.T):
        worst = np.where(slopes < 0, highest, lowest)
        best = np.where(slopes < 0, lowest, highest)
        relevant = (slopes != 0)[answers.items]
        above_worst = count_by_person(relevant & (answers.scores != worst[answers.items]))
        below_best = count_by_person(relevant & (answers.scores != best[answers.items]))
        sign = (below_best == 0) * 1.0 - (above_worst == 0)
        signs[:, dimension] = np.where(above_worst + below_best == 0, np.nan, sign)
    return signs


def of_extreme_persons(answers: Answers, signs: Floats, pattern: Mask) -> Mask:
    """The answers whose person is extreme, by `extremes`, on a dimension that the item measures."""
    return any_in_row((np.abs(signs) == 1)[answers.persons] & pattern[answers.items])


def informative(answers: Answers, pattern: Mask, anchored_tops: Indices | None = None) -> Mask:
    """The answers that are left once extreme items and persons have been set aside, repeatedly."""
    kept = np.ones(len(answers.scores), dtype=bool)
    while True:
        n_before = kept.sum()
        lowest, highest = answers.only(kept).ranges(anchored_tops)
        kept &= (lowest < highest)[answers.items]
        signs = extremes(answers.only(kept), lowest, highest, pattern * 1.0)
        kept &= ~of_extreme_persons(answers, signs, pattern)
        if kept.sum() == n_before:
            return kept
