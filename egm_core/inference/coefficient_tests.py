"""Wald tests of the cell covariates, with the covariance that their errors have."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, fdtrc

from egm_core.arrays import Floats
from egm_core.data import Covariates
from egm_core.inference.variability import Variability
from egm_core.model.terms.covariates import CellCovariates
from egm_core.schema.term_tests import TermTest

_MOVING = 1e-3  # Of a flat direction's largest entry. A coefficient that moves more is unknown.


def coefficient_tests(variability: Variability) -> Iterator[TermTest]:
    """A coefficient that runs off or is not identified has none."""
    fit = variability.fit
    given = fit.design.task.table.cell_covariates
    terms = (seat.term for seat in fit.kernel.predictor.covariates) if given else ()
    term = next((term for term in terms if isinstance(term, CellCovariates)), None)
    # A family that makes up its own rows knows better what its covariates stand for.
    if not (given and term) or fit.design.rows.noun is None or fit.estimator.by_row:
        return
    variation = variability.variation
    directions, noise = variability.spread
    places = np.array([fit.kernel.layout.slices[block.name].start for block in term.blocks])
    flat = np.abs(directions.flat)
    least = variation.blur * _MOVING * flat.max(axis=1, keepdims=True, initial=0)
    is_unknown = term.separating | (flat[:, places] > least).any(axis=0)

    variables = Covariates(given.names, given.values, getattr(given, "variables", ()))
    for name, members in variables.by_variable().items():
        chosen = np.isin(term.used, members)
        if not chosen.any() or is_unknown[chosen].any():
            continue
        parameters = places[chosen]
        test = wald_test(
            name, variation.origin[parameters], directions.sampled[:, parameters], noise.df
        )
        if test:
            yield test


def wald_test(
    name: str, estimates: Floats, deviations: Floats, noise_df: float | None
) -> TermTest | None:
    """Against F if the noise was estimated, as intervals use Student's t. None with no variance."""
    covariance = deviations.T @ deviations
    df = len(estimates)
    if np.linalg.matrix_rank(covariance) < df:
        return None
    statistic = float(estimates @ np.linalg.solve(covariance, estimates))
    p_value = fdtrc(df, noise_df, statistic / df) if noise_df else chdtrc(df, statistic)
    return TermTest(
        term=name, side="cells", statistic=statistic, df=df, p_value=float(p_value), method="wald"
    )
