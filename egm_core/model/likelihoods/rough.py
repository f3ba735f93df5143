"""A stand-in for any likelihood's loss, where many moves need only be ranked."""

import numpy as np

from egm_core.arrays import Floats

_TINY = 1e-300  # It keeps the logarithm of a total finite where every rate has vanished.


def paired_losses(counts: Floats, logs: Floats, moves: Floats, *, free_effects: bool) -> Floats:
    """Poisson's loss, less a constant for each line, which needs only two matrix products.

    The arguments and the shape are those of `Likelihood.rough_losses`.
    """
    log_totals = _log_totals(logs, moves)
    # A free effect follows the move, and keeps the line's total as observed.
    of_rates = counts.sum(axis=1)[:, None] * log_totals if free_effects else np.exp(log_totals)
    return np.asarray(of_rates - counts @ moves.T)


def _log_totals(lines: Floats, moves: Floats) -> Floats:
    """log(sum(exp(line + move))) for every pair of their rows, without overflow."""
    high, peak = (logs.max(axis=1, keepdims=True, initial=-1 / _TINY) for logs in (lines, moves))
    scaled = np.exp(lines - high) @ np.exp(moves - peak).T
    return np.asarray(np.log(scaled + _TINY) + high + peak.T)
