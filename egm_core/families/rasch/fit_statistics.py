"""How well items and persons fit the scale, and how well it tells the persons apart."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, ratio, sums
from egm_core.families.rasch.abilities import Measures
from egm_core.families.rasch.answers import Answers
from egm_core.families.rasch.scale import Scale

_ANSWERS_AT_ONCE = 25_000  # Their working copies stay in the cache.
_LEAST_VARIANCE = 1e-12  # Abilities that vary less are equal but for rounding.


class MeanSquares(NamedTuple):
    """For each item or each person. Both are near 1 under the model, and NaN with no answers."""

    infit: Floats  # The sum of the squared residuals, over the sum of their variances.
    outfit: Floats  # The mean of the squared standardised residuals.


def mean_squares(
    scale: Scale, answers: Answers, abilities: Floats, weights: Floats
) -> tuple[MeanSquares, MeanSquares]:
    """The items' and the persons', at abilities of shape (persons, dimensions).

    A person counts towards an item's by their entry in `weights`.
    """
    abilities = np.nan_to_num(abilities)
    by_item = np.zeros((4, answers.n_items))
    by_person = np.zeros((4, answers.n_persons))
    for persons, some in answers.in_runs(_ANSWERS_AT_ONCE):
        terms = _terms(scale, some, abilities[persons])
        matrix = some.matrix(terms[0])
        transposed = matrix.T
        for k, values in enumerate(terms):
            matrix.data = transposed.data = values
            by_item[k] += transposed @ weights[persons]
            by_person[k, persons] = matrix @ np.ones(answers.n_items)
    return _from_sums(*by_item), _from_sums(*by_person)


def person_mean_squares(scale: Scale, answers: Answers, abilities: Floats) -> MeanSquares:
    """The persons' alone."""
    terms = _terms(scale, answers, np.where(np.isnan(abilities), 0, abilities))
    return _from_sums(*(sums(answers.persons, values, answers.n_persons) for values in terms))


def _terms(scale: Scale, answers: Answers, abilities: Floats) -> tuple[Floats, ...]:
    """For each answer, what it adds to each of the arguments of `_from_sums`."""
    means, variances = scale.moments(answers, abilities)
    squares = (answers.scores - means) ** 2
    standardised = squares / np.where(variances > 0, variances, np.inf)
    return squares, variances, standardised, np.ones(len(squares))


def _from_sums(
    squares: Floats, variances: Floats, standardised: Floats, counts: Floats
) -> MeanSquares:
    return MeanSquares(ratio(squares, variances, np.nan), ratio(standardised, counts, np.nan))


def reliabilities(measures: Measures, weights: Floats) -> Floats:
    """(dimensions,): the share of the abilities' variance that is not error, without extremes."""
    shares = np.full(measures.abilities.shape[1], np.nan)
    for dimension in range(len(shares)):
        usual = (measures.extreme_signs[:, dimension] == 0) & (weights > 0)
        if usual.sum() < 2:
            continue
        variance = float(np.cov(measures.abilities[usual, dimension], aweights=weights[usual]))
        if variance > _LEAST_VARIANCE:
            error_variance = np.average(
                measures.errors[usual, dimension] ** 2, weights=weights[usual]
            )
            shares[dimension] = max(0.0, 1 - error_variance / variance)
    return shares
