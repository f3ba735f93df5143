"""Ranks, and what the abilities' covariance says of any two players and of each one's rank."""

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices

_EQUAL_ABILITIES = 1e-6  # Convergence leaves equal abilities closer than this.
_N_DRAWS = 400  # They fix a critical value to about 3%.
# The floor on a difference's variance, as a share of the largest. Rounding may take one below 0.
_LEAST_VARIANCE_SHARE = 1e-12


def league_numbers(leagues: Indices) -> Indices:
    """The leagues numbered 1, 2, ... in their order. A player who has -1, for none, gets 0."""
    in_league = leagues >= 0
    numbers = np.zeros(len(leagues), dtype=int)
    numbers[in_league] = np.unique(leagues[in_league], return_inverse=True)[1] + 1
    return numbers


def ranks(abilities: Floats, leagues: Indices) -> Indices:
    """Within each league, as in 1, 2, 2, 4. `leagues` are from `league_numbers`; 0 has rank 0."""
    players = np.flatnonzero(leagues)
    order = players[np.lexsort((-abilities[players], leagues[players]))]
    starts_league = np.diff(leagues[order], prepend=0) != 0
    starts_rank = starts_league | (np.diff(abilities[order], prepend=np.inf) < -_EQUAL_ABILITIES)
    places = np.arange(len(order))
    first_of_rank = np.maximum.accumulate(places * starts_rank)
    first_of_league = np.maximum.accumulate(places * starts_league)
    player_ranks = np.zeros(len(leagues), dtype=int)
    player_ranks[order] = first_of_rank - first_of_league + 1
    return player_ranks


def _difference_variances(covariance: Floats) -> Floats:
    """Of ability_i - ability_j, (n_players, n_players). The diagonal is 1, to divide by."""
    diagonal = covariance.diagonal()
    variances = diagonal[:, None] + diagonal - 2 * covariance
    variances = variances.clip(_LEAST_VARIANCE_SHARE * (variances.max() or 1))
    np.fill_diagonal(variances, 1)
    return np.asarray(variances)


def quasi_errors(covariance: Floats) -> Floats:
    """Firth and de Menezes's quasi-standard errors, (n_players,).

    Their squares q minimise the sum over pairs of log((q_i + q_j) / var(ability_i - ability_j))^2.
    """
    n_players = len(covariance)
    variances = _difference_variances(covariance)
    if n_players == 2:  # Any split of the one variance fits, so take the even one.
        return np.full(2, (variances[0, 1] / 2) ** 0.5)
    off_diagonal = 1 - np.eye(n_players)

    def loss_and_gradient(log_quasi_variances: Floats) -> tuple[float, Floats]:
        quasi_variances = np.exp(log_quasi_variances)
        pair_sums = np.add.outer(quasi_variances, quasi_variances)
        log_ratios = np.log(pair_sums / variances) * off_diagonal
        gradient = 4 * quasi_variances * (log_ratios / pair_sums).sum(axis=1)
        return float(np.vdot(log_ratios, log_ratios)), gradient

    start = np.log((variances * off_diagonal).sum(axis=1) / (2 * n_players - 2))
    best = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B")
    return np.asarray(np.exp(best.x / 2))


def rank_limits(
    abilities: Floats, covariance: Floats, confidence: float
) -> tuple[Indices, Indices]:
    """Each player's best rank and worst, from intervals for its gaps to all the others at once.

    That is the marginal confidence set of Mogstad, Romano, Shaikh and Wilhelm.
    """
    n_players = len(abilities)
    errors = _difference_variances(covariance) ** 0.5
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = eigenvectors * np.sqrt(eigenvalues.clip(0))
    normals = np.random.default_rng(0).normal(size=(_N_DRAWS, n_players))
    draws = (normals @ root.T).astype(np.float32)
    # (n_players, n_draws): each player's largest standardised gap to any other.
    largest_gaps = [
        (np.abs(draws - draws[:, [player]]) / gap_errors).max(axis=1)
        for player, gap_errors in enumerate(errors.astype(np.float32))
    ]
    margins = np.quantile(largest_gaps, confidence, axis=1)[:, None] * errors
    gaps = abilities - abilities[:, None]  # How far the column's player is above the row's.
    n_surely_better = (gaps > margins).sum(axis=1)
    n_surely_worse = (gaps < -margins).sum(axis=1)
    return 1 + n_surely_better, n_players - n_surely_worse
