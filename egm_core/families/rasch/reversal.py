"""Items that run against the others: finding them, and turning their scores round."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from egm_core.arrays import Floats, Mask, ratio
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.families.rasch.anchors import Anchors
from egm_core.families.rasch.answers import Answers, answers_in
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.schema.base import Note
from egm_core.schema.errors import InvalidModelError, quoted

_LEVEL = 0.01  # The chance of naming any item, were every one of them pure noise.
_LEAST_CORRELATION = 0.1  # With the rest. An item that is nearer 0 is weak, whichever its sign.
_LEAST_SPREAD = 1e-5  # Of the rest's standardised scores. A smaller one is rounding error.
_MOST_ANSWERS = 200_000  # A sample of so many shows any such correlation.
_MOST_TURNED = 500  # Each takes a pass over the answers.
_MOST_NAMED = 20  # More would make a note unreadable.


class Reversal(NamedTuple):
    """The request's `reverse`, settled by the fitted table so that new rows are turned alike."""

    totals: dict[str, int]  # By item: a score and its reverse add up to this.

    @classmethod
    def of(cls, named: list[str], items: Labels, answers: Answers, anchors: Anchors) -> Self:
        """A scale runs from the table's lowest score to the item's highest, unless anchored."""
        if not named:
            return cls({})
        if unknown := sorted({*named} - {*items, *anchors.passed_over}):
            raise InvalidModelError(
                f"`reverse` names {quoted(unknown)}, but the items are {quoted(items)}. Correct "
                "the name, or leave it out.",
                ("model", "reverse"),
            )
        lowest, highest = answers.ranges(anchors.tops)
        totals = np.where(anchors.known, 0, lowest.min()) + highest.clip(1)
        if answers.scores.max(initial=0) <= 1:  # Right or wrong, though all may be right.
            totals = anchors.tops.clip(1)
        by_item = dict(zip(items, totals.tolist(), strict=True))
        return cls({item: by_item[item] for item in named if item in by_item})

    def of_answers(self, answers: Answers, items: Labels) -> Answers:
        """A score that is off its item's scale stays so."""
        if not self.totals:
            return answers
        totals = np.array([self.totals.get(item, -1) for item in items], dtype=np.int32)
        turned = totals[answers.items] - answers.scores
        return answers._replace(scores=np.where(turned >= 0, turned, answers.scores))

    def of_table(self, scores: Table) -> Table:
        if not self.totals:
            return scores
        answers = self.of_answers(answers_in(scores), scores.columns)
        return replace(
            scores,
            row_index=answers.persons,
            column_index=answers.items,
            values=answers.scores * 1.0,
            absent="missing",
        )


def reversed_items(test: ScoredTest) -> tuple[list[str], list[Note]]:
    """Those that run against the other items on every dimension that they measure."""
    answers = test.counted.thinned(_MOST_ANSWERS)
    is_in_doubt = ~(test.anchors.slopes < 0)  # A bank's negative slope is known already.
    against = is_in_doubt.copy()
    for measures in test.pattern.T:
        of_dimension = answers.only((measures & is_in_doubt).take(answers.items))
        against &= _against_the_rest(of_dimension, test.weights) | ~measures
    names = [test.scores.columns[item] for item in np.flatnonzero(against)]
    if not names:
        return [], []
    harm = "The slope is then negative" if test.has_slopes else "That distorts the whole scale"
    message = (
        f"Those who score high on the other items score low on {quoted(names, _MOST_NAMED)}. "
        f"{harm}. If an item is worded or keyed the other way round, name it in `reverse`."
    )
    return names, [Note(code="reversed_item", message=message)]


def _against_the_rest(answers: Answers, person_weights: Floats) -> Mask:
    """(items,): the smaller of two camps of items, if there are two.

    Reversed items spoil the rest score, so the plainest is turned before the next is judged.
    """
    weights = np.array([person_weights, person_weights**2])
    by_score, squared_weights = answers.by_score(weights)
    counts = by_score.sum(axis=1)

    def mean(by_scores: Floats) -> Floats:
        """(items, 1), from weighted sums at each score."""
        return ratio(by_scores.sum(axis=1), counts)[:, None]

    centred = answers.score_values - mean(by_score * answers.score_values)
    varies = np.count_nonzero(by_score, axis=1) > 1
    scores = ratio(centred, np.sqrt(mean(by_score * centred**2)) * varies[:, None])
    critical = ndtri(_LEVEL / max(varies.sum(), 1))
    turned = np.zeros(answers.n_items, dtype=bool)
    for _ in range(_MOST_TURNED):
        signed = np.where(turned[:, None], -scores, scores)
        whole = answers.summed(signed)
        firsts = answers.by_score(weights * whole)
        seconds = answers.by_score(weights * whole**2)
        # The rest is the whole less the item's own score. Less its mean too, it is whole - own.
        own = signed + mean(firsts[0])
        squares = seconds - 2 * own * firsts + own**2 * np.array([by_score, squared_weights])
        spreads = np.sqrt(mean(squares[0]).clip(0))[:, 0]
        products = (signed * (firsts[0] - own * by_score)).sum(axis=1) * (spreads > _LEAST_SPREAD)
        totals = ratio(products, spreads)
        z = ratio(products, np.sqrt((signed**2 * squares[1]).sum(axis=1).clip(0)))
        z[np.abs(totals) < _LEAST_CORRELATION * counts] = 0
        # An item is turned on a hint, and named only if it then plainly agrees with the rest.
        if z.min() > -1:
            break
        turned[z.argmin()] ^= True
    plain = z > -critical
    if (turned & plain).sum() > (~turned & plain).sum():
        turned = ~turned
    return np.asarray(turned & plain & (~turned & plain).any())
