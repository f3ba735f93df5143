"""Excel's xls and xlsb, and OpenDocument's ods, which calamine reads."""

import io
from collections import defaultdict
from functools import partial
from typing import Any, Literal

from egm_core.data.reading.formats.grid import Grid
from egm_core.data.reading.formats.isolated import parsed_apart
from egm_core.data.reading.formats.workbook import MergedDown, Sheet, chosen_sheets, grid_of
from egm_core.data.reading.schema import ReadOptions
from egm_core.schema.errors import UnreadableFileError

Kind = Literal["xls", "xlsb", "ods"]
Span = tuple[tuple[int, int], tuple[int, int]]  # Its first and last cell, as (row, column) from 0.

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # Microsoft's container before 2007.
_ODS = b"application/vnd.oasis.opendocument.spreadsheet"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_MOST_ROWS = 2**24  # Of any sheet, even with LibreOffice's very large ones switched on.


def workbook_kind(data: bytes, parts: dict[str, bytes]) -> Kind | None:
    """`parts` are the files that it unzips to, if any."""
    if data.startswith(_COMPOUND_FILE):
        return "xls"
    if "xl/workbook.bin" in parts:
        return "xlsb"
    return "ods" if parts.get("mimetype", b"").startswith(_ODS) else None


def read_other_workbook(
    kind: Kind, data: bytes, parts: dict[str, bytes], options: ReadOptions, most_bytes: int
) -> list[Grid]:
    found = parsed_apart("sheets", f"{kind} workbook", data, most_bytes, kind)
    spans = _spans_in_ods(parts.get("content.xml", b""))
    sheets = [
        Sheet(
            sheet["name"],
            sheet["is_visible"],
            partial(_grid, kind, sheet, sheet["merged"] + spans[sheet["name"]]),
        )
        for sheet in found
    ]
    return chosen_sheets(sheets, options)


def _grid(kind: Kind, sheet: dict[str, Any], spans: list[Span]) -> Grid:
    if sheet["rows"] and sheet["rows"][-1][0] > _MOST_ROWS:
        raise UnreadableFileError("The workbook is damaged: no sheet is that long. Save it again.")
    merged = (
        MergedDown(left - sheet["first_column"], top + 1, bottom + 1)
        for (top, left), (bottom, right) in spans
        if left == right and 0 <= top < bottom < _MOST_ROWS
    )
    return grid_of(sheet["rows"], merged, {"format": kind, "sheet": sheet["name"]})


def _spans_in_ods(content: bytes) -> defaultdict[str, list[Span]]:
    """By sheet, the cells that are merged over several rows, of which calamine does not tell."""
    from defusedxml.ElementTree import iterparse

    spans = defaultdict[str, list[Span]](list)
    if content.count(b"number-rows-spanned=") == content.count(b'number-rows-spanned="1"'):
        return spans
    sheet = ""
    row = 0
    try:
        for event, element in iterparse(io.BytesIO(content), ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                sheet = element.get(f"{_TABLE}name", "")
                row = 0
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                spans[sheet] += _spans_from(element, row)
                row += _count(element, "rows-repeated")
                element.clear()
    except (SyntaxError, ValueError, LookupError):
        raise UnreadableFileError("The ods workbook is damaged. Save it again.") from None
    return spans


def _spans_from(cells: Any, row: int) -> list[Span]:
    spans = []
    column = 0
    for cell in cells:
        if (height := _count(cell, "rows-spanned")) > 1:
            last = row + height - 1, column + _count(cell, "columns-spanned") - 1
            spans.append(((row, column), last))
        column += _count(cell, "columns-repeated")
    return spans


def _count(element: Any, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
