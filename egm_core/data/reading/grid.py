"""From bytes to lines of text fields."""

import csv
import io
import re
import sys
from typing import Any, NamedTuple

import charset_normalizer
import clevercsv

from egm_core.data.reading.spellings import composed
from egm_core.schema.base import Note
from egm_core.schema.errors import TableTooLargeError, UnreadableFileError, quoted

SAMPLE_LINES = 5_000  # Enough to tell what a column holds.
_MOST_FIELDS = 20_000_000
_DIALECT_LINES = 60
_DIALECT_CHARACTERS = 100_000


class Line(NamedTuple):
    number: int
    fields: list[str]


class Grid(NamedTuple):
    lines: list[Line]
    source: dict[str, Any]  # Fields of the Reading.
    notes: list[Note]


def decode(data: bytes) -> tuple[str, str]:
    decoded = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    ).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise UnreadableFileError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor an xlsx workbook. "
            "Save the table as CSV or xlsx."
        )
    return text, decoded.encoding


def read_text(data: bytes) -> Grid:
    text, encoding = decode(data)
    # Excel's hint line and a DOS end-of-file mark are not part of the table.
    text = re.sub(r"\Asep=.(?=[\r\n])", "", composed(text)).rstrip("\x1a")
    delimiter = _delimiter(text)
    check_fields(text.count(delimiter) + max(text.count("\n"), text.count("\r")))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        # A long table repeats its labels, and interning stores each once.
        lines = [
            Line(reader.line_num, [sys.intern(field.strip()) for field in row]) for row in reader
        ]
    except csv.Error as error:
        raise UnreadableFileError(f"Line {reader.line_num} is not valid CSV: {error}.") from None
    lines, notes = table_among([line for line in lines if any(line.fields)])
    return Grid(lines, {"format": "text", "encoding": encoding, "delimiter": delimiter}, notes)


def _delimiter(text: str) -> str:
    """Commas and spaces also occur inside numbers and labels, so they are tried last."""
    lines = [
        line for line in text[:_DIALECT_CHARACTERS].splitlines()[:_DIALECT_LINES] if line.strip()
    ]
    for candidates in ("\t;|", ",", " "):
        present = [
            mark for mark in candidates if 2 * sum(mark in line for line in lines) > len(lines)
        ]
        if (
            present
            and (dialect := clevercsv.Detector().detect("\n".join(lines), delimiters=present))
            and dialect.delimiter in present
        ):
            return str(dialect.delimiter)
    return max(",;\t|", key=text.count)


def check_fields(count: int) -> None:
    if count > _MOST_FIELDS:
        raise TableTooLargeError(
            f"The file has more than {_MOST_FIELDS:,} fields. Save it as Matrix Market, which "
            "leaves out the zeros."
        )


def table_among(lines: list[Line]) -> tuple[list[Line], list[Note]]:
    """Without a title above the table, a footnote below it, or columns that are wholly empty."""
    wide = (k for k, line in enumerate(lines) if sum(map(bool, line.fields)) > 1)
    if (first := next((k for k in wide if not lines[k].fields[0].startswith("# ")), None)) is None:
        raise UnreadableFileError(
            "The file holds no table: no line has two fields. Separate them with commas, "
            "semicolons or tabs."
        )
    # Below the table, a lone label with its delimiters is a row of missing counts.
    last = next(k for k in reversed(range(len(lines))) if len(lines[k].fields) > 1)
    notes = []
    if skipped := lines[:first] + lines[last + 1 :]:
        texts = quoted([max(line.fields, key=len)[:60] for line in skipped])
        notes.append(Note(code="lines_skipped", message=f"Skipped as titles or notes: {texts}."))
    lines = lines[first : last + 1]
    width = max(len(line.fields) for line in lines)
    used = [any(k < len(line.fields) and line.fields[k] for line in lines) for k in range(width)]
    if not all(used):
        lines = [
            Line(number, [field for field, keep in zip(fields, used, strict=False) if keep])
            for number, fields in lines
        ]
    return lines, notes
