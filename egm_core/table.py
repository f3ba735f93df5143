"""A labelled table of counts, held as the cells that differ from its background."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from egm_core import limits
from egm_core.arrays import Floats, Indices
from egm_core.errors import InvalidTableError, Place, TableTooLargeError, quoted

Absent = Literal["zero", "missing"]
Cell = tuple[str, str, float | None]


@dataclass(frozen=True, eq=False)
class Table:
    """Build one with `from_counts` or `from_cells`, which check their input."""

    rows: tuple[str, ...]
    columns: tuple[str, ...]
    row_index: Indices
    column_index: Indices
    values: Floats  # NaN is a missing cell.
    absent: Absent = "zero"
    # A list of cells may leave out a whole row or column; a matrix cannot.
    labels_inferred: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    def dense(self) -> Floats:
        """The counts as a matrix, NaN where a cell is missing."""
        counts = np.full(self.shape, 0.0 if self.absent == "zero" else np.nan)
        counts[self.row_index, self.column_index] = self.values
        return counts

    @classmethod
    def from_counts(
        cls,
        counts: ArrayLike | Sequence[Sequence[float | None]],
        rows: Iterable[object] | None = None,
        columns: Iterable[object] | None = None,
    ) -> Self:
        """From a matrix in which None or NaN is missing.

        Labels default to "1", "2", ...; a square table labelled on one side uses them for both.
        """
        row_labels, column_labels = _labels(rows, "rows"), _labels(columns, "columns")
        matrix = _as_matrix(counts, row_labels)
        if matrix.shape[0] == matrix.shape[1]:
            given = row_labels if column_labels is None else column_labels
            if given is not None and len(given) == len(matrix):
                row_labels = given if row_labels is None else row_labels
                column_labels = given
        row_labels = _one_label_each(row_labels, matrix.shape[0], "rows")
        column_labels = _one_label_each(column_labels, matrix.shape[1], "columns")
        check_size(*matrix.shape)
        i, j = np.nonzero(matrix)
        values = matrix[i, j]
        if (k := _first_bad(values)) is not None:
            place = ("table", "counts", int(i[k]), int(j[k]))
            raise _bad_count(values[k], row_labels[i[k]], column_labels[j[k]], place)
        return cls(row_labels, column_labels, i, j, values)

    @classmethod
    def from_cells(cls, cells: Iterable[Cell], absent: Absent = "zero") -> Self:
        """From (row, column, count) triples. Repeats add up, and a count of None is missing."""
        listed = list(cells)
        if not listed:
            raise InvalidTableError("The table has no cells.", ("table", "cells"))
        rows, i = _number([str(cell[0]) for cell in listed], "rows")
        columns, j = _number([str(cell[1]) for cell in listed], "columns")
        check_size(len(rows), len(columns))
        try:
            values = np.array([cell[2] for cell in listed], dtype=float)
        except (TypeError, ValueError) as error:
            message = f"Counts must be numbers: {error}."
            raise InvalidTableError(message, ("table", "cells")) from None
        if (k := _first_bad(values)) is not None:
            raise _bad_count(values[k], rows[i[k]], columns[j[k]], ("table", "cells", k, 2))
        places, which = np.unique(i * len(columns) + j, return_inverse=True)
        totals = np.bincount(which, weights=values).astype(float)
        if (clash := np.isnan(totals[which]) & ~np.isnan(values)).any():
            k = int(clash.argmax())
            raise InvalidTableError(
                f"Row {rows[i[k]]!r}, column {columns[j[k]]!r} is listed both as missing and "
                "with a count. Remove one of the two.",
                ("table", "cells", k),
            )
        i, j = np.divmod(places, len(columns))
        return cls(rows, columns, i, j, totals, absent, labels_inferred=True)


def check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > limits.MAX_CELLS:
        raise TableTooLargeError(
            f"The table has {n_rows:,} rows and {n_columns:,} columns, past the limit of "
            f"{limits.MAX_CELLS:,} cells. Drop or merge its rarest rows or columns.",
            ("table",),
        )


def _labels(given: Iterable[object] | None, side: str) -> tuple[str, ...] | None:
    if given is None:
        return None
    labels = tuple(map(str, given))
    if len(set(labels)) < len(labels):
        repeated = [label for label, times in Counter(labels).items() if times > 1]
        raise InvalidTableError(
            f"Labels must be unique, but the {side} hold a duplicate: {quoted(repeated)}. "
            "Rename them, or add their counts together.",
            ("table", side, labels.index(repeated[0], labels.index(repeated[0]) + 1)),
        )
    _check_lengths(labels, side, ("table", side))
    return labels


def _check_lengths(labels: Iterable[str], side: str, place: Place) -> None:
    if len(longest := max(labels, key=len, default="")) > limits.MAX_LABEL_LENGTH:
        raise InvalidTableError(
            f"Among the {side}, the label that begins {longest[:40]!r} is longer than "
            f"{limits.MAX_LABEL_LENGTH} characters. Shorten it.",
            place,
        )


def _one_label_each(labels: tuple[str, ...] | None, size: int, side: str) -> tuple[str, ...]:
    if labels is None:
        return tuple(str(k + 1) for k in range(size))
    if len(labels) != size:
        raise InvalidTableError(
            f"The counts have {size} {side}, but {len(labels)} labels were given. Give one each.",
            ("table", side),
        )
    return labels


def _number(labels: list[str], side: str) -> tuple[tuple[str, ...], Indices]:
    """The distinct labels in order of first appearance, and each one's position among them."""
    positions: dict[str, int] = {}
    index = [positions.setdefault(label, len(positions)) for label in labels]
    _check_lengths(positions, side, ("table", "cells"))
    return tuple(positions), np.array(index, dtype=np.intp)


def _as_matrix(counts: object, rows: tuple[str, ...] | None) -> Floats:
    place = ("table", "counts")
    if isinstance(counts, np.ma.MaskedArray):
        counts = np.ma.filled(counts.astype(float), np.nan)
    if isinstance(counts, list | tuple) and all(isinstance(row, list | tuple) for row in counts):
        for i, row in enumerate(counts):
            if len(row) != len(counts[0]):
                name = repr(rows[i]) if rows and i < len(rows) else i + 1
                raise InvalidTableError(
                    f"The table is ragged: row {name} has {len(row)} counts, but the first row "
                    f"has {len(counts[0])}. Use null for a missing cell.",
                    (*place, i),
                )
    try:
        matrix = np.asarray(counts, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidTableError(f"Counts must be numbers: {error}.", place) from None
    if matrix.ndim != 2 or matrix.size == 0:
        raise InvalidTableError("Counts must be a matrix with at least one cell.", place)
    return matrix


def _first_bad(values: Floats) -> int | None:
    bad = (values != 0) & ((values < limits.MIN_POSITIVE_COUNT) | (values > limits.MAX_COUNT))
    return int(bad.argmax()) if bad.any() else None


def _bad_count(value: float, row: str, column: str, place: Place) -> InvalidTableError:
    found = f"row {row!r}, column {column!r} holds {value:g}"
    if value < 0:
        return InvalidTableError(
            f"Counts cannot be negative, but {found}. "
            "If that value means 'not observed', mark the cell as missing.",
            place,
        )
    return InvalidTableError(
        f"A count must be 0 or between {limits.MIN_POSITIVE_COUNT:g} and {limits.MAX_COUNT:g}, "
        f"but {found}. Rescale the table.",
        place,
    )
