"""The variance of what the players' covariates leave out of their abilities.

With ability = covariates . coefficients + u, and each u drawn on its own with a variance v, a
player's wins less their expectation are to first order

    surplus = L u + noise,

where L is the information on u that the fit's parameters leave. So v is found by matching the
surpluses' weighted squares to their expectation, as Paule and Mandel do in a meta-analysis.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh
from scipy.special import chdtrc

from egm_core.arrays import Floats, ratio, sums
from egm_core.fitted.adequacy import LEVEL, half_ties
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import model_noise
from egm_core.fitted.noise_fitting import has_amounts
from egm_core.fitted.unexplained import Unexplained
from egm_core.kernels.directions import Directions, root_of
from egm_core.model.terms import strengths
from egm_core.schema.uncertainty import Noise

_REWEIGHTINGS = 5  # The weights only make the estimate more precise, and need not settle.
# A normal spread of variance s in the log odds divides them by the root of 1 + this * s (Zeger,
# Liang and Albert, 1988).
_FLATTENING = (16 * 3**0.5 / (15 * np.pi)) ** 2
_MOST_FLATTENED = 0.92  # The share of a coefficient's square that is lost if no game is in doubt.
_NEXT_TO_NOTHING = 1e-9  # Of a player's information: what rounding leaves if it is all taken.


class _Scores(NamedTuple):
    """Of the first player's advantage. Each is (n_meetings,)."""

    surpluses: Floats  # The first player's wins, with ties as halves, less their expectation.
    information: Floats
    means: Floats  # The expected score of one contest.
    games: Floats


def player_variance(fit: Fit, design: Any, incidence: Any, of_outcomes: Floats) -> Unexplained:
    """`design` is (n_meetings, n_regressors) and `incidence` (n_meetings, n_players), both sparse.

    `of_outcomes` has each of the task's columns' multiple of the first player's advantage.
    """
    scores = _scores(fit, of_outcomes)
    regressors = design.toarray()
    own, crossed, of_players = _products(regressors, incidence, scores.information)
    # (n_regressors, n_players): how each player's u moves the parameters.
    responses = pinvh(own) @ crossed
    left = of_players.toarray() - crossed.T @ responses
    pulls = regressors.T @ scores.surpluses
    of_each = incidence.T @ scores.surpluses
    surpluses = of_each - pulls @ responses

    # One step towards a free ability for each player shows the df, and the contests' own noise.
    whole = np.block([[own, crossed], [crossed.T, of_players.toarray()]])
    free = Directions.of(whole, np.ones(len(whole), dtype=bool)).sampled
    df = max(len(free) - len(own), 0)
    explained = np.sum((free @ np.append(pulls, of_each)) ** 2)
    noise = _noise_within(fit, scores, explained, len(free))

    variances = _variances_of_surpluses(fit, of_outcomes, scores, noise)
    own, crossed, of_players = _products(regressors, incidence, variances)
    noises = of_players.diagonal() + np.vecdot(responses.T, (own @ responses - 2 * crossed).T)
    gains = np.vecdot(left, left)
    # 1 less each player's leverage: the share of its information that the parameters leave.
    spare = ratio(left.diagonal(), abs(incidence).T @ scores.information)
    kept = spare > _NEXT_TO_NOTHING
    variance = 0.0
    error = 0.0
    if df := df * bool(kept.any()):
        squares = surpluses[kept] ** 2 / gains[kept]
        variance, error = _matched(squares, noises[kept] / gains[kept], spare[kept], df)

    layout = fit.kernel.layout
    root = root_of(responses @ responses.T)
    moves = np.zeros((len(root), layout.size))
    moves[:, layout.slices[strengths.NAME]] = root
    attenuation = _attenuation(fit, of_outcomes, variance)
    return Unexplained(moves, variance, error, df, attenuation, noise)


def _scores(fit: Fit, of_outcomes: Floats) -> _Scores:
    n_meetings = len(fit.design.rows.labels)
    totals = np.zeros((4, n_meetings))
    for part in fit.observed():
        expected = np.exp(part.logs)
        values = of_outcomes[part.j]
        terms = part.counts * values, expected, expected * values, expected * values**2
        totals += [sums(part.i, term, n_meetings) for term in terms]
    observed, games, first_moments, second_moments = totals
    means = ratio(first_moments, games)
    information = (second_moments - first_moments * means).clip(0)
    return _Scores(observed - first_moments, information, means, games)


def _products(regressors: Floats, incidence: Any, weights: Floats) -> tuple[Floats, Floats, Any]:
    """X' W X, X' W D and the sparse D' W D, for the regressors X and the incidence D."""
    weighted = regressors * weights[:, None]
    of_players = incidence.T @ sparse.diags_array(weights) @ incidence
    return regressors.T @ weighted, (incidence.T @ weighted).T, of_players


def _noise_within(fit: Fit, scores: _Scores, explained: float, n_parameters: int) -> Noise:
    """The likelihood's, unless the meetings vary more than free abilities would account for."""
    design = fit.design
    likelihood = design.problem.likelihood
    if design.options.overdispersion is False or design.task.weighted_cases:
        return model_noise(likelihood)
    plain = model_noise(likelihood, half_ties(fit).factor)
    df = len(scores.games) - n_parameters
    pearson = ratio(scores.surpluses**2, scores.information).sum() - explained
    if df < 1 or pearson <= 0 or not design.problem.can_clump:
        return plain
    of_amounts = has_amounts(design)
    if not of_amounts and chdtrc(df, pearson / plain.factor) >= LEVEL:
        return plain
    estimated = {"df": df, "of_amounts": of_amounts}
    return model_noise(likelihood, pearson / df).model_copy(update=estimated)


def _variances_of_surpluses(fit: Fit, of_outcomes: Floats, scores: _Scores, noise: Noise) -> Floats:
    """Each meeting's, were the abilities known."""
    cases = fit.design.task.weighted_cases
    if not cases:
        return noise.factor * scores.information
    departures = cases.shares * (of_outcomes[cases.columns] - scores.means[cases.rows])
    of_cases = cases.weights * sums(cases.owners, departures, len(cases.weights))
    squares = cases.frequencies * of_cases**2
    return sums(cases.rows, cases.shares * squares[cases.owners], len(scores.games))


def _matched(squares: Floats, floors: Floats, spare: Floats, df: int) -> tuple[float, float]:
    """The v at which each player's square is v + floor on average, and its standard error."""
    floors = floors.clip(_NEXT_TO_NOTHING)
    variance = float(squares.mean())
    for _ in range(_REWEIGHTINGS):
        weights = spare / (variance + floors) ** 2
        variance = max(float(np.average(squares - floors, weights=weights)), 0)
    typical = np.average((variance + floors) ** 2, weights=weights)
    return variance, float(np.sqrt(2 * typical / df))


def _attenuation(fit: Fit, of_outcomes: Floats, variance: float) -> float:
    """`variance` was seen through the same flattening. A gap has two players' u."""
    table = fit.design.task.table
    # Davidson's ties make the chances less steep.
    decided_share = np.average(of_outcomes[table.column_index] != 0, weights=table.values)
    flattened = min(2 * variance * _FLATTENING * decided_share, _MOST_FLATTENED)
    return float((1 - flattened) ** -0.5)
