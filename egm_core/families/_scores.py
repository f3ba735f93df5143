"""Item response arithmetic for the Rasch family, over a list of answers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import expit

from egm_core.arrays import Floats, Indices, Mask, pieces, ratio, sums
from egm_core.solver.reduced.conditional import EXTREME_SCORE

_MOST_STEPS, _SETTLED = 100, 1e-7
_LEAST_RIDGE = 1e-10  # It lets a person with no answers be solved along with the others.
_CHANCES_AT_ONCE = 50_000  # They stay in the cache.
_NEGLIGIBLE = -300.0  # A log chance. Lower ones would become slow subnormal numbers.
_WIDEST_GAP = 50  # In logits. Beyond it every chance is 0 or 1.


class Answers(NamedTuple):
    persons: Indices
    items: Indices
    scores: Indices
    shape: tuple[int, int]

    def only(self, chosen: Mask) -> "Answers":
        return Answers(self.persons[chosen], self.items[chosen], self.scores[chosen], self.shape)

    def ranges(self, known: Indices | None = None) -> tuple[Indices, Indices]:
        """Each item's lowest and highest score. The lowest is the higher if nobody answered.

        An item whose top score is `known`, and so above 0, has all its scores.
        """
        lowest, highest = np.full(self.shape[1], np.iinfo(np.int32).max), np.full(self.shape[1], -1)
        np.minimum.at(lowest, self.items, self.scores.astype(int))
        np.maximum.at(highest, self.items, self.scores.astype(int))
        if known is None:
            return lowest, highest
        return np.where(known, 0, lowest), np.where(known, known, highest)

    def keys(self, weights: Floats | None = None) -> Floats:
        """Persons share one if they answered the same items, with the same weighted total."""
        marks = np.random.default_rng(0).integers(2**30, size=self.shape[1])[self.items] * 2.0**-20
        return sums(
            self.persons,
            marks + (0 if weights is None else self.scores * weights[self.items]),
            self.shape[0],
        )


def extremes(answers: Answers, lowest: Indices, highest: Indices, loads: Floats) -> Floats:
    """(persons, dimensions): 1 for a perfect score, -1 for a zero one, and NaN for no answers."""
    persons, items, scores, (n, _) = answers
    found = np.empty((n, loads.shape[1]))
    for k, own in enumerate(loads.T):
        ends = np.where(own < 0, highest, lowest), np.where(own < 0, lowest, highest)
        above, below = (
            sums(persons, (own != 0)[items] & (scores != end[items]), n) for end in ends
        )
        found[:, k] = np.where(above + below == 0, np.nan, (below == 0) * 1.0 - (above == 0))
    return found


def informative(answers: Answers, pattern: Mask, known: Indices | None = None) -> Mask:
    """The answers that are left once extreme items and persons have been set aside, repeatedly."""
    left = np.ones(len(answers.scores), dtype=bool)
    while True:
        before = left.sum()
        lowest, highest = answers.only(left).ranges(known)
        left &= (lowest < highest)[answers.items]
        extreme = np.abs(extremes(answers.only(left), lowest, highest, pattern * 1.0)) == 1
        left &= ~(extreme[answers.persons] & pattern[answers.items]).any(axis=1)
        if left.sum() == before:
            return left


class Measures(NamedTuple):
    """(persons, dimensions), NaN if unknown."""

    abilities: Floats
    errors: Floats
    extreme: Floats


class Scale(NamedTuple):
    """Score k has a chance proportional to exp(effects[item, k] + k * ability . loads[item])."""

    effects: Floats  # Minus infinity for a score that is not used.
    loads: Floats

    @property
    def ranges(self) -> tuple[Indices, Indices]:
        used = np.isfinite(self.effects)
        return used.argmax(axis=1), used.shape[1] - 1 - used[:, ::-1].argmax(axis=1)

    @property
    def difficulties(self) -> Floats:
        """Where an item's lowest and highest scores are equally probable, at a slope of 1."""
        (lowest, highest), items = self.ranges, np.arange(len(self.effects))
        finite = np.where(np.isfinite(self.effects), self.effects, np.nan)
        return ratio(
            finite[items, lowest] - finite[items, highest], (highest - lowest) * 1.0, np.nan
        )

    def shifted(self, shift: Floats) -> "Scale":
        """For abilities that are less by this."""
        levels = np.arange(self.effects.shape[1])
        return self._replace(effects=self.effects + np.outer(self.loads @ shift, levels))

    def moments(self, answers: Answers, abilities: Floats, highest: int = 2) -> list[Floats]:
        """Each answer's expected score, and then its central moments."""
        levels = np.arange(self.effects.shape[1], dtype=float)
        located = np.vecdot(abilities[answers.persons], self.loads[answers.items])
        moments = np.empty((highest, len(located)))
        for part in pieces(0, len(located), _CHANCES_AT_ONCE // len(levels)):
            logs = self.effects.T.take(answers.items[part], axis=1)
            logs += levels[:, None] * located[part]
            logs -= logs.max(axis=0)
            chances = np.exp(logs.clip(_NEGLIGIBLE, out=logs), out=logs)
            chances /= chances.sum(axis=0)
            moments[0, part] = levels @ chances
            gaps = levels[:, None] - moments[0, part]
            chances *= gaps
            for order in range(1, highest):
                chances *= gaps
                moments[order, part] = chances.sum(axis=0)
        return list(moments)

    def measure(
        self,
        answers: Answers,
        ridge: float,
        check_in: Callable[[], object],
        *,
        weighted: bool = False,
    ) -> Measures:
        """With the items held fixed: by maximum likelihood, or by Warm's weighted likelihood."""
        (lowest, highest), p = self.ranges, self.loads.shape[1]
        answers = answers._replace(
            scores=answers.scores.clip(lowest[answers.items], highest[answers.items])
        )
        # Those with the same items and the same totals have the same ability.
        keys = answers.keys(self.loads @ (np.pi ** np.arange(p) * 2.0**-24))
        _, first, kinds = np.unique(keys, return_index=True, return_inverse=True)
        answers = answers.only((first[kinds] == np.arange(len(keys)))[answers.persons])
        persons, n, loads = kinds[answers.persons], len(first), self.loads[answers.items]
        answers = answers._replace(persons=persons, shape=(n, answers.shape[1]))
        extreme = extremes(answers, lowest, highest, self.loads)

        def totals(values: Floats) -> Floats:
            return np.column_stack([sums(persons, own, n) for own in values.T])

        # The adjustment is shared among a person's answers, so that each stays attainable.
        shares = EXTREME_SCORE * (not weighted) / np.maximum(totals(loads != 0), 1)
        moves = (np.nan_to_num(extreme) * shares)[persons] * np.sign(loads)
        targets = answers.scores - moves.sum(axis=1) / np.maximum((moves != 0).sum(axis=1), 1)
        located = totals(np.nan_to_num(self.difficulties)[answers.items, None] * loads)
        abilities = ratio(located, totals(np.abs(loads) * np.abs(loads).sum(axis=1, keepdims=True)))
        pairs = (loads[:, :, None] * loads[:, None]).reshape(len(loads), p * p)
        for _ in range(_MOST_STEPS):
            check_in()  # So that it can be canceled.
            means, variances, *skews = self.moments(answers, abilities, 2 + weighted)
            information = totals(variances[:, None] * pairs).reshape(n, p, p)
            inverses, gaps = (
                np.linalg.inv(information + (ridge + _LEAST_RIDGE) * np.eye(p)),
                targets - means,
            )
            for skew in skews:  # The slope of half the log determinant of the information.
                gaps += skew * np.vecdot(inverses.reshape(n, -1)[persons], pairs) / 2
            steps = np.vecdot(
                inverses, (totals(gaps[:, None] * loads) - ridge * abilities)[:, None]
            )
            if weighted:  # The weight's own curvature is at most that of one item more.
                steps /= 1 + 1 / np.maximum(totals(loads != 0), 1)
            abilities = abilities + steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True))
            if np.abs(steps).max() < _SETTLED:
                break
        unknown, errors = (
            np.where(np.isnan(extreme), np.nan, 1),
            np.sqrt(np.einsum("ikk->ik", inverses)),
        )
        return Measures((abilities * unknown)[kinds], (errors * unknown)[kinds], extreme[kinds])


def extreme_difficulty(abilities: Floats, *, passed: bool) -> float:
    """Of an item that all of these people passed, or all failed."""
    total = len(abilities) - EXTREME_SCORE if passed else EXTREME_SCORE
    bounds = abilities.min() - _WIDEST_GAP, abilities.max() + _WIDEST_GAP
    return float(
        scipy.optimize.brentq(
            lambda difficulty: expit(abilities - difficulty).sum() - total, *bounds
        )
    )
