"""Known log exposures. They have no parameters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.data import CellData
from egm_core.model.gathering import offsets_by_layer
from egm_core.model.line_fields import LineFields
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan
from egm_core.model.points import Points
from egm_core.model.task import Task
from egm_core.model.terms.base import Product, Term
from egm_core.model.terms.by_cell import CellTerm
from egm_core.schema.errors import InvalidModelError, Place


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
        offsets = task.model.offsets
        if offsets is None:
            return None
        table = task.table
        rows, columns = task.line_fields or map(LineFields.plain, (table.rows, table.columns))
        stated = [
            (layers, given.cells, (*place, "cells"))
            for layers, given, place in offsets_by_layer(offsets, rows.layers)
            if given.cells is not None
        ]
        if not stated:
            return None
        shape = len(rows.categories), len(columns.categories)
        totals = np.zeros((rows.n_layers, *shape))
        for layers, matrix, place in stated:
            totals[layers] += as_matrix(matrix, shape, place)
        layer, i, j = np.nonzero(~np.isnan(totals))
        return CellData(
            names=("offset",),
            rows=table.rows,
            columns=table.columns,
            row_index=rows.lines_at(i, layer),
            column_index=columns.lines_at(j, layer),
            values=totals[layer, i, j, None],
        )

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return self.data.at(pairs)[0, :, :]


def as_matrix(cells: list[list[float | None]], shape: tuple[int, int], place: Place) -> Floats:
    """A request's cell offsets, with NaN for null."""
    n_rows, n_columns = shape
    if len(cells) != n_rows or any(len(row) != n_columns for row in cells):
        message = f"Cell offsets must have the table's shape, {n_rows} by {n_columns}."
        raise InvalidModelError(message, place)
    return np.array(cells, dtype=float)
