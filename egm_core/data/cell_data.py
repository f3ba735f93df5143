"""Numbers that belong to cells, kept by label so that they outlast any rearranging of a table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, any_in_row, grouped
from egm_core.data import checks
from egm_core.data.checks import Labels, positions
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, Place, TableTooLargeError


class ListedCells(NamedTuple):
    """Cell k is in rows[row_index[k]] and columns[column_index[k]]. A cell may repeat."""

    rows: Labels
    columns: Labels
    row_index: Indices
    column_index: Indices

    @classmethod
    def of(cls, cells: Iterable[Sequence[Any]], place: Place) -> "ListedCells":
        pairs = [cell[:2] for cell in cells]
        if pairs and min(map(len, pairs)) < 2:
            raise InvalidTableError("Each cell needs a row's label and a column's.", place)
        (rows, i), (columns, j) = (
            checks.numbered((pair[k] for pair in pairs), place) for k in (0, 1)
        )
        return cls(rows, columns, i, j)


@dataclass(frozen=True, eq=False)
class CellData:
    """Covariates of some cells, which are listed as in `ListedCells`, but each only once."""

    names: Labels
    rows: Labels
    columns: Labels
    row_index: Indices
    column_index: Indices
    values: Floats  # (cells, names), all finite.

    @classmethod
    def row_by_row(cls, names: Labels, rows: Labels, columns: Labels, values: Floats) -> Self:
        """From a line for every cell. One that holds a NaN is left out."""
        given = np.flatnonzero(~np.isnan(values).any(axis=1))
        i, j = (index.astype(np.int32) for index in np.divmod(given, len(columns)))
        return cls(names, rows, columns, i, j, values[given])

    @classmethod
    def checked(
        cls,
        names: Iterable[object],
        values: Any,
        rows: Labels,
        columns: Labels,
        cells: Iterable[Sequence[Any]] | ListedCells | None,
    ) -> Self:
        """From a user's cell covariates. A cell that is listed twice must have the same ones."""
        place = ("table", "cell_covariates", "values")
        labels = checks.unique_labels(names, "cell_covariates")
        pairs = (
            cells
            if cells is None or isinstance(cells, ListedCells)
            else ListedCells.of(cells, place)
        )
        size = len(rows) * len(columns) if pairs is None else len(pairs.row_index)
        if not 1 <= len(labels) <= limits.MAX_CELL_COVARIATES:
            raise InvalidTableError(
                f"Give from 1 to {limits.MAX_CELL_COVARIATES} cell covariates.", place
            )
        checks.check_rectangular(values, None, place)
        if (matrix := checks.as_floats(values, place)).shape != (size, len(labels)):
            which = "cell of the table, row by row" if pairs is None else "cell that is listed"
            raise InvalidTableError(
                f"The cell covariates need {size:,} lines of {len(labels)} values: one line for "
                f"each {which}, and one value for each name.",
                place,
            )
        if matrix.size > limits.MAX_STORED_CELLS:
            raise TableTooLargeError(
                f"The cell covariates have {matrix.size:,} values, past the limit of "
                f"{limits.MAX_STORED_CELLS:,}. Use fewer of them.",
                place,
            )
        if (bad := np.abs(matrix) >= limits.MAX_COVARIATE).any():
            line, k = map(int, np.argwhere(bad)[0])
            message = f"Covariate {labels[k]!r} holds {matrix[line, k]:g}. Correct or rescale it."
            raise InvalidTableError(message, (*place, line, k))
        if pairs is None:
            return cls.row_by_row(labels, rows, columns, matrix)
        rows, columns, i, j = pairs
        first, same_cell = grouped(i * np.int64(len(columns)) + j)
        same: Any = np.ones(1, dtype=bool)
        if len(first) < size:
            same = np.isclose(matrix, matrix[first[same_cell]], 0, 0, True).all(axis=1)
        if not same.all():
            line = int(same.argmin())
            raise InvalidTableError(
                f"The cell in row {rows[i[line]]!r}, column {columns[j[line]]!r} is listed with "
                "two different lines of covariates. List it once.",
                (*place, line),
            )
        if (gaps := np.isnan(matrix)).any():
            first = first[~any_in_row(gaps)[first]]
        return cls(labels, rows, columns, i[first], j[first], matrix.take(first, axis=0))

    def by_variable(self) -> dict[str, list[int]]:
        """The positions of each variable's names. It is tested as one term.

        Those called `variable:level` are one variable's, if they are indicators that never overlap.
        """
        by_prefix: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            by_prefix.setdefault(name.partition(":")[0], []).append(position)
        found = {}
        for prefix, members in by_prefix.items():
            if prefix and prefix not in self.names and _are_levels(self.values[:, members]):
                found[prefix] = members
            else:
                found |= {self.names[position]: [position] for position in members}
        return found

    def transposed(self) -> Self:
        places = self.column_index, self.row_index
        return type(self)(self.names, self.columns, self.rows, *places, self.values)

    def among(self, rows: Sequence[str], columns: Sequence[str]) -> tuple[Indices, Indices]:
        """Each cell's position among other labels, or -1."""
        return (
            positions(self.rows, rows)[self.row_index],
            positions(self.columns, columns)[self.column_index],
        )


def _are_levels(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all() and (values.sum(axis=1) <= 1).all())
