"""From bytes to lines of text fields."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import charset_normalizer

from egm_core.errors import UnreadableFileError, quoted
from egm_core.result import Note

if TYPE_CHECKING:
    from _csv import Reader

# On a tie the earlier wins: commas and spaces also occur inside numbers and labels.
_DELIMITERS = "\t;,| "
_SAMPLE_LINES = 200


class Line(NamedTuple):
    number: int
    fields: list[str]


class Grid(NamedTuple):
    lines: list[Line]
    encoding: str
    delimiter: str
    notes: list[Note]


def read_grid(data: bytes) -> Grid:
    """The file's lines, without blank ones, a title above the table or a footnote below it."""
    decoded = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise UnreadableFileError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252. If it is a workbook or an "
            "archive, save the table as CSV."
        )
    # Excel's hint line and a DOS end-of-file mark are not part of the table.
    text = re.sub(r"\Asep=.(?=[\r\n])", "", text).rstrip("\x1a")
    delimiter = max(_DELIMITERS, key=lambda candidate: _regularity(text, candidate))
    reader = _reader(text, delimiter)
    try:
        lines = [Line(reader.line_num, [field.strip() for field in row]) for row in reader]
    except csv.Error as error:
        raise UnreadableFileError(f"Line {reader.line_num} is not valid CSV: {error}.") from None
    lines = [line for line in lines if any(line.fields)]
    wide = [k for k, line in enumerate(lines) if sum(map(bool, line.fields)) > 1]
    if not wide:
        raise UnreadableFileError(
            "The file holds no table: no line has two fields. Separate them with commas, "
            "semicolons or tabs."
        )
    # Below the table, a lone label with its delimiters is a row of missing counts.
    last = max(k for k, line in enumerate(lines) if len(line.fields) > 1)
    first = next((k for k in wide if not lines[k].fields[0].startswith("# ")), wide[0])
    notes = []
    if skipped := lines[:first] + lines[last + 1 :]:
        texts = quoted([max(line.fields, key=len)[:60] for line in skipped])
        notes.append(Note(code="lines_skipped", message=f"Skipped as titles or notes: {texts}."))
    return Grid(_trimmed(lines[first : last + 1]), decoded.encoding, delimiter, notes)


def _reader(text: str, delimiter: str) -> "Reader":
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)


def _regularity(text: str, delimiter: str) -> float:
    """How many lines the delimiter cuts into the same number of fields."""
    try:
        widths = Counter(len(row) for row in islice(_reader(text, delimiter), _SAMPLE_LINES))
    except csv.Error:
        return 0
    regular = max((lines for width, lines in widths.items() if width > 1), default=0)
    # Labels often hold spaces, so spaces win only where nothing else comes close.
    return regular * (0.3 if delimiter == " " else 1)


def _trimmed(lines: list[Line]) -> list[Line]:
    """Drop the columns that are empty from top to bottom."""
    used = {k for line in lines for k, field in enumerate(line.fields) if field}
    if len(used) == max(len(line.fields) for line in lines):
        return lines
    return [
        Line(line.number, [field for k, field in enumerate(line.fields) if k in used])
        for line in lines
    ]
