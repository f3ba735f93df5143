"""Measure persons against items that are taken as known, and an extreme item against persons."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices, Mask, any_in_row, pieces, ratio, sums
from egm_core.families.rasch.answers import Answers, extremes
from egm_core.families.rasch.scale import Scale
from egm_core.families.rasch.scored_test import ScoredTest
from egm_core.fitted.fit import Fit
from egm_core.model.item_response import (
    EXTREME_ADJUSTMENT,
    effects_from_thresholds,
    log_total_and_moments,
    score_chances,
    score_ranges,
)
from egm_core.solver import separately

_ANSWERS_AT_ONCE = 500_000  # A step keeps a dozen numbers for each.
_TOLERANCE = 1e-7  # In logits, far below any ability's standard error.
_LEAST_RIDGE = 1e-10  # It lets a person with no answers be solved along with the others.
_ENDLESS_ERROR = 1e3  # In logits. Only the least ridge holds an ability that has a larger one.
_CERTAIN = 1e-3  # An answer whose expected score is this near its own is fitted perfectly.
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
    if len(answers.persons) <= _ANSWERS_AT_ONCE:
        return _measured(scale, answers, ridge, check_in, warm=warm)
    order = np.argsort(answers.persons, kind="stable")
    ends = np.append(0, np.bincount(answers.persons, minlength=answers.n_persons).cumsum())
    parts = []
    size = max(answers.n_persons * _ANSWERS_AT_ONCE // len(order), 1)
    for persons in pieces(0, answers.n_persons, size):
        some = answers.only(order[ends[persons.start] : ends[persons.stop]])
        some = some._replace(
            persons=some.persons - persons.start, n_persons=persons.stop - persons.start
        )
        parts.append(_measured(scale, some, ridge, check_in, warm=warm))
    return Measures(*map(np.concatenate, zip(*parts, strict=True)))


def _measured(
    scale: Scale, answers: Answers, ridge: float, check_in: Callable[[], object], *, warm: bool
) -> Measures:
    lowest, highest = score_ranges(scale.effects)
    possible = answers.scores.clip(lowest[answers.items], highest[answers.items])
    answers, kinds = _distinct_persons(answers._replace(scores=possible), scale.loadings)
    signs = extremes(answers, lowest, highest, scale.loadings)
    # Warm's estimate is finite at an extreme score as it stands.
    targets = answers.scores * 1.0 if warm else _adjusted_scores(scale, answers, signs)
    persons = _Persons(scale, answers, targets, ridge, warm, check_in)
    abilities, errors = persons.solved()
    if not warm and (np.count_nonzero(scale.loadings, axis=1) > 1).any():
        ran_off, moves = _runaways(persons, abilities, errors)
        if ran_off.any():
            signs = np.where(ran_off & (signs == 0), np.copysign(1, abilities), signs)
            abilities, errors = replace(persons, targets=targets + moves).solved()
    abilities[np.isnan(signs)] = np.nan
    errors[np.isnan(signs)] = np.nan
    return Measures(abilities[kinds], errors[kinds], signs[kinds])


def measure_both_ways(
    test: ScoredTest, fit: Fit, scale: Scale, answers: Answers
) -> tuple[Measures, Measures]:
    """By maximum likelihood and by Warm's, under any ridge that the fit put on its persons."""
    return measured_both_ways(scale, answers, persons_ridge(test, fit), fit.monitor.check_in)


def persons_ridge(test: ScoredTest, fit: Fit) -> float:
    return fit.penalty if test.method == "joint" else 0.0


def measured_both_ways(
    scale: Scale, answers: Answers, ridge: float, check_in: Callable[[], object]
) -> tuple[Measures, Measures]:
    plain = measure(scale, answers, ridge, check_in, warm=False)
    return plain, measure(scale, answers, ridge, check_in, warm=True)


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


def _runaways(persons: "_Persons", abilities: Floats, errors: Floats) -> tuple[Mask, Floats]:
    """The abilities that run off though their totals are not extreme, and what moves each score in.

    With items on two dimensions, one ability can rise for ever as another falls. It can also rise
    far past a perfect score on its own items, to suit one that hardly measures it. The adjustment
    is shared among the answers that this makes certain.
    """
    answers = persons.answers
    lowest, highest = score_ranges(persons.scale.effects)
    inwards = (persons.targets == lowest[answers.items]) * 1.0
    inwards -= persons.targets == highest[answers.items]
    inwards *= np.abs(persons.scale.moments(answers, abilities)[0] - persons.targets) < _CERTAIN
    measures = persons.scale.loadings[answers.items] != 0
    own = measures & (measures.sum(axis=1, keepdims=True) == 1)
    is_certain = (inwards != 0)[:, None]
    is_past_its_own = answers.by_person(own & is_certain) >= answers.by_person(own).clip(1)
    runs_off = is_past_its_own | (errors > _ENDLESS_ERROR)
    runs_off &= answers.by_person(measures & is_certain) > 0
    inwards *= any_in_row(runs_off[answers.persons] & measures)
    n_certain = sums(answers.persons, inwards != 0, answers.n_persons)
    return runs_off, EXTREME_ADJUSTMENT * ratio(inwards, n_certain[answers.persons])


