"""From delimited text to its fields, with Arrow's CSV reader.

Arrow takes only lines of one length, and titles and footnotes are shorter. So each field is put on
a line of its own, as is a mark for the end of each line of the file, and all are read as one
column. That also gives every column the same dictionary. With | for the mark:

    a;"b;c"        a
    1,5;2     →    "b
                   c"
                   |
                   1?5        A comma is hidden, and `_restored` undoes each change in reverse.
                   2
                   |
"""

import re
from typing import Any

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading.formats.grid import Fields, check_distinct
from egm_core.data.reading.frame import check_fields
from egm_core.schema.errors import UnreadableFileError

# Decoded text has no NUL and no carriage return, and UTF-8 has no byte 0xff.
_LINE_END = b"\0"
_BREAK = b"\n" + _LINE_END + b"\n"
_OPENING = _LINE_END + b'\n""\n'  # It gives the mark and the empty field these two codes.
_MARK, _EMPTY = range(2)
_BETWEEN_FIELDS = b"\r"
_COMMA = b"\xff"  # Arrow would split a field at a real one.
_LONGEST_FIELD = 131_072
_LARGEST_BLOCK = 2**31 - 1


def fields_in(text: str, delimiter: str, n_skipped: int) -> Fields:
    """`n_skipped` lines of the file came before the text."""
    data = _field_by_field(text, delimiter)
    distinct, marked = _encoded(data, skips_empty=delimiter == " ")
    texts = _restored(distinct[_EMPTY:], delimiter)
    is_field = marked != _MARK
    stops = np.flatnonzero(~is_field)
    is_open = is_field[-1]  # A quote has swallowed the last mark.
    if is_open:
        stops = np.append(stops, len(marked))
    widths = np.diff(stops, prepend=-1).astype(np.int32) - 1
    is_blank = (widths == 1) & (marked[stops - 1] == _EMPTY)
    is_field[stops[is_blank] - 1] = False
    codes = marked.compress(is_field) - _EMPTY
    numbers = np.arange(n_skipped + 1, n_skipped + len(stops) + 1, dtype=np.int32)

    if "\n" in "".join(texts):
        breaks = np.array([0, *(own.count("\n") for own in texts)], dtype=np.int32).take(marked)
        breaks = np.add.reduceat(breaks, stops - widths)
        numbers += np.cumsum(breaks) - breaks
        _check_quotes(text, delimiter, numbers, widths, n_skipped)
    if max(map(len, map(str.strip, texts))) > _LONGEST_FIELD:
        is_long = np.array([False, *(len(own.strip()) > _LONGEST_FIELD for own in texts)])
        raise _unended(numbers[stops.searchsorted(is_long[marked].argmax())])
    if is_open:
        raise _unended(numbers[-1])
    is_kept = (widths > 0) & ~is_blank
    return Fields(texts, codes, numbers[is_kept], widths[is_kept])


def _field_by_field(text: str, delimiter: str) -> bytes:
    """It ends in an empty line."""
    if delimiter != " " and " " in text and ' "' in text:  # Arrow would take that quote as text.
        text = re.sub(rf'(?<![^\n{re.escape(delimiter)}]) *("(?:[^"]|"")*+"?)', r"\1", text)
    data = (text + "\n\n").encode(errors="surrogatepass")
    data = data.replace(b"\n", _BREAK)
    data = data.replace(delimiter.encode(), b"\n")
    return _OPENING + data.replace(b",", _COMMA)


def _encoded(data: bytes, *, skips_empty: bool) -> tuple[list[bytes], Indices]:
    """The distinct lines, without their quotes, and where each line past the opening is."""
    import pyarrow as pa  # It is slow to import.
    from pyarrow import csv

    n_ends = int(np.count_nonzero(_ends_field(data, skips_empty=skips_empty)))
    n_marks = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(_LINE_END)))
    # The opening, the file's own last break and the added empty line hold no field.
    check_fields(n_ends - n_marks - 3)
    table = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(
            use_threads=False, block_size=min(len(data), _LARGEST_BLOCK), column_names=["field"]
        ),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=skips_empty),
        csv.ConvertOptions(column_types={"field": pa.dictionary(pa.int32(), pa.binary())}),
        memory_pool=pa.system_memory_pool(),  # Arrow's own keeps what is freed from NumPy.
    )
    chunks = table["field"]
    column: Any = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    check_distinct(len(column.dictionary))
    codes: Any = np.from_dlpack(column.indices)  # `to_numpy` would import pandas.
    return column.dictionary.to_pylist(), codes[2:]


def _ends_field(data: bytes, *, skips_empty: bool) -> np.ndarray:
    is_break: np.ndarray = np.frombuffer(data, np.uint8) == ord("\n")
    return is_break[1:] > is_break[:-1] if skips_empty else is_break


def _restored(fields: list[bytes], delimiter: str) -> list[str]:
    """As the file has them. Only within quotes can there be delimiters and line breaks."""
    data = _BETWEEN_FIELDS.join(fields)
    data = data.replace(_COMMA, b",")
    data = data.replace(_BREAK, _LINE_END)
    data = data.replace(b"\n", delimiter.encode())
    data = data.replace(_LINE_END, b"\n")
    return data.decode(errors="surrogatepass").split(_BETWEEN_FIELDS.decode())


def _check_quotes(
    text: str, delimiter: str, numbers: Indices, widths: Indices, n_skipped: int
) -> None:
    """A line break inside quotes is allowed, but not one that has joined two lines of the table."""
    lines = text.split("\n")
    latest_full = np.maximum.accumulate(np.where(widths > 1, np.arange(len(widths)), 0))
    for k in np.flatnonzero(np.diff(numbers) > 1).tolist():
        first = numbers[k] - n_skipped - 1
        n_delimiters = widths[latest_full[k - 1]] - 1 if k else 0
        if all(line.count(delimiter) == n_delimiters > 0 for line in lines[first : first + 2]):
            raise _unended(numbers[k])


def _unended(line: int) -> UnreadableFileError:
    return UnreadableFileError(
        f"A field on line {line} does not end there. If it opens with a quote, close the quote or "
        'remove it. Inside quotes, a quote is written "".'
    )
