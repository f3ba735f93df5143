"""The partial credit model's chances, of which Rasch's and the 2PL's are special cases.

    P(score k) is proportional to exp(effects[k] + k * location)

A location is a person's ability times the item's slope. A score that cannot occur has an effect
of minus infinity. Chances have the scores on their first axis, where sums over them are quickest.
"""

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


def score_ranges(effects: Floats) -> tuple[Indices, Indices]:
    """Each item's lowest and highest possible score, from effects of shape (items, scores)."""
    possible: Mask = np.isfinite(effects)
    top = effects.shape[1] - 1
    return possible.argmax(axis=1), top - possible[:, ::-1].argmax(axis=1)


def _log_weights(effects: Floats, locations: Floats) -> Floats:
    logs = np.arange(len(effects), dtype=float)[:, None] * locations
    logs += effects
    return logs


def score_chances(effects: Floats, locations: Floats) -> Floats:
    """(scores, n), at n locations. `effects` is (scores, n), or (scores, 1) for a single item."""
    logs = _log_weights(effects, locations)
    logs -= logs.max(axis=0)
    chances: Floats = np.exp(logs.clip(_LEAST_LOG_CHANCE, out=logs), out=logs)
    chances /= chances.sum(axis=0)
    return chances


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
    scores = np.arange(effects.shape[1], dtype=float)
    moments = np.empty((order, len(locations)))
    for piece in pieces(0, len(locations), _CHANCES_AT_ONCE // len(scores)):
        terms = score_chances(effects.T.take(items[piece], axis=1), locations[piece])
        moments[0, piece] = scores @ terms
        deviations = scores[:, None] - moments[0, piece]
        terms *= deviations
        for moment in moments[1:]:
            terms *= deviations
            moment[piece] = terms.sum(axis=0)
    return moments