def _first_guess(scale: Scale, answers: Answers) -> Floats:
    """(persons, dimensions): each person amid the items that they answered."""
    loadings = scale.loadings[answers.items]
    sizes = np.abs(loadings)
    difficulties = np.nan_to_num(scale.difficulties)[answers.items, None]
    return ratio(
        answers.by_person(difficulties * loadings),
        answers.by_person(sizes * sizes.sum(axis=1, keepdims=True)),
    )


@dataclass(frozen=True)
class _Persons:
    """Minus each one's log-likelihood, at `abilities` of shape (persons, dimensions)."""

    scale: Scale
    answers: Answers
    targets: Floats  # (answers,): the scores to be fitted.
    ridge: float
    warm: bool  # Whether it is weighted by the root of the information's determinant.
    check_in: Callable[[], object]

    def losses_of(self, chosen: Indices) -> separately.Losses:
        if len(chosen) == self.answers.n_persons:
            return self._local
        numbers = np.full(self.answers.n_persons, -1)
        numbers[chosen] = np.arange(len(chosen))
        renumbered = self.answers._replace(
            persons=numbers[self.answers.persons], n_persons=len(chosen)
        )
        kept = renumbered.persons >= 0
        return replace(self, answers=renumbered.only(kept), targets=self.targets[kept])._local

    def solved(self) -> tuple[Floats, Floats]:
        """The abilities and their errors."""
        start = _first_guess(self.scale, self.answers)
        abilities, _ = separately.minimise(self.losses_of, start, _TOLERANCE)
        variances = self.scale.moments(self.answers, abilities)[1]
        covariances = np.linalg.inv(self._information(variances))
        return abilities, np.sqrt(np.einsum("ikk->ik", covariances))

    @cached_property
    def _loadings(self) -> Floats:
        """(answers, dimensions)."""
        return self.scale.loadings[self.answers.items]

    @cached_property
    def _outer_loadings(self) -> Floats:
        """(answers, dimensions * dimensions)."""
        n_answers, n_dimensions = self._loadings.shape
        products = self._loadings[:, :, None] * self._loadings[:, None]
        return products.reshape(n_answers, n_dimensions**2)

    def _information(self, variances: Floats) -> Floats:
        """(persons, dimensions, dimensions), from the variance of each answer."""
        ridge = (self.ridge + _LEAST_RIDGE) * np.eye(self._loadings.shape[1])
        by_person = self.answers.by_person(variances[:, None] * self._outer_loadings)
        return by_person.reshape(-1, *ridge.shape) + ridge

    def _local(self, abilities: Floats) -> separately.Local:
        self.check_in()
        answers = self.answers
        locations = np.vecdot(abilities[answers.persons], self._loadings)
        logs, moments = log_total_and_moments(
            self.scale.effects, answers.items, locations, order=3 if self.warm else 2
        )
        scored = self.targets * locations
        loss = sums(answers.persons, logs - scored, answers.n_persons)
        loss = loss + self.ridge / 2 * np.vecdot(abilities, abilities)
        magnitude = sums(answers.persons, 1 + np.abs(logs) + np.abs(scored), answers.n_persons)
        slopes = moments[0] - self.targets
        curvature = self._information(moments[1])
        if self.warm:
            covariances = np.linalg.inv(curvature).reshape(answers.n_persons, -1)
            location_variances = np.vecdot(covariances[answers.persons], self._outer_loadings)
            loss -= np.linalg.slogdet(curvature).logabsdet / 2
            slopes -= moments[2] * location_variances / 2
            # The weight curves about as much as each answer's leverage times its own information.
            curvature = self._information(moments[1] * (1 + moments[1] * location_variances))
        gradient = answers.by_person(slopes[:, None] * self._loadings) + self.ridge * abilities
        return separately.Local(
            loss, magnitude, lambda: separately.Derivatives(gradient, curvature)
        )


def extreme_difficulty(abilities: Floats, *, passed: bool) -> float:
    """Of an item that all of these persons passed, or all failed, with its total moved in."""
    target = len(abilities) - EXTREME_ADJUSTMENT if passed else EXTREME_ADJUSTMENT

    def surplus(difficulty: float) -> float:
        effects = effects_from_thresholds(np.array([difficulty]))
        return float(score_chances(effects[:, None], abilities)[1].sum() - target)

    easiest = abilities.min() - _WIDEST_GAP
    hardest = abilities.max() + _WIDEST_GAP
    return float(scipy.optimize.brentq(surplus, easiest, hardest))
