"""New rows may lack some level of a text covariate, and still need the fit's indicators."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.data.records import text_of
from egm_core.data.table import Covariates, Table
from egm_core.data.text_covariates import Term, side_by_side
from egm_core.schema.errors import InvalidTableError, Place, quoted


def with_indicators_of(fitted: Covariates | None, table: Table) -> Table:
    """The table, with each text covariate of its rows coded as it is in `fitted`."""
    if not (table.row_covariates and fitted):
        return table
    return replace(table, row_covariates=coded_as(fitted, table.row_covariates, ("rows",)))


def coded_as(fitted: Covariates, given: Covariates, place: Place) -> Covariates:
    """`given`, with the indicators that `fitted` has for each text covariate."""
    if not (given.names and fitted.variables):
        return given
    fitted_positions = fitted.by_variable()
    terms = []
    for variable, positions in given.by_variable().items():
        names = tuple(given.names[k] for k in positions)
        baseline = dict(given.baselines).get(variable)
        term = Term(variable, names, given.values[:, positions], baseline)
        wanted = tuple(fitted.names[k] for k in fitted_positions.get(variable, ()))
        if wanted and all(name.startswith(f"{variable}:") for name in wanted):
            term = _recoded(term, wanted, dict(fitted.baselines).get(variable), place)
        terms.append(term)
    return Covariates(*side_by_side(terms))


def _recoded(term: Term, wanted: tuple[str, ...], baseline: str | None, place: Place) -> Term:
    """`baseline` is None if the fit was given its indicators ready made."""
    prefix = f"{term.variable}:"
    indicators = _every_indicator(term)
    others = [
        name.removeprefix(prefix)
        for name, values in indicators.items()
        if name not in wanted and values.any()
    ]
    unknown = others[1:] if baseline is None else [level for level in others if level != baseline]
    if unknown:
        raise InvalidTableError(
            f"The covariate {term.variable!r} has {quoted(unknown)}, which the fit never saw. "
            "Correct it, or leave those rows out.",
            place,
        )
    zeros = np.zeros(len(term.values))
    values = np.column_stack([indicators.get(name, zeros) for name in wanted])
    return Term(term.variable, wanted, values, baseline)


def _every_indicator(term: Term) -> dict[str, Floats]:
    """By name, with that of the first level. Levels that are all digits were read as numbers."""
    if term.names == (term.variable,):
        codes = term.values[:, 0]
        return {f"{term.variable}:{text_of(code)}": 1.0 * (codes == code) for code in set(codes)}
    indicators = dict(zip(term.names, term.values.T, strict=True))
    if term.baseline is None:
        return indicators
    return {f"{term.variable}:{term.baseline}": 1 - term.values.sum(axis=1)} | indicators
