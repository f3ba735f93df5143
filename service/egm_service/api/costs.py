"""What a request will cost, in bytes.

Of the store: about what a fit will add. If it needs more, it asks when it ends.
Of the API's own time: what building and checking a table count as, against a desk's allowance.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from egm_core import Options, Table
from egm_core.data.records import score_of
from egm_core.families import Family, family_named
from egm_core.schema import limits
from egm_worker.requests import Form, RankingsTable, field_of, parts_of
from egm_worker.store import TableInfo

_BASE_BYTES = 4_500
_NUMBER_BYTES = 21  # A float in JSON, with all its digits.
_START_BYTES = 70  # The record of how one start ended.
_WITH_ERRORS = 4  # Each estimate then has an error and two limits.
_USUAL_DIMENSIONS = 2
_SCORED_CELL_BYTES = 30  # A cell's row, column and value in a result's `scoring`.
_CELLS_FOR_A_BYTE = 8  # So many cells of a grid take as long as a byte of JSON, or less.
_BYTES_FOR_A_LINE = 2  # Its label is made, sorted and looked up in Python.
_LISTS = ("cells", "contests", "edges", "rankings", "choices")


class Shape(NamedTuple):
    rows: int
    columns: int
    label_bytes: float = 8  # On average.

    @classmethod
    def of(cls, table: Table | TableInfo) -> "Shape":
        some = [*table.rows[:100], *table.columns[:100]]
        return cls(*table.shape, len("".join(some).encode()) / max(len(some), 1))


def of_fit(table: Table, model: Family, options: Options) -> int:
    shape = Shape.of(table)
    by_cell = model.numbers_by_cell(shape.rows, shape.columns)
    estimates = _result_bytes(shape, model.chosen_dimensions, options.standard_errors, by_cell)
    n_scored = max(by_cell, len(table.cell_covariates.values) if table.cell_covariates else 0)
    scoring = _SCORED_CELL_BYTES * n_scored * (n_scored <= limits.MAX_SCORED_CELLS)
    return estimates + scoring + _of_starts(options.starts)


def of_building(form: Form) -> int:
    """Beyond its JSON, for the forms whose tables can be far larger than that."""
    if isinstance(form, RankingsTable):
        return sum(len(ranking) ** 2 for ranking in form.rankings) // (2 * _CELLS_FOR_A_BYTE)
    several = (getattr(form, name, None) for name in ("tables", "layers", "periods"))
    parts: dict[str, Form] = next(filter(None, several), {})
    if any(hasattr(part, "id") for part in parts.values()):
        return len(parts) * _BASE_BYTES
    # Each part is laid out over all the parts' labels.
    n_lines = sum(map(_most_lines, parts.values()))
    return len(parts) * (n_lines * _BYTES_FOR_A_LINE + n_lines**2 // (4 * _CELLS_FOR_A_BYTE))


def _most_lines(part: Form) -> int:
    """Its rows and its columns."""
    if part.listed is not None:
        return len({cell[0] for cell in part.listed}) + len({cell[1] for cell in part.listed})
    lines = getattr(part, "counts", None) or getattr(part, "records", None) or [[]]
    return len(lines) + len(lines[0])


def of_checking(table: Table, model: Family) -> int:
    """By the task that the model may make of the table, which can be far larger."""
    n_layers = len(table.layers or "1")
    n_rows = len(table.rows) * n_layers
    n_columns = len(table.columns) * n_layers
    if model.hints.has_scores:  # A column for each score, also those that nobody got.
        answers = table.columns if table.form == "records" else ()
        scores = [score_of(label.rpartition(":")[2]) or 0 for label in answers]
        highest = max(np.nanmax(table.values, initial=0), *scores, 1)
        n_columns *= 1 + int(min(highest, limits.MAX_SCORE))
    elif model.hints.has_answers and not table.column_blocks:  # A column for each answer.
        n_columns += len(table.values)
    elif table.form == "cells" and model.hints.expected:  # It may be made square.
        n_rows = n_columns = max(n_rows, n_columns, len({*table.rows, *table.columns}) * n_layers)
    covariates = (table.row_covariates, table.column_covariates, table.cell_covariates)
    n_covariates = sum(len(given.names) for given in (*covariates, table.meetings) if given)
    if model.hints.is_by_case:  # Its variables become covariates.
        n_covariates += len(table.columns)
    if getattr(model, "ordered", False):  # Each column is written in terms of every variable.
        n_rows += n_columns
    n_lines = n_rows + n_columns
    # Covariates are made orthogonal to each other, and to the effects.
    cells = (n_rows * n_columns + n_lines * n_covariates) * (1 + n_covariates)
    return _BYTES_FOR_A_LINE * n_lines + cells // _CELLS_FOR_A_BYTE


def replicates_of(table: Table, options: Options) -> int:
    """A jackknife's are only known once it is fitted."""
    if options.standard_errors == "jackknife":
        units = len(table.rows) if table.form == "records" else len(table.values)
        return min(units, limits.MAX_REPLICATES)
    return options.replicates if options.resamples else 0


