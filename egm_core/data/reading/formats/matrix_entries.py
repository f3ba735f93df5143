"""The entries of a Matrix Market file.

scipy.io.mmread (1.17) is not used: it crashes the process on some files, and reads '2,5' as 2.
"""

import contextlib
from typing import Any, TextIO

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices
from egm_core.data.reading.formats.matrix_header import Header, invalid, words_in
from egm_core.data.reading.words import is_missing
from egm_core.schema.errors import UnreadableFileError

_CHARACTERS_AT_ONCE = 250_000


def read_entries(text: TextIO, header: Header) -> Any:
    """A sparse matrix from the coordinate format, and a dense one from the array format."""
    listed = "row" in header.fields
    places = np.empty((2, header.entries * listed), dtype=np.int32)
    counts = np.empty(header.entries)
    found = 0
    number = header.size_line + 1
    while block := text.read(_CHARACTERS_AT_ONCE) + text.readline():
        entries = _parsed(block, number, header)
        span = slice(found, found + len(entries))
        found = span.stop
        number = number + block.count("\n")
        if found <= header.entries:
            counts[span] = entries[:, -1] if "count" in header.fields else 1
            if listed:
                places[:, span] = entries[:, :2].T - 1
    if found != header.entries:
        cause = "does not hold that many" if found < header.entries else "holds more"
        raise UnreadableFileError(
            f"Line {header.size_line} of the Matrix Market file declares {header.entries:,} "
            f"entries, and the file {cause}: it has {found:,}. Correct the size, or copy the file "
            "again."
        )
    return _sparse(places[0], places[1], counts, header) if listed else _dense(counts, header)


def _parsed(block: str, first: int, header: Header) -> Floats:
    """NumPy is quick. Whatever it does not take is read line by line, to name the place."""
    lines = block.split("\n")
    if any(map(words_in, lines)):
        whole = not block.encode().translate(None, b"0123456789 \t\n")  # Three times as quick.
        with contextlib.suppress(ValueError):
            entries = np.loadtxt(lines, np.int64 if whole else float, "%", ndmin=2).astype(float)
            if entries.shape[1] == len(header.fields) and _are_sound(entries, header):
                return entries
    read = [_entry(line, k, header) for k, line in enumerate(lines, first) if words_in(line)]
    return np.array(read).reshape(-1, len(header.fields))


def _are_sound(entries: Floats, header: Header) -> bool:
    if (entries < 0).any():
        return False
    return "row" not in header.fields or all(
        ((index >= 1) & (index <= size) & (index == np.floor(index))).all()
        for index, size in zip(entries.T, header.shape, strict=False)
    )


def _entry(line: str, number: int, header: Header) -> list[float]:
    if len(words := words_in(line)) != len(header.fields):
        cause = f"each line must hold one entry, written as: {' '.join(header.fields)}"
        raise invalid(number, line, cause)
    entry = []
    for word, field in zip(words, header.fields, strict=True):
        try:
            entry.append(value := np.nan if is_missing(word) else float(word))
        except ValueError:
            cause = f"the {field} must be a number, with a decimal point and no separators"
            raise invalid(number, line, cause) from None
        size = header.shape[field == "column"]
        if field == "count" and value < 0:
            raise invalid(number, line, "a count cannot be negative. Write NaN if it is missing")
        if field != "count" and not (value.is_integer() and 1 <= value <= size):
            raise invalid(number, line, f"the {field} must be a whole number from 1 to {size:,}")
    return entry


def _dense(counts: Floats, header: Header) -> Floats:
    """They go down each column; in a symmetric matrix, from the diagonal."""
    if not header.symmetric:
        return counts.reshape(header.shape, order="F")
    matrix = np.empty(header.shape)
    upper = np.triu_indices(header.shape[0])
    matrix[upper] = matrix.T[upper] = counts
    return matrix


def _sparse(i: Indices, j: Indices, counts: Floats, header: Header) -> Any:
    if header.symmetric:
        below = i > j
        above = i < j
        if cell := _in_both((i[below], j[below]), (j[above], i[above]), header):
            raise UnreadableFileError(
                f"The Matrix Market file is symmetric, but lists both {cell} and its mirror "
                "image. List one triangle, or change 'symmetric' to 'general'."
            )
        off = below | above
        i, j = np.r_[i, j[off]], np.r_[j, i[off]]  # At once, since each needs the other.
        counts = np.r_[counts, counts[off]]
    if (missing := np.isnan(counts)).any() and (
        cell := _in_both((i[missing], j[missing]), (i[~missing], j[~missing]), header)
    ):
        raise UnreadableFileError(
            f"The Matrix Market file lists {cell} both as missing and with a count. Remove one "
            "of the two."
        )
    return sparse.coo_array((counts, (i, j)), shape=header.shape)


def _in_both(
    some: tuple[Indices, Indices], others: tuple[Indices, Indices], header: Header
) -> str | None:
    """The name of a cell that is in both lists."""
    if not (len(some[0]) and len(others[0])):
        return None
    first, second = (np.ravel_multi_index(cells, header.shape) for cells in (some, others))
    if not len(shared := np.intersect1d(first, second)):
        return None
    row, column = divmod(int(shared[0]), header.shape[1])
    return f"row {row + 1}, column {column + 1}"
