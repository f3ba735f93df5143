"""The layers one below another, where the stacked table has them along its diagonal.

A folded matrix is (rows, width). Each row has only the columns of its own layer.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, pieces
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs, sum_of_products
from egm_core.model.points import COLUMNS, ROWS, Points

_LEAST_FILLED = 0.25  # The share of observed cells from which a grid is quicker than a list,
_FEWEST_SLOPES = 6_000  # if a layer's cells have so many that they outweigh its calls into NumPy.
_USUAL_SLOTS = 3  # Of a line. With fewer, a cell costs hardly less.


class _Chosen(Pairs):
    """Rows, (n, 1), each with the same columns, (1, m), or with its own, (n, m)."""

    def __init__(self, rows: Indices, columns: Indices) -> None:
        super().__init__()
        self._rows = rows
        self._columns = columns
        self.shape = len(rows), columns.shape[1]

    @property
    def indices(self) -> tuple[Indices, Indices]:
        return self._rows, self._columns

    def spread(self, points: Points) -> Points:
        return Points(points.rows.take(self._rows, -1), points.columns.take(self._columns, -1))

    def dot(self, x: Floats, y: Floats) -> Floats:
        return sum_of_products(x, y)


class LayerGrid(_Chosen):
    """Some rows of a layer, with all its columns."""

    def __init__(self, rows: Indices, columns: Indices) -> None:
        super().__init__(rows[:, None], columns[None])
        self.lines = rows, columns

    def of(self, folded: Floats | Mask) -> np.ndarray:
        """Its part of a folded matrix."""
        return folded[self.lines[ROWS], : self.shape[COLUMNS]]


class Folding:
    def __init__(self, layers: tuple[Indices, Indices]) -> None:
        """`layers` has each row's and each column's."""
        self.layers = layers
        self.parts = list(zip(*map(_by_layer, layers), strict=True))  # Each layer's lines.
        self.width = max(len(columns) for _, columns in self.parts)
        self.shape = len(layers[ROWS]), self.width
        self.places = np.empty(len(layers[COLUMNS]), dtype=np.intp)  # Each column's in its layer.
        for _, columns in self.parts:
            self.places[columns] = np.arange(len(columns))

    def positions(self, i: Indices, j: Indices) -> Indices:
        """Where these cells are in a flattened folded matrix."""
        return self.places.take(j) + i * np.intp(self.width)

    def counts(self, cells: Cells) -> tuple[Floats, Mask]:
        """Folded, and which of them are observed."""
        counts = np.zeros(self.shape)
        counts.put(self.positions(*cells.counted), cells.counts)
        observed = counts > 0
        observed.put(self.positions(*cells.listed), True)
        return counts, observed

    def pairs(self) -> Pairs:
        """The cells of a folded matrix. A narrow layer repeats some, to fill its rows."""
        columns = np.array([np.resize(columns, self.width) for _, columns in self.parts])
        return _Chosen(np.arange(self.shape[ROWS])[:, None], columns[self.layers[ROWS]])

    def column_sums(self, folded: Floats) -> Floats:
        """From (..., rows, width) to (..., columns)."""
        by_layer = self._members.astype(folded.dtype) @ folded
        places = self.layers[COLUMNS] * self.width + self.places
        return by_layer.reshape(*folded.shape[:-2], -1).take(places, axis=-1)

    @cached_property
    def _members(self) -> Mask:
        """(layers, rows)"""
        return np.equal.outer(np.arange(len(self.parts)), self.layers[ROWS])

    def has_large_grids(self, cells: Cells, n_slots: int) -> bool:
        """Whether it is quicker to take the layers in turn, each as a grid, than to list cells."""
        size = self.shape[ROWS] * self.width
        fewest = _FEWEST_SLOPES / max(n_slots, _USUAL_SLOTS) * len(self.parts)
        return cells.n_observed >= max(_LEAST_FILLED * size, fewest)

    def grids(self, most_cells: int) -> Iterator[LayerGrid]:
        """They cover the layers."""
        for rows, columns in self.parts:
            for piece in pieces(0, len(rows), max(most_cells // len(columns), 1)):
                yield LayerGrid(rows[piece], columns)


def _by_layer(layers: Indices) -> list[Indices]:
    return np.split(np.argsort(layers, kind="stable"), np.cumsum(np.bincount(layers))[:-1])
