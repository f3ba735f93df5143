"""Measure persons against items that are taken as known, and an extreme item against persons."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices, Mask, any_in_row, grouped, pieces, ratio, sums
from egm_core.families.rasch.answers import Answers, extremes
from egm_core.families.rasch.curves import read_off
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
from egm_core.solver.reduced.base import distinct_rows

_ANSWERS_AT_ONCE = 100_000  # A step keeps a dozen numbers for each, which should stay in the cache.
_TOLERANCE = 1e-5  # Of the last step, in logits. Newton's leaves an error of its square.
_WARM_TOLERANCE = 1e-6  # His steps have only a rough curvature.
_LEAST_RIDGE = 1e-10  # It lets a person with no answers be solved along with the others.
_ENDLESS_ERROR = 1e3  # In logits. Only the least ridge holds an ability that has a larger one.
_CERTAIN = 1e-3  # An answer whose expected score is this near its own is fitted perfectly.
_STARTING_ODDS = (0.01, 100)  # A start that is further out may be where the loss is flat.
_WORTH_A_CURVE = 150  # Distinct totals on one set of items. Fewer are solved for sooner.
_WIDEST_GAP = 50  # In logits. Beyond it every chance is 0 or 1.


class Measures(NamedTuple):
    """Each is (persons, dimensions), and NaN where a person has no answers."""

    abilities: Floats
    errors: Floats
    extreme_signs: Floats  # 1 for a perfect score, -1 for a zero one, and otherwise 0.

    @property
    def extreme_persons(self) -> Mask:
        return any_in_row(np.abs(self.extreme_signs) == 1)

    def of(self, persons: Indices) -> "Measures":
        return Measures(*(values[persons] for values in self))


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
    """By maximum likelihood, and by Warm's weighted likelihood. `check_in` may raise to cancel.

    Those with the same items and the same totals are of a kind: they have the same ability.
    """
    lowest, highest = score_ranges(scale.effects)
    possible = answers.score_values.clip(lowest[:, None], highest[:, None])
    totals = answers.summed(possible[..., None] * scale.loadings[:, None])
    booklets = firsts = kinds = np.zeros(1, dtype=int)
    if answers.n_persons != 1:
        booklets = grouped(answers.person_keys())[1]
        firsts, kinds = distinct_rows(totals, booklets)
    signs = extremes(answers, lowest, highest, scale.loadings)[firsts]
    sample = _Sample(scale, answers, firsts, booklets[firsts], totals[firsts], ridge, check_in)
    plain = sample.measured(signs)
    weighted = sample.measured(signs, plain.abilities)
    return plain.of(kinds), weighted.of(kinds)


@dataclass(frozen=True)
class _Sample:
    """One person of each kind."""

    scale: Scale
    answers: Answers  # Everyone's.
    persons: Indices
    booklets: Indices  # Each one's.
    totals: Floats  # (persons, dimensions): of the scores times the loadings.
    ridge: float
    check_in: Callable[[], object]

    def measured(self, signs: Floats, plain: Floats | None = None) -> Measures:
        """By maximum likelihood; or by Warm's, if those `plain` abilities are known."""
        found = Measures(np.full(signs.shape, np.nan), np.full(signs.shape, np.nan), signs.copy())
        if signs.shape[1] == 1:
            for booklet in np.flatnonzero(np.bincount(self.booklets) > _WORTH_A_CURVE):
                takers = np.flatnonzero(self.booklets == booklet)
                read = self._from_curve(takers, warm=plain is not None)
                found.abilities[takers, 0], found.errors[takers, 0] = read
        left = np.flatnonzero(
            np.isnan(found.abilities[:, 0]) | (signs != 0)[:, 0] & (plain is None)
        )
        size = _ANSWERS_AT_ONCE * self.answers.n_persons // max(len(self.answers.persons), 1)
        for piece in pieces(0, len(left), max(size, 1)):
            some = left[piece]
            starts = None if plain is None else np.where(np.isnan(plain[some]), 0, plain[some])
            for whole, part in zip(found, self._solved(some, signs[some], starts), strict=True):
                whole[some] = part
        return found

    def _from_curve(self, takers: Indices, *, warm: bool) -> tuple[Floats, Floats]:
        """Their abilities and errors, or NaN. They answered the same items, on one dimension."""
        items = self.answers.of_persons(self.persons[takers[:1]]).items
        slopes = self.scale.loadings[items, 0]

        def totals_and_errors(abilities: Floats) -> tuple[Floats, Floats]:
            """With a total of 0, the loss's slope is the total at which it would be level."""
            n = len(abilities)
            no_scores = np.zeros(n * len(items), dtype=int)
            answers = Answers(
                np.arange(n).repeat(len(items)),
                np.tile(items, n),
                no_scores,
                n,
                self.answers.n_items,
            )
            persons = _Persons(
                self.scale, answers, no_scores * 1.0, self.ridge, warm, self.check_in
            )
            local = persons.local(abilities[:, None])
            return local.derivatives().gradient[:, 0], persons.errors(abilities[:, None])[:, 0]

        if not slopes.any():
            return np.full(len(takers), np.nan), np.full(len(takers), np.nan)
        middle = np.nan_to_num(self.scale.difficulties[items]) @ slopes / (slopes @ slopes)
        unit = 1 / np.sqrt(np.mean(slopes**2))
        return read_off(totals_and_errors, middle, unit, self.totals[takers, 0])

    def _solved(self, some: Indices, signs: Floats, plain: Floats | None) -> Measures:
        scale = self.scale
        answers = self.answers.of_persons(self.persons[some])
        lowest, highest = score_ranges(scale.effects)
        possible = answers.scores.clip(lowest[answers.items], highest[answers.items])
        answers = answers._replace(scores=possible)
        warm = plain is not None
        # Warm's estimate is finite at an extreme score as it stands.
        targets = possible * 1.0 if warm else _adjusted_scores(scale, answers, signs)
        persons = _Persons(scale, answers, targets, self.ridge, warm, self.check_in)
        abilities, errors = persons.solved(plain)
        if not warm and signs.shape[1] > 1 and (np.count_nonzero(scale.loadings, axis=1) > 1).any():
            ran_off, moves = _runaways(persons, abilities, errors)
            if ran_off.any():
                signs = np.where(ran_off & (signs == 0), np.copysign(1, abilities), signs)
                abilities, errors = replace(persons, targets=targets + moves).solved()
        abilities[np.isnan(signs)] = np.nan
        errors[np.isnan(signs)] = np.nan
        return Measures(abilities, errors, signs)


