"""Columns as covariates. Text becomes indicators."""

from collections.abc import Sequence

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.data import checks
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.roles import Roles, holding
from egm_core.data.reading.layouts.spellings import similar_labels
from egm_core.data.reading.words import NUMBER
from egm_core.data.records import in_order
from egm_core.data.table import Covariates
from egm_core.data.text_covariates import Term, number_term, side_by_side, text_term


def terms_of(roles: Roles, columns: Sequence[Column]) -> list[Term]:
    """One for each column, with a line of values for each of the frame's. NaN is missing."""
    factors = roles.given("factors")
    logged = roles.given("log_covariates")
    terms: list[Term] = []
    for column in columns:
        name = roles.name_of(column)
        if column in logged:
            term = number_term(f"log({name})", _logarithms(roles, column))
        elif column.holds_text or column in factors:
            term = _indicators(roles, column, sum(len(term.names) for term in terms))
        else:
            term = number_term(name, roles.numbers([column])[0])
        terms.append(term)
        if not np.fmin.reduce(term.values[:, 0]) < np.fmax.reduce(term.values[:, 0]):
            roles.note(
                "constant_covariate", f"The covariate {name!r} is constant, and says nothing."
            )
    return terms


def _logarithms(roles: Roles, column: Column) -> Floats:
    values = roles.numbers([column])[0]
    if (bad := values <= 0).any():
        line = int(bad.argmax())
        condition = f"{roles.name_of(column)}!={column.text(line)}"
        cause = f"has no logarithm. Correct it, or set `where` to {condition[:200]!r}"
        raise roles.fault(column, line, cause, {"where": [condition]})
    logarithms: Floats = np.log(values)
    return logarithms


def covariates_in(roles: Roles, columns: Sequence[Column]) -> Covariates:
    return Covariates(*side_by_side(terms_of(roles, columns)))


def covariates_of(roles: Roles, columns: Sequence[Column]) -> tuple[list[str], Floats]:
    """The names and the values alone, as cells take them."""
    covariates = covariates_in(roles, columns)
    return list(covariates.names), covariates.values


def gaps_in(roles: Roles, column: Column) -> Mask:
    """The lines on which it holds no value."""
    gaps: Mask = column.kinds() < NUMBER
    return gaps | holding(column, roles.options.missing) if roles.options.missing else gaps


def _indicators(roles: Roles, column: Column, others: int) -> Term:
    """One for each level but the first, which the others are then held against."""
    labels, which = column.coded
    gaps = gaps_in(roles, column)
    levels = in_order(labels[k] for k in np.unique(which[~gaps])) or [""]
    codes = np.where(gaps, -1, checks.positions(labels, levels)[which])
    term = text_term(roles.name_of(column), levels, codes, others)
    if len(levels) > 1:
        roles.notes += similar_labels(tuple(levels))
        name = roles.show([column])
        message = f"{name} became indicators, which compare each level with {levels[0][:100]!r}."
        roles.note("covariate_indicators", message)
    return term
