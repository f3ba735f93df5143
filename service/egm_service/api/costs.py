"""About how many bytes a fit will add to the store. If it needs more, it asks when it ends."""

import math
from typing import Any, NamedTuple

from egm_core import Options, Table
from egm_core.families import Family, family_named
from egm_core.schema import limits
from egm_worker.requests import field_of, parts_of
from egm_worker.store import TableInfo

_BASE_BYTES = 4_000
_NUMBER_BYTES = 21  # A float in JSON, with all its digits.
_START_BYTES = 70  # The record of how one start ended.
_WITH_ERRORS = 4  # Each estimate then has an error and two limits.
_USUAL_DIMENSIONS = 2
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
    return estimates + _of_starts(options.starts)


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
