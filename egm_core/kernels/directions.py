"""From an information matrix to the moves in which parameters vary, and those that are flat."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from egm_core.arrays import Floats, Indices, Mask

_EMPTY = 1e-13  # A diagonal entry below this share of the largest is rounding error.
FLAT = 1e-10  # So is an eigenvalue below this, at a diagonal of ones.
_MOST_BY_EIGENVALUES = 150  # Past this size, a pivoted Cholesky factoring is much quicker.
_PIVOT_SLACK = 10  # A pivot's rounding error is that much larger than an eigenvalue's.


class Directions(NamedTuple):
    sampled: Floats  # (rank, parameters). Their outer products add up to the covariance.
    flat: Floats  # Those along which the fit does not change.
    whole: int | None = None  # Only so many of the first are exact, if the rest are a sample.
    is_by_line: bool = False  # Then the rest are no sample, and are exact for each line on its own.

    @classmethod
    def of(
        cls, information: Floats, free: Mask, flat: float = FLAT, *, is_scaled: bool = False
    ) -> "Directions":
        """If it `is_scaled`, an entry of 1 is already a usual one, whatever its diagonal has."""
        matrix = information if free.all() else information[np.ix_(free, free)]
        diagonal = matrix.diagonal()
        largest = matrix.diagonal().max(initial=0)
        scale = np.sqrt(np.where(diagonal > _EMPTY * largest, diagonal, max(largest, 1)))
        if is_scaled:
            scale = np.ones(len(matrix))
        split = _by_pivots if len(matrix) > _MOST_BY_EIGENVALUES and flat <= FLAT else _by_values
        scaled = matrix / scale
        scaled /= scale[:, None]
        moves, rank = split(scaled, flat)
        moves /= scale
        if not free.all():
            of_free = moves
            moves = np.zeros((len(matrix), len(free)))
            moves[:, free] = of_free
        return cls(moves[:rank], moves[rank:])


def _by_values(matrix: Floats, flat: float) -> tuple[Floats, int]:
    """Moves of unit information, then those of none, and how many of the first there are."""
    values, vectors = (ascending[..., ::-1] for ascending in np.linalg.eigh(matrix))
    return (vectors / np.sqrt(np.where(values > flat, values, 1))).T, int((values > flat).sum())


def _by_pivots(matrix: Floats, flat: float) -> tuple[Floats, int]:
    """The same at a tenth of the cost. They differ by moves that no estimate sees."""
    root, order, rank = _pivoted(matrix, flat * _PIVOT_SLACK)
    root[rank:, rank:] = np.eye(len(root) - rank)
    inverse = dtrtri(root.T, lower=0, overwrite_c=1)[0].T
    return inverse.take(np.argsort(order), axis=1), rank


def _pivoted(matrix: Floats, least: float) -> tuple[Floats, Indices, int]:
    root, order, rank, _ = dpstrf(matrix.T, tol=least, lower=0)  # In the order that LAPACK wants.
    return np.tril(root.T), order, rank


def root_of(matrix: Floats) -> Floats:
    """Vectors whose outer products add up to a matrix with no negative eigenvalue."""
    if not matrix.size:
        return matrix
    root, order, rank = _pivoted(matrix, -1)
    return root[np.argsort(order), :rank].T
