"""A fit's numbers as tidy columns, and those as a frame of the user's library."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.analysis.result import Result
from egm_core.data.reading.schema import listed
from egm_core.data.records import text_of
from egm_core.fitted.residuals import cells_of, residuals
from egm_core.kernels.observed import joined
from egm_core.output import added
from egm_core.output.listings import (
    Listing,
    detail_listings,
    history_listings,
    is_tied,
    point_listings,
    tests_of,
    value_at,
)
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, TableTooLargeError, quoted
from egm_core.schema.parameters import Listed
from egm_core.schema.validation import validated

Library = Literal["pandas", "polars", "pyarrow"]
Columns = dict[str, Any]

PARTS = ("points", "coefficients", "details", "tests", "history", "cells")


def library_of(data: object) -> Library | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(data).__mro__)
    known: dict[str, Library] = {"pandas": "pandas", "polars": "polars", "pyarrow": "pyarrow"}
    return next((known[name] for name in packages if name in known), None)


def as_frame(columns: Columns, library: Library | None) -> Any:
    import pyarrow  # It is slow to import.

    arrays = (pyarrow.array(values, from_pandas=True) for values in columns.values())
    arrays = (array.cast("double") if array.type == pyarrow.null() else array for array in arrays)
    table = pyarrow.table(list(arrays), [name.replace(" ", "_") for name in columns])
    return in_library(table, library)


def in_library(table: Any, library: Library | None) -> Any:
    """An Arrow table as that library's frame: by default pandas's, if it is installed."""
    library = validated(Library, library or ("pandas" if find_spec("pandas") else "pyarrow"))
    if library == "pyarrow":
        return table
    if library == "pandas":
        return table.to_pandas(date_as_object=False)
    return import_module(library).from_arrow(table)


def stacked(key: str, listings: Sequence[Listing]) -> Columns:
    """One under another, with a first column that says which each line is from."""
    names = dict.fromkeys(name for part in listings for name in part.columns)
    return {
        key: [part.title for part in listings for _ in part.labels],
        "label": [label for part in listings for label in part.labels],
    } | {
        name: [x for part in listings for x in part.columns.get(name, [None] * len(part.labels))]
        for name in names
    }


def points(result: Result) -> Columns:
    alike = result.dimensions and is_tied(result) and result.rows.effects == result.columns.effects
    return stacked("side", list(point_listings(result))[: 1 if alike else 2])


def details(result: Result) -> Columns:
    if not (listings := list(detail_listings(result))):
        raise InvalidModelError("This model has no details. Ask for 'points' or 'coefficients'.")
    return stacked("part", listings)


def listing(result: Result, title: str) -> Columns:
    """All that is said of the rows, of the columns, or of a part of the details such as items."""
    every = [*point_listings(result), *detail_listings(result)]
    if not (found := [part for part in every if part.title == title]):
        titles = quoted([*PARTS, *dict.fromkeys(part.title for part in every)], 30)
        raise InvalidModelError(f"There is no part {title!r}. Ask for one of {titles}.", ("part",))
    columns: Columns = {"label": list(found[0].labels)}
    for part in found:
        if list(part.labels) == columns["label"]:
            columns |= part.columns
    return columns


def tests(result: Result) -> Columns:
    if not (found := tests_of(result)):
        raise InvalidModelError(
            "This fit has no tests. They need covariates or groups, and for a map's covariates "
            "`permutations` above 0."
        )
    fields = "term", "statistic", "df", "p_value", "method"
    return {field: [getattr(test, field) for test in found] for field in fields}


def history(result: Result) -> Columns:
    if not result.history:
        raise InvalidModelError("This fit has no history. Fit it with the role `time`.", ("part",))
    [paths] = history_listings(result)
    return {"label": paths.labels} | paths.columns


def coefficients(result: Result) -> Columns:
    """One estimate to a line. Those of the map itself are in `points`."""
    errors = result.standard_errors
    lines = [[field, one.name, None, *one[1:]] for field, one in added.by_field(result)]
    sources = (result, *((errors, errors.lower, errors.upper) if errors else ()))
    for path, labels, term, *_ in _estimates(result):
        figures = [value_at(source, path) for source in sources]
        figures = [[figure] if isinstance(figure, float) else figure for figure in figures]
        for k, label in enumerate(labels if figures[0] else ()):
            entries = [value_at(values, (k,)) for values in figures]
            parts = range(len(entries[0])) if isinstance(entries[0], list) else [None]
            for part in parts:
                numbers = (
                    entries if part is None else [value_at(values, (part,)) for values in entries]
                )
                numbers += [None] * (4 - len(numbers))
                lines.append([term, label, None if part is None else part + 1, *numbers])
    names = "term", "label", "index", "estimate", "se", "lower", "upper"
    return {name: [line[k] for line in lines] for k, name in enumerate(names)}


def _estimates(result: Result) -> Iterator[Listed]:
    axes = [f"axis {k + 1}" for k in range(result.dimensions)]
    yield Listed(("association",), axes, "association")
    yield from result.listed_terms()
    for side in ("rows", "columns"):
        if weights := getattr(result, side).weights:
            yield Listed((side, "weights", "slopes"), weights.names, f"{side[:-1]} weights")
            path = side, "weights", "standardized"
            yield Listed(path, weights.names, f"standardized {side[:-1]} weights")
    details = result.details
    for source, fields in details.listings.items() if details else ():
        assert details
        labels = value_at(result, (source, "labels")) or getattr(details, source)
        estimated = (field for field in fields if field in details.estimates)
        yield from (Listed(("details", field), labels, field) for field in estimated)


def cells(fit: Restored) -> Columns:
    if (size := fit.design.cells.n_observed) > limits.MAX_STORED_CELLS:
        raise TableTooLargeError(
            f"The table has {size:,} cells, and a frame may have {limits.MAX_STORED_CELLS:,}. "
            "Give `largest` for those that fit worst."
        )
    import pyarrow

    part = joined(list(cells_of(fit)))
    part = part.only(np.lexsort((part.j, part.i)))
    where = fit.translation.view.cell_names(fit.design, part.i, part.j).items()
    return {name: pyarrow.array(labels).take(index) for name, (labels, index) in where} | {
        "observed": part.counts,
        "fitted": fit.design.problem.likelihood.means(part.logs),
        "pearson": residuals(fit, part, "pearson"),
        "deviance": residuals(fit, part, "deviance"),
    }


def pairs_in(cells: Any) -> list[tuple[str, ...]]:
    """From pairs of labels, or a frame of two columns. A third is the layer."""
    if library_of(cells):
        import pyarrow

        if hasattr(cells, "reset_index"):
            cells = cells.reset_index(drop=True)
        cells = zip(*(column.to_pylist() for column in pyarrow.table(cells).columns), strict=True)
    return [tuple(map(text_of, listed(pair))) for pair in cells]
