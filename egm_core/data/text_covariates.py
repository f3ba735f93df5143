"""A covariate of text becomes an indicator for each of its levels but the first."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import checks
from egm_core.data.checks import Labels
from egm_core.schema import limits
from egm_core.schema.errors import Place, TableTooLargeError

Baselines = tuple[tuple[str, str], ...]  # Text variables, and the level that has no indicator.


class Term(NamedTuple):
    """One variable, as the numbers that stand for it."""

    variable: str
    names: Labels
    values: Floats  # (lines, names). NaN is missing.
    baseline: str | None = None


def number_term(variable: str, values: Floats) -> Term:
    return Term(variable, (variable,), values[:, None])


def text_term(variable: str, levels: Sequence[str], codes: Indices, others: int = 0) -> Term:
    """`codes` has each line's position among the levels, or -1. `others` are covariates so far."""
    width = others + len(levels) - 1
    if width > limits.MAX_COVARIATES or width * len(codes) > limits.MAX_STORED_CELLS:
        raise TableTooLargeError(
            f"The covariate {variable[:100]!r} has {len(levels):,} levels, and their indicators "
            f"pass the limit of {limits.MAX_COVARIATES} covariates or "
            f"{limits.MAX_STORED_CELLS:,} values. Group them."
        )
    first = int(len(levels) > 1)  # A constant one stays, and the fit names it.
    names = tuple(f"{variable}:{level}" for level in levels[first:])
    values = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(first, len(levels)))
    return Term(variable, names, values, levels[0] if first else None)


def side_by_side(terms: Sequence[Term]) -> tuple[Labels, Floats, Labels, Baselines]:
    """The fields of `Covariates`."""
    names = tuple(name for term in terms for name in term.names)
    variables = tuple(term.variable for term in terms for _ in term.names)
    baselines = tuple((term.variable, term.baseline) for term in terms if term.baseline is not None)
    values = np.hstack([term.values for term in terms])
    return names, values, () if variables == names else variables, baselines


def terms_in(names: Labels, values: Any, place: Place) -> list[Term] | None:
    """From lines with a value for each name, if any of the covariates is text."""
    if getattr(values, "dtype", np.dtype(object)).kind not in "OU":
        return None
    lines = np.asarray(values, dtype=object)
    if lines.shape[1:] != (len(names),):
        return None
    levels = [_levels(column) for column in lines.T]
    if not any(levels):
        return None
    terms: list[Term] = []
    for name, column, its_levels in zip(names, lines.T, levels, strict=True):
        if its_levels:
            others = sum(len(term.names) for term in terms)
            terms.append(text_term(name, its_levels, checks.positions(column, its_levels), others))
        else:
            terms.append(number_term(name, checks.as_floats(column.tolist(), place)))
    return terms


def _levels(column: Iterable[Any]) -> list[str]:
    """In order. There are none if it holds any number, so that a slip makes no indicators."""
    levels = set()
    for value in column:
        if isinstance(value, str):
            levels.add(value)
        elif value is not None and not (isinstance(value, float) and np.isnan(value)):
            return []
    return sorted(levels - {""})
