"""How well items and persons fit the scale, and how well it tells the persons apart."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.families.rasch.abilities import Measures
from egm_core.families.rasch.answers import Answers
from egm_core.families.rasch.scale import Scale

_LEAST_VARIANCE = 1e-12  # Abilities that vary less are equal but for rounding.


class MeanSquares(NamedTuple):
    """For each item or each person. Both are near 1 under the model, and NaN with no answers."""

    infit: Floats  # The sum of the squared residuals, over the sum of their variances.
    outfit: Floats  # The mean of the squared standardised residuals.


def mean_squares(
    scale: Scale, answers: Answers, abilities: Floats
) -> tuple[MeanSquares, MeanSquares]:
    """The items' and the persons', at abilities of shape (persons, dimensions)."""
    means, variances = scale.moments(answers, np.nan_to_num(abilities))
    squares = (answers.scores - means) ** 2
    standardised = ratio(squares, variances)

    def by(index: Indices, size: int) -> MeanSquares:
        return MeanSquares(
            infit=ratio(sums(index, squares, size), sums(index, variances, size), np.nan),
            outfit=ratio(sums(index, standardised, size), sums(index, None, size), np.nan),
        )

    return by(answers.items, answers.n_items), by(answers.persons, answers.n_persons)


def reliabilities(measures: Measures) -> Floats:
    """(dimensions,): the share of the abilities' variance that is not error, without extremes."""
    shares = np.full(measures.abilities.shape[1], np.nan)
    for dimension in range(len(shares)):
        usual = measures.extreme_signs[:, dimension] == 0
        if usual.sum() < 2:
            continue
        variance = measures.abilities[usual, dimension].var(ddof=1)
        if variance > _LEAST_VARIANCE:
            error_variance = (measures.errors[usual, dimension] ** 2).mean()
            shares[dimension] = max(0.0, 1 - error_variance / variance)
    return shares
