"""Item response arithmetic for the Rasch family, over a list of answers."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from egm_core.arrays import Floats, Indices, Mask, sums

# An extreme total is moved this far in before it is measured, as is usual in the field.
_ADJUSTMENT = 0.3
_MOST_STEPS, _SETTLED = 60, 1e-6  # Newton's last step squares this error.
_LEAST_RIDGE = 1e-10  # It lets a person with no answers be solved along with the others.
_WIDEST_GAP = 50  # In logits. Beyond it every chance is 0 or 1.


class Answers(NamedTuple):
    persons: Indices
    items: Indices
    scores: Indices
    shape: tuple[int, int]

    def only(self, chosen: Mask) -> "Answers":
        return Answers(self.persons[chosen], self.items[chosen], self.scores[chosen], self.shape)

    def ranges(self) -> tuple[Indices, Indices]:
        """Each item's lowest and highest score. The lowest is the higher if nobody answered."""
        lowest, highest = np.full(self.shape[1], np.iinfo(np.int32).max), np.full(self.shape[1], -1)
        np.minimum.at(lowest, self.items, self.scores.astype(int))
        np.maximum.at(highest, self.items, self.scores.astype(int))
        return lowest, highest


def extremes(answers: Answers, lowest: Indices, highest: Indices, pattern: Mask) -> Floats:
    """(persons, dimensions): 1 for a perfect score, -1 for a zero one, and NaN for no answers."""
    persons, items, scores, (n, _) = answers
    found = np.empty((n, pattern.shape[1]))
    for k, loads in enumerate(pattern.T):
        above, below = (
            sums(persons, loads[items] & (scores != end[items]), n) for end in (lowest, highest)
        )
        found[:, k] = np.where(above + below == 0, np.nan, (below == 0) * 1.0 - (above == 0))
    return found


def informative(answers: Answers, pattern: Mask) -> Mask:
    """The answers that are left once extreme items and persons have been set aside, repeatedly."""
    left = np.ones(len(answers.scores), dtype=bool)
    while True:
        before = left.sum()
        lowest, highest = answers.only(left).ranges()
        left &= (lowest < highest)[answers.items]
        extreme = np.abs(extremes(answers.only(left), lowest, highest, pattern)) == 1
        left &= ~(extreme[answers.persons] & pattern[answers.items]).any(axis=1)
        if left.sum() == before:
            return left


class Scale(NamedTuple):
    """Score k has a chance proportional to exp(effects[item, k] + k * ability . pattern[item])."""

    effects: Floats  # Minus infinity for a score that is not used.
    pattern: Mask

    def moments(self, answers: Answers, abilities: Floats) -> tuple[Floats, Floats]:
        """Each answer's expected score and its variance."""
        levels = np.arange(self.effects.shape[1])[:, None]
        located = np.vecdot(abilities[answers.persons], self.pattern[answers.items] * 1.0)
        logs = self.effects.T.take(answers.items, axis=1) + levels * located
        chances = np.exp(logs - logs.max(axis=0))
        chances /= chances.sum(axis=0)
        means = (levels * chances).sum(axis=0)
        return means, ((levels - means) ** 2 * chances).sum(axis=0)

    def measure(
        self, answers: Answers, start: Floats, ridge: float
    ) -> tuple[Floats, Floats, Floats]:
        """Abilities with the items held fixed, their errors, and `extremes`; NaN if unknown."""
        used, (n, p) = np.isfinite(self.effects), start.shape
        lowest, highest = used.argmax(axis=1), used.shape[1] - 1 - used[:, ::-1].argmax(axis=1)
        scores, loads = answers.scores.astype(int), self.pattern[answers.items]
        within = answers._replace(
            scores=np.clip(scores, lowest[answers.items], highest[answers.items])
        )
        extreme = extremes(within, lowest, highest, self.pattern)
        # The adjustment is shared among a person's answers, so that each stays attainable.
        shares = np.column_stack(
            [_ADJUSTMENT / np.maximum(sums(answers.persons, own, n), 1) for own in loads.T]
        )
        moves = (np.nan_to_num(extreme) * shares)[answers.persons] * loads
        targets = within.scores - moves.sum(axis=1) / np.maximum((moves != 0).sum(axis=1), 1)

        abilities = np.nan_to_num(start)
        for _ in range(_MOST_STEPS):
            means, variances = self.moments(answers, abilities)
            information = np.tile((ridge + _LEAST_RIDGE) * np.eye(p), (n, 1, 1))
            for k, h in np.ndindex(p, p):
                information[:, k, h] += sums(
                    answers.persons, variances * (loads[:, k] & loads[:, h]), n
                )
            gaps = np.column_stack(
                [sums(answers.persons, (targets - means) * own, n) for own in loads.T]
            )
            inverses = np.linalg.inv(information)
            steps = np.vecdot(inverses, (gaps - ridge * abilities)[:, None])
            abilities = abilities + steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True))
            if np.abs(steps).max() < _SETTLED:
                break
        unknown = np.where(np.isnan(extreme), np.nan, 1)
        return abilities * unknown, np.sqrt(np.einsum("ikk->ik", inverses)) * unknown, extreme


def extreme_difficulty(abilities: Floats, *, passed: bool) -> float:
    """Of an item that all of these people passed, or all failed."""
    total = len(abilities) - _ADJUSTMENT if passed else _ADJUSTMENT
    bounds = abilities.min() - _WIDEST_GAP, abilities.max() + _WIDEST_GAP
    return float(brentq(lambda difficulty: expit(abilities - difficulty).sum() - total, *bounds))
