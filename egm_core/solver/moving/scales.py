"""Choose the drift and the newcomers' spread by an approximate marginal likelihood.

Near a fit, the data act on each entry as one normal observation. A path's likelihood then has a
closed form, at the cost of factoring its tridiagonal matrix.
"""

from typing import Any

import numpy as np
import scipy

from egm_core.arrays import Floats
from egm_core.model.walk import Scales, Walk
from egm_core.solver.moving.kernel import Evidence

WANDERING = 1e-3, 30.0  # The least and the most that a point may move over the whole span.
_SPREADS = 0.02, 30.0
_PRECISION = 0.02  # Of the logarithms. The likelihood is far flatter.
_MOST_ROUNDS = 4  # Of choosing each given the other. They hardly bear on each other.


def first_scales(walk: Walk) -> Scales:
    """Over the whole span, a point moves about as far as newcomers lie apart."""
    given = walk.timeline.drift
    return Scales(walk.span**-0.5 if given is None else given, 1.0)


def best_scales(walk: Walk, evidence: Evidence, start: Scales) -> Scales:
    """A drift that was given stays. One that the data cannot tell from none is 0."""
    drifts = np.log(WANDERING) - np.log(walk.span) / 2
    has_steps = not walk.is_first.all()
    scales = start

    def best(field: str, bounds: Floats) -> float:
        def loss(log: float) -> float:
            return minus_log_likelihood(walk, evidence, scales._replace(**{field: np.exp(log)}))

        options: Any = {"xatol": _PRECISION}
        return float(scipy.optimize.minimize_scalar(loss, bounds=tuple(bounds), options=options).x)

    for _ in range(_MOST_ROUNDS):
        before = scales
        scales = scales._replace(spread=float(np.exp(best("spread", np.log(_SPREADS)))))
        if walk.timeline.drift is not None:
            break
        log_drift = best("drift", drifts) if has_steps else drifts[0]
        is_none = log_drift < drifts[0] + 5 * _PRECISION
        scales = scales._replace(drift=0.0 if is_none else float(np.exp(log_drift)))
        if np.allclose(scales, before, rtol=0.2):
            break
    return scales


def minus_log_likelihood(walk: Walk, evidence: Evidence, scales: Scales) -> float:
    """But for a constant. The spread has a standard log-normal prior, for when owners are few."""
    prior = walk.matrix(scales)
    steps = walk.precisions(scales)[~walk.is_first]
    log_prior = np.log(steps).sum() - 2 * walk.is_first.sum() * np.log(scales.spread)
    twice = np.log(scales.spread) ** 2
    for precisions, pulls in zip(evidence.precisions, evidence.pulls, strict=True):
        posterior = prior.plus(precisions).factored()
        twice += posterior.log_determinant - log_prior - pulls @ posterior.solve(pulls)
    return float(twice) / 2
