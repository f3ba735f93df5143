"""The partial credit model's chances, of which Rasch's and the 2PL's are special cases.

    P(score k) is proportional to exp(effects[k] + k * location)

A location is a person's ability times the item's slope. A score that cannot occur has an effect
of minus infinity. Chances have the scores on their first axis, where sums over them are quickest.
"""

from collections.abc import Iterator

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, pieces

# An extreme total has no finite ability, so it is moved this far in first, as is usual.
EXTREME_ADJUSTMENT = 0.3
_CHANCES_AT_ONCE = 50_000  # They stay in the cache.
_LEAST_LOG_CHANCE = -300.0  # Lower ones would become slow subnormal numbers.


def effects_from_thresholds(thresholds: Floats) -> Floats:
    """From (..., scores - 1) to (..., scores), at a slope of 1: minus the thresholds so far.

    Score 0 has an effect of 0, or NaN if the first threshold is NaN.
    """
    origin = 0 * thresholds[..., :1]
    return -np.cumsum(np.concatenate([origin, thresholds], axis=-1), axis=-1)


def steepness(loadings: Floats) -> Floats:
    """Each item's slope in its steepest direction, negative if its loadings add up to less than 0.

    `loadings` is (items, dimensions).
    """
    return np.asarray(np.copysign(np.linalg.norm(loadings, axis=1), loadings.sum(axis=1)))


def score_ranges(effects: Floats) -> tuple[Indices, Indices]:
    """Each item's lowest and highest possible score, from effects of shape (items, scores)."""
    possible: Mask = np.isfinite(effects)
    top = effects.shape[1] - 1
    return possible.argmax(axis=1), top - possible[:, ::-1].argmax(axis=1)


def _log_weights(effects: Floats, locations: Floats) -> Floats:
    logs = np.arange(len(effects), dtype=float)[:, None] * locations
    logs += effects
    return logs


def _chances(effects: Floats, locations: Floats) -> tuple[Floats, Floats, Floats]:
    """With what the weights were divided by: the largest one's logarithm, and then their sum."""
    logs = _log_weights(effects, locations)
    peaks = logs.max(axis=0)
    logs -= peaks
    chances: Floats = np.exp(logs.clip(_LEAST_LOG_CHANCE, out=logs), out=logs)
    totals = chances.sum(axis=0)
    chances /= totals
    return chances, peaks, totals


def score_chances(effects: Floats, locations: Floats) -> Floats:
    """(scores, n), at n locations. `effects` is (scores, n), or (scores, 1) for a single item."""
    return _chances(effects, locations)[0]


def log_score_chances(effects: Floats, locations: Floats) -> Floats:
    """The logarithm of `score_chances`, exact however small the chance."""
    logs = _log_weights(effects, locations)
    log_totals = np.logaddexp.reduce(logs, axis=0)
    # An item with no possible score keeps minus infinity throughout.
    return np.asarray(logs - np.nan_to_num(log_totals, neginf=0))


def score_moments(effects: Floats, items: Indices, locations: Floats, order: int = 2) -> Floats:
    """(order, answers): each answer's expected score, then its variance and higher central moments.

    `effects` is (items, scores). `items` and `locations` have an entry for each answer.
    """
    moments = np.empty((order, len(locations)))
    for piece, piece_effects in _in_pieces(effects, items):
        _fill_moments(moments[:, piece], score_chances(piece_effects, locations[piece]))
    return moments


def log_total_and_moments(
    effects: Floats, items: Indices, locations: Floats, order: int = 2
) -> tuple[Floats, Floats]:
    """The logarithm of each answer's sum of weights, and its `score_moments`.

    The first three moments are its derivatives in the location. Less score * location, it is minus
    the answer's log-likelihood, but for a constant.
    """
    log_totals = np.empty(len(locations))
    moments = np.empty((order, len(locations)))
    for piece, piece_effects in _in_pieces(effects, items):
        chances, peaks, totals = _chances(piece_effects, locations[piece])
        log_totals[piece] = peaks + np.log(totals)
        _fill_moments(moments[:, piece], chances)
    return log_totals, moments


def _in_pieces(effects: Floats, items: Indices) -> Iterator[tuple[slice, Floats]]:
    """Runs of the answers, each with its items' effects as (scores, answers)."""
    for piece in pieces(0, len(items), _CHANCES_AT_ONCE // effects.shape[1]):
        yield piece, effects.T.take(items[piece], axis=1)


def _fill_moments(moments: Floats, chances: Floats) -> None:
    """It overwrites the chances."""
    scores = np.arange(len(chances), dtype=float)
    moments[0] = scores @ chances
    deviations = scores[:, None] - moments[0]
    terms = np.multiply(chances, deviations, out=chances)
    for moment in moments[1:]:
        terms *= deviations
        moment[:] = terms.sum(axis=0)
