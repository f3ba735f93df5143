"""The lines that open a Matrix Market file: its banner and its size."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from egm_core.data import checks
from egm_core.schema.errors import UnreadableFileError

_BANNER = re.compile(r"\s*%%?\s*matrixmarket\b", re.IGNORECASE)
_BANNER_CHARACTERS = 200
_WORDS = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": ("integer", "unsigned-integer", "real", "double", "pattern"),
    "symmetry": ("general", "symmetric", "hermitian"),
}


class Header(NamedTuple):
    shape: tuple[int, int]
    entries: int
    fields: tuple[str, ...]  # What each entry's line holds.
    symmetric: bool
    size_line: int


def text_of(data: bytes) -> io.TextIOWrapper:
    """Only comments can hold more than ASCII, so their encoding does not matter."""
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace")


def is_matrix_market(data: bytes) -> bool:
    return bool(_BANNER.match(text_of(data).read(_BANNER_CHARACTERS)))


def words_in(line: str) -> list[str]:
    """Without a comment, or a DOS end-of-file mark. It splits no further than a message needs."""
    return line.partition("%")[0].replace("\x1a", "").split(maxsplit=5)


def invalid(number: int, line: str, cause: str) -> UnreadableFileError:
    return UnreadableFileError(
        f"Line {number} of the Matrix Market file, {line.strip()[:80]!r}, is not valid: {cause}."
    )


def read_header(text: Iterator[str]) -> Header:
    """It leaves the text at the first entry."""
    lines = enumerate(text, 1)
    number, line = next((number, line) for number, line in lines if line.strip())
    listed, valued, symmetric = _banner(number, line)
    number, line = next(((number, line) for number, line in lines if words_in(line)), (0, ""))
    if not line:
        raise UnreadableFileError("The Matrix Market file ends before the line with its size.")
    names = ("rows", "columns", "entries")[: 2 + listed]
    sizes = [size for word in words_in(line) if (size := _whole(word)) is not None]
    if not len(sizes) == len(words_in(line)) == len(names):
        raise invalid(number, line, f"it must give the size in whole numbers: {', '.join(names)}")
    n_rows, n_columns = sizes[:2]
    if not (n_rows and n_columns):
        raise invalid(number, line, "a table needs at least one row and one column")
    if symmetric and n_rows != n_columns:
        raise invalid(number, line, "a symmetric matrix must be square")
    cells = n_rows * (n_rows + 1) // 2 if symmetric else n_rows * n_columns
    entries = sizes[2] if listed else cells
    checks.check_size(n_rows, n_columns, entries)
    checks.check_grid(n_rows, n_columns)
    fields = ("row", "column") * listed + ("count",) * valued
    return Header((n_rows, n_columns), entries, fields, symmetric, number)


def _banner(number: int, line: str) -> tuple[bool, bool, bool]:
    """Whether entries name their cells, whether they have values, and whether they are mirrored."""
    words = words_in(_BANNER.sub("", line, count=1).lower())
    if len(words) != len(_WORDS):
        example = "%%MatrixMarket matrix coordinate integer general"
        raise invalid(number, line, f"it must have five words, as in {example!r}")
    for word, (name, allowed) in zip(words, _WORDS.items(), strict=True):
        if word not in allowed:
            raise invalid(number, line, f"the {name} of counts must be {' or '.join(allowed)}")
    if words[1:3] == ["array", "pattern"]:
        raise invalid(number, line, "a pattern must be in the coordinate format")
    return words[1] == "coordinate", words[2] != "pattern", words[3] != "general"


def _whole(word: str) -> int | None:
    """R writes 100000 as 1e+05."""
    try:
        value = float(word)
    except ValueError:
        return None
    return int(value) if value.is_integer() and 0 <= value < 1e18 else None
