"""Columns as covariates. Text becomes indicators."""

from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles, holding
from egm_core.data.reading.layouts.spellings import similar_labels
from egm_core.data.reading.words import NUMBER
from egm_core.data.records import in_order
from egm_core.schema import limits
from egm_core.schema.errors import TableTooLargeError


def covariates_of(roles: Roles, columns: Sequence[Column]) -> tuple[list[str], Floats]:
    """Their names, and a line of values for each of the frame's. NaN is missing."""
    factors = [roles.find(name, "factors") for name in roles.options.factors]
    names: list[str] = []
    parts = []
    for column in columns:
        name = roles.name_of(column)
        if column.holds_text or column in factors:
            levels, values = _indicators(roles, column, len(names))
            names += [f"{name}:{level}" for level in levels]
        else:
            values = roles.numbers([column])
            names.append(name)
        parts.append(values)
        if len(np.unique(values[0][~np.isnan(values[0])])) < 2:
            roles.note(
                "constant_covariate", f"The covariate {name!r} is constant, and says nothing."
            )
    return names, np.concatenate(parts).T


def _indicators(roles: Roles, column: Column, others: int) -> tuple[list[str], Floats]:
    """One for each level but the first, which the others are then held against."""
    labels, which = column.coded
    name = roles.show([column])
    gaps = (column.kinds() < NUMBER) | holding(column, roles.options.missing)
    levels = in_order(labels[k] for k in np.unique(which[~gaps])) or [""]
    width = others + len(levels) - 1
    if width > limits.MAX_COVARIATES or width * len(which) > limits.MAX_STORED_CELLS:
        raise TableTooLargeError(
            f"The covariate {name} has {len(levels):,} levels, and their indicators pass the limit "
            f"of {limits.MAX_COVARIATES} covariates or {limits.MAX_STORED_CELLS:,} values. "
            "Group them."
        )
    if len(levels) > 1:
        roles.notes += similar_labels(tuple(levels))
        message = (
            f"{name} became indicators, which compare each level with {levels.pop(0)[:100]!r}."
        )
        roles.note("covariate_indicators", message)
    return levels, np.where(gaps, np.nan, [column.among([level]) for level in levels])
