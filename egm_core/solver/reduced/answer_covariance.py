"""The covariance of a row's answers given their total, which is the conditional information.

The chance of two answers and a total is a Fourier sum over the items' characteristic functions,
and so one matrix product gives it for every pair. Where a row expects its own total, that sum has
few terms that matter, and loses no digits.
"""

import math

import numpy as np

from egm_core.arrays import Floats

_LOG_OF_ROUNDING = 36  # Totals whose chances are so far below 1 may be mistaken for a row's own.
_NEGLIGIBLE = 1e-13  # A term that adds less to a chance is left out.
_NEARLY_ZERO = 1e-100  # In place of a characteristic function's zero, which cancels again.


def summed_covariance(chances: Floats, totals: Floats, weights: Floats) -> Floats:
    """Of the indicators of each item's scores above 0, as a square matrix, item by item.

    `chances`, (rows, items, scores), are those at a point where the row expects its total.
    """
    _, n_items, n_scores = chances.shape
    period = _period(chances)
    angles = 2 * np.pi / period * np.arange(period // 2 + 1)
    turns = np.exp(1j * np.outer(np.arange(n_scores), angles))
    of_items = (chances.reshape(-1, n_scores) @ turns).reshape(len(chances), n_items, -1)
    of_items += _NEARLY_ZERO
    terms = of_items.prod(axis=1) * np.exp(-1j * np.outer(totals, angles))
    terms[:, 1:] *= 2  # Each stands for its conjugate too.
    terms /= terms.real.sum(axis=1, keepdims=True)  # That sum is the chance of the total.

    # Knowing an answer puts its own turn in the place of its item's function.
    rows, kept = np.nonzero(np.abs(terms) > _NEGLIGIBLE * np.abs(of_items).min(axis=1) ** 2)
    changes = (
        chances[rows, :, 1:] * turns.T[kept, None, 1:] / of_items[rows, :, kept, None]
    ).reshape(len(rows), -1)
    kept_terms = terms[rows, kept, None]
    expected = np.add.reduceat((kept_terms * changes).real, np.flatnonzero(kept == 0))
    changes *= np.sqrt(kept_terms * weights[rows, None])
    real, imaginary = changes.real.copy(), changes.imag.copy()
    together = real.T @ real - imaginary.T @ imaginary

    items = np.arange(n_items).repeat(n_scores - 1)
    together[items[:, None] == items] = 0  # An item has one answer.
    together += np.diag(weights @ expected)
    return np.asarray(together - expected.T @ (weights[:, None] * expected))


def _period(chances: Floats) -> int:
    """Odd, and further than any row's total may stray, by Bernstein's inequality."""
    _, n_items, n_scores = chances.shape
    scores = np.arange(n_scores)
    variance = (chances @ scores**2 - (chances @ scores) ** 2).sum(axis=1).max()
    jump = _LOG_OF_ROUNDING * scores[-1] / 3
    reach = math.ceil(jump + math.sqrt(jump**2 + 2 * _LOG_OF_ROUNDING * variance))
    return int(min(reach, n_items * (n_scores - 1) + 1)) | 1
