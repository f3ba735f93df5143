"""A heading of two lines: group names above the column names, or units below them."""

from egm_core.data.reading.grid import SAMPLE_LINES, Grid, Line
from egm_core.data.reading.numbers import is_number, is_text
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted


def with_one_header(grid: Grid) -> Grid:
    if len(grid.lines) < 4:
        return grid
    first, second, *body = grid.lines
    if any(map(is_number, second.fields)):
        return grid
    columns = zip(*(line.fields for line in body[:SAMPLE_LINES]), strict=True)
    numeric = [any(map(is_number, own)) and not any(map(is_text, own)) for own in columns]
    corner, *fields = second.fields
    pairs = list(zip(fields, numeric[1:], strict=True))
    if not any(is_text(field) and over_numbers for field, over_numbers in pairs):
        return grid
    if all(fields) and not all(first.fields[1:]):
        return _without(grid, first, [second, *body], "group names")
    only_over_numbers = all(over_numbers or not field for field, over_numbers in pairs)
    if corner.lower() in ("unit", "units") or (not corner and only_over_numbers):
        return _without(grid, second, [first, *body], "units")
    return grid


def _without(grid: Grid, skipped: Line, lines: list[Line], kind: str) -> Grid:
    texts = quoted([field[:60] for field in dict.fromkeys(skipped.fields) if field])
    message = f"Line {skipped.number} was skipped as {kind}: {texts}."
    return grid._replace(
        lines=lines, notes=[*grid.notes, Note(code="lines_skipped", message=message)]
    )
