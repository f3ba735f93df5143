"""An interval for the drift, from the approximate marginal likelihood that chose it."""

import numpy as np
import scipy

from egm_core.model.walk import Scales, Walk
from egm_core.solver.moving.kernel import Evidence
from egm_core.solver.moving.scales import WANDERING, minus_log_likelihood

_PRECISION = 0.002  # Of the logarithms, so that a limit is right to three digits or so.
_FIRST_STEP = 0.1  # Of the logarithm. With many data, a limit lies within it.
_GROWTH = 3  # Of each further step. Five then span all the drifts that are tried.


def drift_limits(
    walk: Walk, evidence: Evidence, chosen: Scales, confidence: float
) -> list[float | None] | None:
    """The least and the most drift that a likelihood-ratio test would not reject.

    The most is None if the data set no bound. A drift that was given has no limits.
    """
    if walk.timeline.drift is not None or walk.is_first.all():
        return None
    least, most = np.log(WANDERING) - np.log(walk.span) / 2
    centre = np.log(chosen.drift) if chosen.drift else least

    def loss(log: float) -> float:
        return minus_log_likelihood(walk, evidence, chosen._replace(drift=np.exp(log)))

    allowed = loss(centre) + scipy.special.ndtri((1 + confidence) / 2) ** 2 / 2

    def limit_towards(bound: float) -> float | None:
        inner = centre
        step = _FIRST_STEP
        while inner != bound:
            outer = np.clip(bound, inner - step, inner + step)
            if loss(outer) > allowed:
                log = scipy.optimize.brentq(
                    lambda log: loss(log) - allowed, inner, outer, xtol=_PRECISION
                )
                return float(np.exp(log))
            inner = outer
            step *= _GROWTH
        return None

    return [limit_towards(least) or 0.0, limit_towards(most)]
