"""From an xlsx workbook to lines of text fields."""

import datetime
import io
import re
import warnings
from typing import Any

from egm_core.data.reading.grid import Grid, Line, check_fields, table_among
from egm_core.data.reading.spellings import composed
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, UnreadableFileError, quoted

# Scripts write formulas without computing them. With t="str", the value is an empty text.
_UNCOMPUTED = re.compile(rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_workbook(data: bytes, parts: dict[str, bytes], wanted: str | None) -> Grid:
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
            filled = (
                (name, lines)
                for name in ([wanted] if wanted else names)
                if _holds_table(lines := _lines(sheets[name]))
            )
            name, lines = next(filled, ("", []))
    except EgmError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise UnreadableFileError(
            f"The workbook is damaged ({type(error).__name__}). Save it again."
        ) from None
    if not lines:
        raise UnreadableFileError(
            f"There is no table in {quoted([wanted] if wanted else names)}: no row has two cells."
        )
    lines, notes = table_among(lines)
    if any(_UNCOMPUTED.search(part) for path, part in parts.items() if "worksheets/" in path):
        message = (
            "The workbook has formulas with no saved value, and such a cell is read as empty. "
            "Open it in a spreadsheet program and save it again."
        )
        notes.append(Note(code="formulas_not_computed", message=message))
    if not wanted and (others := [other for other in names if other != name]):
        message = f"Sheet {name!r} was read, and not {quoted(others)}. The option sheet chooses."
        notes.append(Note(code="sheet_chosen", message=message))
    return Grid(lines, {"format": "xlsx", "sheet": name}, notes)


def _holds_table(lines: list[Line]) -> bool:
    """A sheet of notes has no line with two cells."""
    return any(len(line.fields) > 1 for line in lines)


def _lines(sheet: Any) -> list[Line]:
    sheet.reset_dimensions()  # What a sheet declares is often wrong, and can be vast.
    lines, width = [], 0
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if any(fields := [_text(value) for value in row]):
            lines.append(Line(number, fields))
            check_fields(len(lines) * (width := max(width, len(fields))))
    # A lone cell under the table is a footnote. In text it would have no delimiters.
    last = max((k for k, line in enumerate(lines) if sum(map(bool, line.fields)) > 1), default=-1)
    for line in lines[: last + 1]:
        line.fields.extend([""] * (width - len(line.fields)))
    return lines[: last + 1] + [
        Line(line.number, [max(line.fields, key=len)]) for line in lines[last + 1 :]
    ]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # With a fourth decimal, a number cannot be taken for one with a separator of thousands.
        text = repr(value).removesuffix(".0")
        return f"{text}0" if len(text.partition(".")[2]) == 3 and "e" not in text else text
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else composed(str(value).strip())
