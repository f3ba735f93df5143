"""Known log exposures. They have no parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import CellData
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan
from egm_core.model.points import Points
from egm_core.model.task import Task
from egm_core.model.terms.base import Product, Term
from egm_core.model.terms.by_cell import CellTerm
from egm_core.schema.errors import InvalidModelError


@dataclass(frozen=True, eq=False)
class LineOffsets(Term):
    """One for each row, and one for each column."""

    known: Points

    separable = True
    is_product = True

    @classmethod
    def build(cls, plan: Plan) -> Self:
        return cls(Points(*(side.offsets for side in plan.sides)))

    @cached_property
    def present(self) -> bool:
        return bool(self.known.rows.any() or self.known.columns.any())

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        values: Floats = pairs.constant(self, self._at)
        return values

    def _at(self, pairs: Pairs) -> Floats:
        i, j = pairs.indices
        return self.known.rows[i] + self.known.columns[j]

    def product(self, x: Floats, y: Floats, smoothing: float, rounding: float) -> Product:
        copies = y.shape[-1] // len(self.known.columns)
        return Product(Points(x, y), Points(self.known.rows, np.tile(self.known.columns, copies)))

    def scaled(self, share: float) -> Self:
        """With every rate multiplied by this."""
        return replace(self, known=self.known._replace(rows=self.known.rows + np.log(share)))

    def of_rows(self, rows: Indices) -> Self:
        return replace(self, known=self.known._replace(rows=self.known.rows[rows]))


@dataclass(frozen=True, eq=False)
class CellOffsets(CellTerm):
    """One for each cell."""

    separable = True
    noun = "offsets"
    place = ("model", "offsets", "cells")

    @staticmethod
    def source(task: Task) -> CellData | None:
        if task.model.offsets is None or (given := task.model.offsets.cells) is None:
            return None
        n_rows, n_columns = task.table.shape
        if len(given) != n_rows or any(len(row) != n_columns for row in given):
            raise InvalidModelError(
                f"Cell offsets must have the table's shape, {n_rows} by {n_columns}.",
                CellOffsets.place,
            )
        values = np.array(given, dtype=float).reshape(-1, 1)
        return CellData.row_by_row(("offset",), task.table.rows, task.table.columns, values)

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return self.data.at(pairs)[0, :, :]
