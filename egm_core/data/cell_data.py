"""Numbers that belong to cells, kept by label so that they outlast any rearranging of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data.checks import Labels, positions


@dataclass(frozen=True, eq=False)
class CellData:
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

    def transposed(self) -> Self:
        places = self.column_index, self.row_index
        return type(self)(self.names, self.columns, self.rows, *places, self.values)

    def among(self, rows: Sequence[str], columns: Sequence[str]) -> tuple[Indices, Indices]:
        """Each cell's position among other labels, or -1."""
        return (
            positions(self.rows, rows)[self.row_index],
            positions(self.columns, columns)[self.column_index],
        )
