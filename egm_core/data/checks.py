"""What any table must satisfy, with errors that name the place."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, Place, TableTooLargeError, quoted

Labels = tuple[str, ...]


def check_size(n_rows: int, n_columns: int, stored: int) -> None:
    if max(n_rows, n_columns) > limits.MAX_LABELS or stored > limits.MAX_STORED_CELLS:
        raise TableTooLargeError(
            f"The table has {n_rows:,} rows, {n_columns:,} columns and {stored:,} cells to store. "
            f"The limits are {limits.MAX_LABELS:,} on a side and {limits.MAX_STORED_CELLS:,} "
            "cells. Drop or merge its rarest rows or columns.",
            ("table",),
        )


def check_grid(n_rows: int, n_columns: int) -> None:
    """Every zero has a rate to compute, even though none is stored."""
    if n_rows * n_columns > limits.MAX_SWEPT_CELLS:
        raise TableTooLargeError(
            f"The table has {n_rows:,} rows and {n_columns:,} columns, past the limit of "
            f"{limits.MAX_SWEPT_CELLS:,} cells. Drop or merge its rarest rows or columns.",
            ("table",),
        )


def unique_labels(given: Iterable[object], side: str) -> Labels:
    labels = tuple(map(str, given))
    if len(set(labels)) < len(labels):
        repeated = [label for label, times in Counter(labels).items() if times > 1]
        raise InvalidTableError(
            f"Labels must be unique, but the {side} hold a duplicate: {quoted(repeated)}. "
            "Rename them, or add their counts together.",
            ("table", side, labels.index(repeated[0], labels.index(repeated[0]) + 1)),
        )
    _check_labels(labels, ("table", side))
    return labels


def one_label_each(given: Iterable[object] | None, size: int, side: str) -> Labels:
    """The labels given, or else "1", "2", ..."""
    if given is None:
        return tuple(map(str, range(1, size + 1)))
    labels = unique_labels(given, side)
    if len(labels) != size:
        raise InvalidTableError(
            f"The table has {size} {side}, but {len(labels)} labels were given. Give one each.",
            ("table", side),
        )
    return labels


def numbered(labels: Iterable[object], place: Place, known: Labels = ()) -> tuple[Labels, Indices]:
    """The distinct labels in order of first appearance, and each one's position among them."""
    positions = {label: k for k, label in enumerate(known)}
    index = [positions.setdefault(label, len(positions)) for label in map(str, labels)]
    _check_labels(positions, place)
    return tuple(positions), np.array(index, dtype=np.int32)


def positions(labels: Iterable[str], among: Iterable[str]) -> Indices:
    """Where each label is among others, or -1."""
    position = {label: k for k, label in enumerate(among)}
    return np.array([position.get(label, -1) for label in labels], dtype=int)


def check_unicode(texts: Iterable[str], place: Place = ()) -> None:
    """Python's strings may hold half of a character, which no file and no request can."""
    try:
        "\n".join(texts).encode()
    except UnicodeEncodeError as error:
        shown = error.object[: error.end].rpartition("\n")[2][-40:]
        raise InvalidTableError(
            f"The text {shown!r} is not valid Unicode. Correct it, or decode its source with the "
            "right encoding.",
            place,
        ) from None


def _check_labels(labels: Collection[str], place: Place) -> None:
    check_unicode(labels, place)
    if len(longest := max(labels, key=len, default="")) > limits.MAX_LABEL_LENGTH:
        raise InvalidTableError(
            f"The label that begins {longest[:40]!r} is longer than {limits.MAX_LABEL_LENGTH} "
            "characters. Shorten it.",
            place,
        )


def check_rectangular(lines: object, rows: Labels | None, place: Place) -> None:
    if isinstance(lines, list | tuple) and all(isinstance(line, list | tuple) for line in lines):
        for i, line in enumerate(lines):
            if len(line) != len(lines[0]):
                name = repr(rows[i]) if rows and i < len(rows) else i + 1
                raise InvalidTableError(
                    f"The table is ragged: row {name} has {len(line)} values, but the first row "
                    f"has {len(lines[0])}. Use null for one that is missing.",
                    (*place, i),
                )


def as_floats(values: object, place: Place) -> Floats:
    """None, and what is masked, become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidTableError(f"The values must be numbers: {error}.", place) from None


def as_sparse_floats(matrix: Any) -> sparse.csr_array:
    """A SciPy matrix, with its repeated cells added up as floats. Its own type could overflow."""
    if matrix.format in ("csr", "csc"):  # These may hold float16, which SciPy cannot convert.
        parts = matrix.data.astype(float), matrix.indices, matrix.indptr
        matrix = type(matrix)(parts, shape=matrix.shape)
    entries = matrix.tocoo(copy=False)
    values = entries.data.astype(float, copy=False)
    return sparse.csr_array((values, (entries.row, entries.col)), shape=matrix.shape)


def check_counts(values: Floats, locate: Callable[[int], tuple[str, str, Place]]) -> None:
    """`locate` gives the row, the column and the place of the value at a position."""
    bad = (values != 0) & ((values < limits.MIN_POSITIVE_COUNT) | (values > limits.MAX_COUNT))
    if not bad.any():
        return
    row, column, place = locate(k := int(bad.argmax()))
    found = f"row {row!r}, column {column!r} holds {values[k]:g}"
    if values[k] < 0:
        raise InvalidTableError(
            f"Counts cannot be negative, but {found}. "
            "If that value means 'not observed', mark the cell as missing.",
            place,
        )
    raise InvalidTableError(
        f"A count must be 0 or between {limits.MIN_POSITIVE_COUNT:g} and {limits.MAX_COUNT:g}, "
        f"but {found}. Rescale the table.",
        place,
    )
