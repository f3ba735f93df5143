"""What is measured afresh against the fitted columns, and so has errors of its own.

These are persons' abilities, and the rows' points where those were no parameters. They are many,
and no move of the parameters needs to be followed through to them.
"""

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.fitted.fit import Fit
from egm_core.schema.uncertainty import Figures


def row_covariances(fit: Fit) -> Floats:
    """(labels, dimensions, dimensions), of a fit that has a reduced likelihood."""
    reduced = fit.reduced
    assert reduced
    rows = fit.design.rows
    covariances = np.full((len(rows.labels), fit.dimensions, fit.dimensions), np.nan)
    covariances[rows.kept] = reduced.rows(reduced.phi(fit.theta)).covariances
    return covariances


def add_row_figures(fit: Fit, covariances: Floats, parts: list[Figures], quantile: float) -> None:
    """Write the rows' points into the errors, the lower limits and the upper limits."""
    errors = np.sqrt(np.einsum("ikk->ik", covariances).clip(0))
    for part, values in zip(parts, _figures(fit.rows.coordinates, errors, quantile), strict=True):
        part.rows.coordinates = listed(values)


def add_measured_details(fit: Fit, parts: list[Figures], quantile: float) -> None:
    """The same for the details' `measured` fields."""
    details = fit.interpretation[0]
    for name, of_errors in details.measured.items() if details else ():
        values, errors = (np.array(getattr(details, field), float) for field in (name, of_errors))
        for part, figures in zip(parts, _figures(values, errors, quantile), strict=True):
            part.details = (part.details or {}) | {name: listed(figures)}


def _figures(values: Floats, errors: Floats, quantile: float) -> list[Floats]:
    return [errors + 0 * values, values - quantile * errors, values + quantile * errors]
