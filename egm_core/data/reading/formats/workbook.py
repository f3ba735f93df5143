"""A workbook of any format: which of its sheets are read, and each as a grid of fields."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.refusals import in_doubt
from egm_core.data.reading.schema import ReadOptions
from egm_core.data.records import text_of
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

Row = tuple[int, Sequence[Any]]  # Its number from 1, and its cells' values.


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    grid: Callable[[], Grid]  # Called only for the sheets that are looked at.


class MergedDown(NamedTuple):
    column: int  # Its position among a row's cells.
    top: int  # The numbers of the first and the last row.
    bottom: int


def chosen_sheets(sheets: Sequence[Sheet], options: ReadOptions) -> list[Grid]:
    """The one that `sheet` names, or else the first or every one that holds a table."""
    wanted = options.sheet
    every = bool(options.sheets_as_layers)
    names = [sheet.name for sheet in sheets]
    if wanted is not None and wanted not in names:
        message = f"There is no sheet {wanted!r}. The workbook has {quoted(names)}."
        raise in_doubt(message, "sheet", names)
    tried = [sheet for sheet in sheets if (sheet.name == wanted if wanted else sheet.is_visible)]
    grids = (sheet.grid() for sheet in tried)
    # A sheet of notes has no line with two cells.
    tables = (grid for grid in grids if (grid.widths > 1).any())
    found = list(islice(tables, limits.MAX_LAYERS + 1 if every else 1))
    if not found:
        shown = quoted([sheet.name for sheet in tried]) or "the workbook"
        raise UnreadableFileError(f"There is no table in {shown}: no row has two cells.")
    for grid in found:
        grid.source["sheets"] = [sheet.name for sheet in sheets if sheet.is_visible]
    read = [grid.source["sheet"] for grid in found]
    if others := [sheet.name for sheet in tried if sheet.name not in read]:
        remedy = "`sheet` chooses, and `sheets_as_layers` reads them all."
        message = f"Sheet {quoted(read)} was read, and not {quoted(others)}. " + (
            "Those hold no table." if every else remedy
        )
        found[0].notes.append(Note(code="sheet_chosen", message=message))
    return found


def grid_of(rows: Iterable[Row], merged: Iterable[MergedDown], source: dict[str, Any]) -> Grid:
    """A cell that is merged downward holds for all its lines. `source` has fields of Reading."""
    texts = ((number, list(map(_text, cells))) for number, cells in rows)
    grid = Grid.of(((number, fields) for number, fields in texts if any(fields)), source, [])
    for column, top, bottom in merged:
        first, last = grid.numbers.searchsorted(np.array([top, bottom + 1], np.int32))
        if 0 <= column < grid.codes.shape[1] and first < last and grid.numbers[first] == top:
            grid.codes[first:last, column] = grid.codes[first, column]
            grid.is_merged = True
    grid.codes = grid.codes[:, grid.used]
    # In text, a lone cell would have no delimiters.
    grid.widths = np.where((grid.codes > 0).sum(axis=1) > 1, grid.codes.shape[1], 1)
    return grid


def _text(value: Any) -> str:
    text = text_of(value)
    # With a fourth decimal, a number cannot be taken for one with a separator of thousands.
    return (
        f"{text}0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )
