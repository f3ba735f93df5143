"""Excel's xlsx. openpyxl reads it a row at a time, so a sheet's extent costs nothing."""

import io
import re
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.workbook import MergedDown, Row, Sheet, chosen_sheets, grid_of
from egm_core.data.reading.schema import ReadOptions
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, UnreadableFileError

_MOST_ROWS = 2**20  # Of any sheet.

# Scripts write formulas without computing them. With t="str", the value is an empty text.
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_MERGED_DOWN = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"')


def read_xlsx(data: bytes, parts: dict[str, bytes], options: ReadOptions) -> list[Grid]:
    """`parts` are the files that it unzips to."""
    import openpyxl  # It is slow to import, and most files are text.

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles and other parts not read.
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [
                Sheet(sheet.title, sheet.sheet_state == "visible", partial(_grid, sheet, parts))
                for sheet in book.worksheets
            ]
            return chosen_sheets(sheets, options)
    except (EgmError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise UnreadableFileError(
            f"The workbook is damaged ({type(error).__name__}). Save it again."
        ) from None


def _grid(sheet: Any, parts: dict[str, bytes]) -> Grid:
    from openpyxl.utils import column_index_from_string

    xml = parts[sheet._worksheet_path]  # Read as a stream, a sheet does not tell of merged cells.
    merged = (
        MergedDown(column_index_from_string(letters.decode()) - 1, int(top), int(bottom))
        for letters, top, bottom in _MERGED_DOWN.findall(xml)
    )
    grid = grid_of(_rows(sheet), merged, {"format": "xlsx", "sheet": sheet.title})
    if _UNCOMPUTED.search(xml):
        message = (
            "The workbook has formulas with no saved value, and such a cell is read as empty. "
            "Open it in a spreadsheet program and save it again."
        )
        grid.notes.append(Note(code="formulas_not_computed", message=message))
    return grid


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # What a sheet declares is often wrong, and can be vast.
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > _MOST_ROWS:
            raise ValueError("No sheet has that many rows.")
        yield number, row
