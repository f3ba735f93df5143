"""Ranks, and what the abilities' covariance says of any two players and of each one's rank."""

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices
from egm_core.kernels.directions import root_of

_EQUAL_ABILITIES = 1e-6  # Convergence leaves equal abilities closer than this.
_N_DRAWS = 400  # They fix a critical value to about 3%.
# The floor on a difference's variance, as a share of the largest. Rounding may take one below 0.
_LEAST_VARIANCE_SHARE = 1e-12
_LONGEST_TRIAL = 100  # In a variance's logarithm. A line search may try more, and would overflow.
_LEAST_START = 0.1  # Of the least variance of a gap to that player.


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

    def loss_and_gradient(steps: Floats) -> tuple[float, Floats]:
        quasi_variances = start * np.exp((unit * steps).clip(-_LONGEST_TRIAL, _LONGEST_TRIAL))
        pair_sums = np.add.outer(quasi_variances, quasi_variances)
        log_ratios = np.log(pair_sums / variances)
        np.fill_diagonal(log_ratios, 0)
        loss = float(np.vdot(log_ratios, log_ratios))
        log_ratios /= pair_sums
        return loss, 4 * unit * quasi_variances * log_ratios.sum(axis=1)

    # Least squares on the variances themselves comes close, unless it takes one below 0.
    totals = variances.sum(axis=1, where=~np.eye(n_players, dtype=bool))
    start = (totals - totals.sum() / (2 * n_players - 2)) / (n_players - 2)
    start = start.clip(_LEAST_START * variances.min(axis=1))
    unit = n_players**-0.5  # The loss then curves by about 1, as L-BFGS at first supposes.
    steps = np.zeros(n_players)
    best = scipy.optimize.minimize(loss_and_gradient, steps, jac=True, method="L-BFGS-B")
    return np.asarray(np.sqrt(start * np.exp(unit * best.x)))


def rank_limits(
    abilities: Floats, covariance: Floats, confidence: float
) -> tuple[Indices, Indices]:
    """Each player's best rank and worst, from intervals for its gaps to all the others at once.

    That is the marginal confidence set of Mogstad, Romano, Shaikh and Wilhelm.
    """
    n_players = len(abilities)
    errors = _difference_variances(covariance) ** 0.5
    root = root_of(covariance)
    draws = root.T @ np.random.default_rng(0).normal(size=(len(root), _N_DRAWS))
    largest_gaps = _largest_gaps(draws.astype(np.float32), (1 / errors).astype(np.float32))
    margins = np.quantile(largest_gaps, confidence, axis=1)[:, None] * errors
    gaps = abilities - abilities[:, None]  # How far the column's player is above the row's.
    n_surely_better = (gaps > margins).sum(axis=1)
    n_surely_worse = (gaps < -margins).sum(axis=1)
    return 1 + n_surely_better, n_players - n_surely_worse


def _largest_gaps(draws: Floats, precisions: Floats) -> Floats:
    """(n_players, n_draws), as `draws` is: each player's largest standardised gap to any other."""
    largest = np.zeros_like(draws)
    room = np.empty_like(draws)
    for player in range(1, len(draws)):  # A gap serves both its players.
        gaps = np.subtract(draws[:player], draws[player], out=room[:player])
        gaps *= precisions[player, :player, None]
        np.abs(gaps, out=gaps)
        largest[player] = gaps.max(axis=0)
        np.maximum(largest[:player], gaps, out=largest[:player])
    return largest
