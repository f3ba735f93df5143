"""Ranks, and what the abilities' covariance says of any two players and of each one's rank."""

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices

_TIE = 1e-6  # Convergence leaves equal abilities closer than this.
_DRAWS = 400  # They fix a critical value to about 3%.
_LEAST_SHARE = 1e-12  # Of the largest variance of a difference.


def ranks(abilities: Floats, leagues: Indices) -> Indices:
    order = np.lexsort((-abilities, leagues))
    new_league = np.diff(leagues[order], prepend=0) != 0
    new_rank = new_league | (np.diff(abilities[order], prepend=np.inf) < -_TIE)
    places, found = np.arange(len(order)), np.empty(len(order), dtype=int)
    firsts = (np.maximum.accumulate(places * new) for new in (new_rank, new_league))
    found[order] = np.subtract(*firsts)
    return found + 1


def _variances(covariance: Floats) -> Floats:
    """Of each difference. The diagonal is 1."""
    own = covariance.diagonal()
    variances = own[:, None] + own - 2 * covariance
    variances = variances.clip(_LEAST_SHARE * (variances.max() or 1))
    np.fill_diagonal(variances, 1)
    return np.asarray(variances)


def quasi_errors(covariance: Floats) -> Floats:
    """Firth and de Menezes's: any two's squares add up to about their difference's variance."""
    variances, others = _variances(covariance), 1 - np.eye(len(covariance))
    if len(covariance) == 2:
        return np.full(2, (variances[0, 1] / 2) ** 0.5)

    def misfit(logs: Floats) -> tuple[float, Floats]:
        both = np.add.outer(own := np.exp(logs), own)
        gaps = np.log(both / variances) * others
        return float(np.vdot(gaps, gaps)), 4 * own * (gaps / both).sum(axis=1)

    start = np.log((variances * others).sum(axis=1) / (2 * len(variances) - 2))
    return np.asarray(
        np.exp(scipy.optimize.minimize(misfit, start, jac=True, method="L-BFGS-B").x / 2)
    )


def rank_limits(abilities: Floats, covariance: Floats, confidence: float) -> Floats:
    """Each player's best and worst, from intervals for its gaps to all the others at once.

    That is the marginal confidence set of Mogstad, Romano, Shaikh and Wilhelm.
    """
    errors, (values, vectors) = _variances(covariance) ** 0.5, np.linalg.eigh(covariance)
    draws = np.random.default_rng(0).normal(size=(_DRAWS, len(values)))
    draws = (draws @ (vectors * np.sqrt(values.clip(0))).T).astype(np.float32)
    widest = [
        (np.abs(draws - draws[:, [k]]) / own).max(axis=1)
        for k, own in enumerate(errors.astype(np.float32))
    ]
    reach = np.quantile(widest, confidence, axis=1)[:, None] * errors
    gaps = abilities - abilities[:, None]
    return np.array([1 + (gaps > reach).sum(axis=1), len(gaps) - (gaps < -reach).sum(axis=1)])
