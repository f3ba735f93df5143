"""Measure persons against items that are taken as known, and an extreme item against persons."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices, Mask, any_in_row, ratio
from egm_core.families.rasch.answers import Answers, extremes
from egm_core.families.rasch.scale import Scale
from egm_core.model.item_response import (
    EXTREME_ADJUSTMENT,
    effects_from_thresholds,
    score_chances,
    score_ranges,
)

_MOST_STEPS = 100  # Newton needs only a few, but each is held to one logit.
_STEP_TOLERANCE = 1e-7  # In logits, far below any ability's standard error.
_LEAST_RIDGE = 1e-10  # It lets a person with no answers be solved along with the others.
_WIDEST_GAP = 50  # In logits. Beyond it every chance is 0 or 1.
_TOTAL_UNIT = 2.0**-24  # Finer than the items' hashes, so a total is not mistaken for an item.


class Measures(NamedTuple):
    """Each is (persons, dimensions), and NaN where a person has no answers."""

    abilities: Floats
    errors: Floats
    extreme_signs: Floats  # 1 for a perfect score, -1 for a zero one, and otherwise 0.

    @property
    def extreme_persons(self) -> Mask:
        return any_in_row(np.abs(self.extreme_signs) == 1)


def measure(
    scale: Scale, answers: Answers, ridge: float, check_in: Callable[[], object], *, warm: bool
) -> Measures:
    """By maximum likelihood, or by Warm's weighted likelihood. `check_in` may raise to cancel."""
    lowest, highest = score_ranges(scale.effects)
    possible = answers.scores.clip(lowest[answers.items], highest[answers.items])
    answers, kinds = _distinct_persons(answers._replace(scores=possible), scale.loadings)
    signs = extremes(answers, lowest, highest, scale.loadings)
    # Warm's estimate is finite at an extreme score as it stands.
    targets = answers.scores * 1.0 if warm else _adjusted_scores(scale, answers, signs)
    abilities, covariances = _fisher_scoring(scale, answers, targets, ridge, check_in, warm=warm)
    errors = np.sqrt(np.einsum("ikk->ik", covariances))
    abilities[np.isnan(signs)] = np.nan
    errors[np.isnan(signs)] = np.nan
    return Measures(abilities[kinds], errors[kinds], signs[kinds])


def _distinct_persons(answers: Answers, loadings: Floats) -> tuple[Answers, Indices]:
    """The answers of one person of each kind, and every person's kind.

    Those with the same items and the same totals are of a kind: they have the same ability.
    """
    # Powers of pi keep the dimensions' totals apart in a single number.
    dimension_weights = np.pi ** np.arange(loadings.shape[1]) * _TOTAL_UNIT
    keys = answers.person_keys(loadings @ dimension_weights)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    is_first = firsts[kinds] == np.arange(len(keys))
    kept = answers.only(is_first[answers.persons])
    return kept._replace(persons=kinds[kept.persons], n_persons=len(firsts)), kinds


def _adjusted_scores(scale: Scale, answers: Answers, extreme_signs: Floats) -> Floats:
    """(answers,): the scores, with extreme totals moved in.

    The adjustment is shared among a person's answers, so that each stays attainable.
    """
    loadings = scale.loadings[answers.items]
    shares = EXTREME_ADJUSTMENT / np.maximum(answers.by_person(loadings != 0), 1)
    moves = (np.nan_to_num(extreme_signs) * shares)[answers.persons] * np.sign(loadings)
    return np.asarray(answers.scores - moves.sum(axis=1) / np.maximum((moves != 0).sum(axis=1), 1))


def _first_guess(scale: Scale, answers: Answers) -> Floats:
    """(persons, dimensions): each person amid the items that they answered."""
    loadings = scale.loadings[answers.items]
    sizes = np.abs(loadings)
    difficulties = np.nan_to_num(scale.difficulties)[answers.items, None]
    return ratio(
        answers.by_person(difficulties * loadings),
        answers.by_person(sizes * sizes.sum(axis=1, keepdims=True)),
    )


def _fisher_scoring(
    scale: Scale,
    answers: Answers,
    targets: Floats,
    ridge: float,
    check_in: Callable[[], object],
    *,
    warm: bool,
) -> tuple[Floats, Floats]:
    """The abilities at which the expected totals are those of `targets`, and their covariances.

    They are (persons, dimensions) and (persons, dimensions, dimensions).
    """
    loadings = scale.loadings[answers.items]
    n_answers, n_dimensions = loadings.shape
    outer_loadings = (loadings[:, :, None] * loadings[:, None]).reshape(n_answers, n_dimensions**2)
    ridge_matrix = (ridge + _LEAST_RIDGE) * np.eye(n_dimensions)
    # The curvature of Warm's weight is at most that of one item more.
    damping = 1 + 1 / np.maximum(answers.by_person(loadings != 0), 1) if warm else 1.0
    abilities = _first_guess(scale, answers)
    for _ in range(_MOST_STEPS):
        check_in()
        moments = scale.moments(answers, abilities, order=3 if warm else 2)
        residuals = targets - moments[0]
        information = answers.by_person(moments[1][:, None] * outer_loadings)
        covariances = np.linalg.inv(information.reshape(-1, *ridge_matrix.shape) + ridge_matrix)
        if warm:  # The slope of half the log determinant of the information.
            by_answer = covariances.reshape(answers.n_persons, -1)[answers.persons]
            residuals += moments[2] * np.vecdot(by_answer, outer_loadings) / 2
        gradients = answers.by_person(residuals[:, None] * loadings) - ridge * abilities
        steps = np.vecdot(covariances, gradients[:, None]) / damping
        lengths = np.abs(steps).max(axis=1, keepdims=True)
        abilities = abilities + steps / np.maximum(1, lengths)
        if lengths.max() < _STEP_TOLERANCE:
            break
    return abilities, covariances


def extreme_difficulty(abilities: Floats, *, passed: bool) -> float:
    """Of an item that all of these persons passed, or all failed, with its total moved in."""
    target = len(abilities) - EXTREME_ADJUSTMENT if passed else EXTREME_ADJUSTMENT

    def surplus(difficulty: float) -> float:
        effects = effects_from_thresholds(np.array([difficulty]))
        return float(score_chances(effects[:, None], abilities)[1].sum() - target)

    easiest = abilities.min() - _WIDEST_GAP
    hardest = abilities.max() + _WIDEST_GAP
    return float(scipy.optimize.brentq(surplus, easiest, hardest))
