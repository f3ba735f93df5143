"""The chances of a win, a tie and a loss, from the advantage of the first player."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from egm_core.arrays import Floats, Mask, pieces
from egm_core.fitted.forecasting import Reported

_N_NODES = 40  # Chances are right to 1e-4 where a gap's standard deviation is 4, and 1e-8 at 2.
_FIXTURES_AT_ONCE = 2_000  # Their values at every node stay in the cache.


def chances_at(advantages: Floats, tie_parameter: float | None) -> Floats:
    """Of a win, a tie and a loss, (3, *advantages.shape): e^(g/2) : nu : e^(-g/2)."""
    # Each is divided by the favourite's, so that none overflows.
    root = np.exp(-np.abs(advantages) / 2)
    underdog = root * root
    is_favourite = advantages >= 0
    win = np.where(is_favourite, 1, underdog)
    loss = np.where(is_favourite, underdog, 1)
    tie = (tie_parameter or 0) * root
    return np.asarray(np.array([win, tie, loss]) / (win + tie + loss))


def averaged_chances(advantages: Floats, variances: Floats, tie_parameter: float | None) -> Floats:
    """(3, fixtures): over a normal law of each advantage, by Gauss-Hermite quadrature."""
    if not variances.any():
        return chances_at(advantages, tie_parameter)
    nodes, weights = _quadrature()
    chances = np.empty((3, len(advantages)))
    for part in pieces(0, len(advantages), _FIXTURES_AT_ONCE):
        at_nodes = advantages[part, None] + np.outer(np.sqrt(variances[part]), nodes)
        chances[:, part] = chances_at(at_nodes, tie_parameter) @ weights
    return chances


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """The nodes and the weights of a standard normal law."""
    nodes, weights = hermegauss(_N_NODES)
    return nodes, weights / weights.sum()


def order_effects(order_effect: float | None, neutral: Mask | None) -> Floats | float:
    """What the order adds to each first player's advantage."""
    return (order_effect or 0.0) * (1.0 if neutral is None else ~neutral)


def coefficients_of(result: Reported, names: Sequence[str]) -> dict[str, float]:
    """Of the contests' covariates, without those that the fit found redundant."""
    if not result.coefficients:
        return {}
    named = zip(result.coefficients.names, result.coefficients.values, strict=True)
    return {name: value for name, value in named if name in names and value is not None}
