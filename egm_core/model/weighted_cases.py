"""Where a task's weighted cases stand among its problem's cells."""

from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Indices
from egm_core.model.design import Design
from egm_core.schema.errors import InvalidModelError


def check_weighted_options(design: Design) -> None:
    """Refuse what would take a weighted count for so many observations."""
    options = design.options
    if options.resamples:
        raise InvalidModelError(
            f"The {options.standard_errors} resamples counts, and not cases that have weights. Set "
            "`standard_errors` to 'asymptotic', which is a sandwich by case.",
            ("options", "standard_errors"),
        )
    if options.overdispersion is True:
        raise InvalidModelError(
            "Under case weights, errors are a sandwich by case, and Pearson's chi-square does not "
            "measure the noise. Leave `overdispersion` out.",
            ("options", "overdispersion"),
        )


def among_counted(design: Design, rows: Indices, columns: Indices) -> Indices:
    """The positions of some of the problem's cells among those that have a count."""
    counted = design.cells.counted
    width = np.int64(design.cells.shape[1])
    return np.searchsorted(counted.rows * width + counted.columns, rows * width + columns)


def shares_of_cases(design: Design) -> Any:
    """Sparse, (cases, counted cells): what one case adds to each count, before its weight."""
    cases = design.task.weighted_cases
    assert cases
    rows = design.rows.positions[cases.rows]
    columns = design.columns.positions[cases.columns]
    kept = (rows >= 0) & (columns >= 0)
    places = cases.owners[kept], among_counted(design, rows[kept], columns[kept])
    shape = len(cases.weights), len(design.cells.counts)
    return sparse.csr_array((cases.shares[kept], places), shape)
