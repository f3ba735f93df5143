"""Wald's test that some estimates are all 0."""

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc, fdtrc

from egm_core.arrays import Floats
from egm_core.schema.term_tests import TermTest, Whose

_SINGULAR = 1e-10  # Of the largest eigenvalue of the estimates' correlations.


def wald_test(
    name: str, estimates: Floats, deviations: Floats, noise_df: float | None, side: Whose = "cells"
) -> TermTest | None:
    """The outer products of the `deviations`, (any, *estimates.shape), add up to the covariance.

    It is against F if the noise was estimated, as intervals use Student's t. None with no variance.
    """
    deviations = deviations.reshape(len(deviations), estimates.size)
    errors = np.linalg.norm(deviations, axis=0)
    if not (errors.size and (errors > 0).all()):
        return None
    scaled = deviations / errors
    inverse, df = pinvh(scaled.T @ scaled, rtol=_SINGULAR, return_rank=True)
    if df < estimates.size:
        return None
    z = estimates.ravel() / errors
    statistic = float(z @ inverse @ z)
    p_value = fdtrc(df, noise_df, statistic / df) if noise_df else chdtrc(df, statistic)
    return TermTest(
        term=name, side=side, statistic=statistic, df=df, p_value=float(p_value), method="wald"
    )
