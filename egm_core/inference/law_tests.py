"""Wald's tests of the groups and the covariates that set the rows' law."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.schema.term_tests import TermTest
from egm_core.schema.uncertainty import Noise
from egm_core.solver.reduced.marginal import Marginal

_SINGULAR = 1e-10  # Of the largest eigenvalue of the estimates' correlations.


def law_tests(fit: Fit, noise: Noise) -> Iterator[TermTest]:
    background = fit.design.problem.background
    if not (background and fit.law and fit.law.populations):
        return
    likelihood = fit.reduced
    assert isinstance(likelihood, Marginal)
    robust = fit.design.options.standard_errors == "robust"
    moves = likelihood.directions(likelihood.phi(fit.theta), fit.penalty, robust=robust).sampled
    mean_moves, slope_moves = likelihood.population_changes(moves)
    means, _, slopes = fit.law.populations
    if len(background.labels) > 1:
        yield from _wald("groups", means[1:] - means[0], mean_moves[:, 1:] - mean_moves[:, :1])
    variables = background.named.by_variable()
    for name, columns in variables.items():
        estimated = [column for column in columns if background.independent[column]]
        yield from _wald(name, slopes[estimated], slope_moves[:, estimated])
    if len(variables) > 1:
        every = background.independent
        yield from _wald("all", slopes[every], slope_moves[:, every])


def _wald(term: str, estimates: Floats, moves: Floats) -> Iterator[TermTest]:
    """That they are all 0. The moves' outer products add up to their covariance."""
    moves = moves.reshape(len(moves), estimates.size)
    errors = np.linalg.norm(moves, axis=0)
    if not errors.any():
        return
    varies = errors > 0
    scaled = moves[:, varies] / errors[varies]
    inverse, df = pinvh(scaled.T @ scaled, rtol=_SINGULAR, return_rank=True)
    z = estimates.ravel()[varies] / errors[varies]
    statistic = float(z @ inverse @ z)
    yield TermTest(
        term=term, statistic=statistic, df=df, p_value=chdtrc(df, statistic), method="wald"
    )
