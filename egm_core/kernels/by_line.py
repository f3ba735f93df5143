"""A covariance as a few whole moves, and then moves that serve each line on its own.

All but the outcome is in the units of each line's own information.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from egm_core.arrays import Floats, Indices, pieces
from egm_core.kernels.directions import Directions
from egm_core.kernels.own_units import OwnUnits

_LINES_AT_ONCE = 1_000  # Their directions stay in the cache.

Pair = tuple[Floats, Floats]  # A and B, each (parameters, any), which stand for A B' + B A'.


def whole_moves(gradients: Floats, covariances: Floats) -> Floats:
    """Those that give some sums all their variance, from the covariance times their gradients."""
    among_sums = gradients.T @ covariances
    return covariances @ Directions.of(among_sums, np.ones(len(among_sums), bool)).sampled.T


def blocks_of(pairs: Iterable[Pair], parameters: Indices) -> Floats:
    """Of their sum, for each line. A pair of the shared parameters alone adds none to a row."""
    half = np.zeros((*parameters.shape, parameters.shape[1]))
    for one, other in pairs:
        if parameters[0, 0] >= len(one):
            continue
        for lines in pieces(0, len(parameters), _LINES_AT_ONCE):
            half[lines] += one[parameters[lines]] @ other[parameters[lines]].mT
    return half + half.mT


def moves_by_line(units: OwnUnits, covariances: Sequence[Floats]) -> Floats:
    """(any, parameters): they give each line its covariance. Those go as `units.roots` do."""
    widest = max(parameters.shape[1] for parameters, _ in units.roots)
    moves = np.zeros((widest, len(units.is_live)))
    for (parameters, roots), blocks in zip(units.roots, covariances, strict=True):
        values, vectors = np.linalg.eigh(blocks)
        of_lines = roots.mT @ (vectors * np.sqrt(values.clip(0))[:, None])
        moves[: parameters.shape[1], parameters] = of_lines.transpose(2, 0, 1)
    return moves
