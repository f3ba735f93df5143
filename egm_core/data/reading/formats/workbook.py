"""From an xlsx workbook to a grid of fields."""

import io
import re
import warnings
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from egm_core.data.reading.formats.grid import Grid, Line
from egm_core.data.records import text_of
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, UnreadableFileError, quoted

# Scripts write formulas without computing them. With t="str", the value is an empty text.
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"')


def read_workbook(
    data: bytes, parts: dict[str, bytes], wanted: str | None, *, every: bool
) -> list[Grid]:
    """The sheet that is wanted, or else the first or every one that holds a table."""
    import openpyxl  # It is slow to import, and most files are text.

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and other parts not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            if wanted is not None and wanted not in sheets:
                raise UnreadableFileError(
                    f"There is no sheet {wanted!r}. The workbook has {quoted(list(sheets))}."
                )
            names = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
            grids = (_grid(sheets[name], parts) for name in ([wanted] if wanted else names))
            # A sheet of notes has no line with two cells.
            tables = (grid for grid in grids if (grid.widths > 1).any())
            found = list(islice(tables, limits.MAX_LAYERS + 1 if every else 1))
    except (EgmError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise UnreadableFileError(
            f"The workbook is damaged ({type(error).__name__}). Save it again."
        ) from None
    if not found:
        raise UnreadableFileError(
            f"There is no table in {quoted([wanted] if wanted else names)}: no row has two cells."
        )
    read = [grid.source["sheet"] for grid in found]
    if not wanted and (others := [other for other in names if other not in read]):
        remedy = "`sheet` chooses, and `sheets_as_layers` reads them all."
        message = f"Sheet {quoted(read)} was read, and not {quoted(others)}. " + (
            "Those hold no table." if every else remedy
        )
        found[0].notes.append(Note(code="sheet_chosen", message=message))
    return found


def _grid(sheet: Any, parts: dict[str, bytes]) -> Grid:
    from openpyxl.utils import column_index_from_string

    grid = Grid.of(_lines(sheet), {"format": "xlsx", "sheet": sheet.title}, [])
    xml = parts[sheet._worksheet_path]  # Read as a stream, a sheet does not tell of merged cells.
    for letters, top, bottom in _MERGED_DOWN.findall(xml):
        k = column_index_from_string(letters.decode()) - 1
        first, last = grid.numbers.searchsorted(np.array([int(top), int(bottom) + 1], np.int32))
        if k < grid.codes.shape[1] and first < last and grid.numbers[first] == int(top):
            grid.codes[first:last, k] = grid.codes[first, k]
            grid.is_merged = True
    grid.codes = grid.codes[:, grid.used]
    # In text, a lone cell would have no delimiters.
    grid.widths = np.where((grid.codes > 0).sum(axis=1) > 1, grid.codes.shape[1], 1)
    if _UNCOMPUTED.search(xml):
        message = (
            "The workbook has formulas with no saved value, and such a cell is read as empty. "
            "Open it in a spreadsheet program and save it again."
        )
        grid.notes.append(Note(code="formulas_not_computed", message=message))
    return grid


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # What a sheet declares is often wrong, and can be vast.
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > 2**20:
            raise ValueError("No sheet has that many rows.")
        if any(fields := [_text(value) for value in row]):
            yield number, fields


def _text(value: Any) -> str:
    text = text_of(value)
    # With a fourth decimal, a number cannot be taken for one with a separator of thousands.
    return (
        f"{text}0" if isinstance(value, float) and text[-4:-3] == "." and "e" not in text else text
    )
