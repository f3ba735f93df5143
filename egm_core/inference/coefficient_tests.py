"""Wald tests of the cell covariates, with the covariance that their errors have."""

from collections.abc import Iterator

import numpy as np

from egm_core.inference.variability import Variability
from egm_core.inference.wald import wald_test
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
    layout = variation.fit.kernel.layout
    places = np.array([layout.slices[block.name].start for block in term.blocks])
    flat = np.abs(directions.flat)
    least = variation.blur * _MOVING * flat.max(axis=1, keepdims=True, initial=0)
    is_unknown = term.separating | (flat[:, places] > least).any(axis=0)

    for name, members in given.by_variable().items():
        chosen = np.isin(term.used, members)
        if not chosen.any() or is_unknown[chosen].any():
            continue
        parameters = places[chosen]
        test = wald_test(
            name, variation.origin[parameters], directions.sampled[:, parameters], noise.df
        )
        if test:
            yield test
