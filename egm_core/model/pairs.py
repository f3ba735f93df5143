"""Some cells, as the pairs of a row and a column at which a term is evaluated.

`spread` gives both sides the shape (..., slots, a, b), where (a, b) broadcasts to the shape of
the cells. A term's formula is then the same for a whole table, a tile or a list.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.model.points import Points


class Pairs(ABC):
    """Some of a table's cells, laid out in `shape`."""

    shape: tuple[int, int]

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    @property
    @abstractmethod
    def indices(self) -> tuple[Indices, Indices]:
        """Each cell's row and column, as arrays that broadcast to `shape`."""

    @abstractmethod
    def spread(self, points: Points) -> Points:
        """From (..., slots, lines) to these cells' (..., slots, a, b)."""

    @abstractmethod
    def dot(self, x: Floats, y: Floats) -> Floats:
        """The inner product over the slots, for each cell."""

    def pick(self, matrices: Any) -> Any:
        """These cells' entries of (..., rows, columns)."""
        return matrices[(..., *self.indices)]

    def constant(self, owner: object, compute: Callable[["Pairs"], Any]) -> Any:
        """What its owner knows of these cells whatever the parameters, worked out once."""
        if owner not in self._kept:
            self._kept[owner] = compute(self)
        return self._kept[owner]


class Grid(Pairs):
    """Each of some rows with each of some columns.

    `points` is where those columns are in `Points`. It may span several copies of them.
    """

    def __init__(self, rows: slice, columns: slice, points: slice | None = None) -> None:
        super().__init__()
        self.rows = rows
        self.columns = columns
        self._points = points or columns
        self.shape = rows.stop - rows.start, self._points.stop - self._points.start

    @property
    def indices(self) -> tuple[Indices, Indices]:
        i, j = (np.arange(lines.start, lines.stop) for lines in (self.rows, self.columns))
        return i[:, None], np.resize(j, (1, self.shape[1]))

    def spread(self, points: Points) -> Points:
        return Points(points.rows[..., self.rows, None], points.columns[..., None, self._points])

    def dot(self, x: Floats, y: Floats) -> Floats:
        if x.shape[-3] == 1:  # NumPy leaves a product over one slot to a slow loop of its own.
            return x[..., 0, :, :] * y[..., 0, :, :]
        return x[..., 0].mT @ y[..., 0, :]

    def pick(self, matrices: Any) -> Any:
        if self.shape[1] == self.columns.stop - self.columns.start:
            return matrices[..., self.rows, self.columns]
        return super().pick(matrices)

    def fill_diagonal(self, cells: Floats, value: float) -> None:
        """The table's own diagonal, where it crosses these cells."""
        first = max(self.rows.start, self.columns.start)
        np.fill_diagonal(cells[first - self.rows.start :, first - self.columns.start :], value)


class Listed(Pairs):
    """The cells (i[k], j[k]), in the shape (1, cells). `points` is as for a grid."""

    def __init__(self, i: Indices, j: Indices, points: Indices | None = None) -> None:
        super().__init__()
        self._i = i[None]
        self._j = j[None]
        self._points = self._j if points is None else points[None]
        self.shape = 1, len(i)

    @property
    def indices(self) -> tuple[Indices, Indices]:
        return self._i, self._j

    def spread(self, points: Points) -> Points:
        return Points(points.rows.take(self._i, -1), points.columns.take(self._points, -1))

    def dot(self, x: Floats, y: Floats) -> Floats:
        return sum_of_products(x, y)


def sum_of_products(first: Floats, second: Floats) -> Floats:
    """Over the slots, for each cell."""
    products: Floats = np.einsum("...kij,...kij->...ij", first, second)
    return products