def _adjusted_scores(scale: Scale, answers: Answers, extreme_signs: Floats) -> Floats:
    """(answers,): the scores, with extreme totals moved in.

    The adjustment is shared among a person's answers, so that each stays attainable.
    """
    if not (np.abs(extreme_signs) == 1).any():
        return answers.scores * 1.0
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


def _first_guess(scale: Scale, answers: Answers, targets: Floats) -> Floats:
    """(persons, dimensions): amid the items that each answered, but for the total's log odds."""
    loadings = scale.loadings[answers.items]
    sizes = np.abs(loadings)
    lowest, highest = (ends[answers.items] for ends in score_ranges(scale.effects))
    gained = answers.by_person((targets - lowest)[:, None] * loadings.clip(min=0))
    gained += answers.by_person((targets - highest)[:, None] * loadings.clip(max=0))
    most = answers.by_person((highest - lowest)[:, None] * sizes)
    log_odds = np.log(ratio(gained, most - gained, 1.0).clip(*_STARTING_ODDS))
    difficulties = scale.difficulties[answers.items, None]
    difficulties[np.isnan(difficulties)] = 0
    return ratio(
        answers.by_person(difficulties * loadings) + log_odds * answers.by_person(sizes),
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
            return self.local
        numbers = np.full(self.answers.n_persons, -1)
        numbers[chosen] = np.arange(len(chosen))
        renumbered = self.answers._replace(
            persons=numbers[self.answers.persons], n_persons=len(chosen)
        )
        kept = renumbered.persons >= 0
        return replace(self, answers=renumbered.only(kept), targets=self.targets[kept]).local

    def solved(self, starts: Floats | None = None) -> tuple[Floats, Floats]:
        """The abilities and their errors."""
        starts = _first_guess(self.scale, self.answers, self.targets) if starts is None else starts
        tolerance = _WARM_TOLERANCE if self.warm else _TOLERANCE
        abilities, _ = separately.minimise(self.losses_of, starts, tolerance)
        return abilities, self.errors(abilities)

    def errors(self, abilities: Floats) -> Floats:
        variances = self.scale.moments(self.answers, abilities)[1]
        covariances, _ = _inverted(self._information(variances))
        return np.asarray(np.sqrt(covariances.diagonal(axis1=1, axis2=2)))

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
        by_person = self.answers.by_person(variances[:, None] * self._outer_loadings)
        return by_person.reshape(-1, *self._ridges.shape) + self._ridges

    @cached_property
    def _ridges(self) -> Floats:
        return (self.ridge + _LEAST_RIDGE) * np.eye(self._loadings.shape[1])

    def local(self, abilities: Floats) -> separately.Local:
        self.check_in()
        answers = self.answers
        locations = self.scale.locations(answers, abilities)
        logs, moments = log_total_and_moments(
            self.scale.effects, answers.items, locations, order=3 if self.warm else 2
        )
        scored = self.targets * locations
        loss = sums(answers.persons, logs - scored, answers.n_persons)
        magnitude = sums(answers.persons, 1 + np.abs(logs) + np.abs(scored), answers.n_persons)
        slopes = moments[0] - self.targets
        curvature = self._information(moments[1])
        if self.warm:
            covariances, log_determinants = _inverted(curvature)
            by_answer = covariances.reshape(answers.n_persons, -1)[answers.persons]
            location_variances = np.vecdot(by_answer, self._outer_loadings)
            loss -= log_determinants / 2
            slopes -= moments[2] * location_variances / 2
            # The weight curves about as much as each answer's leverage times its own information.
            curvature = self._information(moments[1] * (1 + moments[1] * location_variances))
        gradient = answers.by_person(slopes[:, None] * self._loadings)
        if self.ridge:
            loss += self.ridge / 2 * np.vecdot(abilities, abilities)
            gradient += self.ridge * abilities
        return separately.Local(
            loss, magnitude, lambda: separately.Derivatives(gradient, curvature)
        )


def _inverted(matrices: Floats) -> tuple[Floats, Floats]:
    """With the logarithms of their determinants. Those of one number need no LAPACK."""
    if matrices.shape[1] == 1:
        return 1 / matrices, np.log(matrices[:, 0, 0])
    return np.linalg.inv(matrices), np.linalg.slogdet(matrices).logabsdet


def extreme_difficulty(abilities: Floats, *, passed: bool) -> float:
    """Of an item that all of these persons passed, or all failed, with its total moved in."""
    target = len(abilities) - EXTREME_ADJUSTMENT if passed else EXTREME_ADJUSTMENT

    def surplus(difficulty: float) -> float:
        effects = effects_from_thresholds(np.array([difficulty]))
        return float(score_chances(effects[:, None], abilities)[1].sum() - target)

    easiest = abilities.min() - _WIDEST_GAP
    hardest = abilities.max() + _WIDEST_GAP
    return float(scipy.optimize.brentq(surplus, easiest, hardest))