def of_replicates(table: Table, model: Family, count: int) -> int:
    dimensions = _dimensions(model.chosen_dimensions)
    values = min(count * sum(table.shape) * (dimensions + 2), limits.MAX_REPLICATE_VALUES)
    return 8 * values + 100 * count


def of_member(request: Any, uploads: dict[str, Shape]) -> int:
    """From a request that has not been checked."""
    shapes = [_shape_of(part, uploads) for part in parts_of(field_of(request, "table"))]
    shape = max(shapes, default=Shape(0, 0))
    if len(shapes) > 1:
        shape = shape._replace(columns=sum(layer.columns for layer in shapes))
    model = field_of(request, "model")
    options = field_of(request, "options")
    by_cell = family_named(field_of(model, "family")).numbers_by_cell(shape.rows, shape.columns)
    dimensions = field_of(model, "dimensions")
    estimates = _result_bytes(shape, dimensions, field_of(options, "standard_errors"), by_cell)
    return estimates + _of_starts(field_of(options, "starts"))


def of_prediction(lines: int) -> int:
    return _result_bytes(Shape(lines, 0), dimensions=None, errors=None, by_cell=0)


def _shape_of(table: Any, uploads: dict[str, Shape]) -> Shape:
    """Of a table that has not been checked. A list of cells is taken to fill a square."""
    if not isinstance(table, dict):
        return Shape(0, 0)
    if isinstance(table_id := table.get("id"), str):
        return uploads.get(table_id, Shape(0, 0))
    match table.get("counts") or table.get("records"):
        case [list() as first, *_] as matrix:
            return Shape(len(matrix), len(first))
    listed = sum(len(lines) for name in _LISTS if isinstance(lines := table.get(name), list))
    return Shape(math.isqrt(listed), math.isqrt(listed))


def _of_starts(given: Any) -> int:
    """A result lists them all."""
    return _START_BYTES * min(max(given, 0), limits.MAX_STARTS) if isinstance(given, int) else 0


def _dimensions(given: Any) -> int:
    known = isinstance(given, int) and 0 <= given <= limits.MAX_DIMENSIONS
    return int(given) if known else _USUAL_DIMENSIONS


def _result_bytes(shape: Shape, dimensions: Any, errors: Any, by_cell: int) -> int:
    """`dimensions` and `errors` are as a request gives them, checked or not.

    `by_cell` counts the numbers that it has beside those for each line.
    """
    lines = shape.rows + shape.columns
    numbers = lines * (_dimensions(dimensions) + 1) * (_WITH_ERRORS if errors else 1)
    numbers += by_cell
    return round(_BASE_BYTES + _NUMBER_BYTES * numbers + lines * (shape.label_bytes + 6))
