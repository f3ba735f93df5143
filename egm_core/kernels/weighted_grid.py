"""A weight for each cell, kept in bands of rows, and the sums of slopes under those weights."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.jacobian import Band, Jacobian
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS, Points

_MOST_KEPT = 70_000_000  # Cells. The weights of more are made again for each product.


class _Weights(NamedTuple):
    """Of a band of rows. Single precision halves their room, and leaves what is flat flat."""

    grid: Grid
    largest: float
    roots: Floats  # Of their shares of the largest, which may span 70 orders. 0 if not observed.


class WeightedGrid:
    """No effects may be minimised out. Moves and products are (lines, slots, any)."""

    def __init__(
        self, jacobian: Jacobian, weigh: Callable[[Band], Floats], check_in: Callable[[], object]
    ) -> None:
        self._jacobian = jacobian
        self._weigh = weigh
        self._check_in = check_in
        self._layout = jacobian.kernel.layout
        n_rows, n_columns = jacobian.kernel.cells.shape
        self._kept = list(self._weights()) if n_rows * n_columns <= _MOST_KEPT else None

        row_width, column_width = self._layout.predictor.widths
        # For each side, (lines, slots, slots).
        self.own_blocks = Points(
            np.zeros((n_rows, row_width, row_width)),
            np.zeros((n_columns, column_width, column_width)),
        )
        for rows, chain, weights in self.bands():
            self.own_blocks.rows[rows] = chain.own_blocks(ROWS, weights[None], None)[0].T
            self.own_blocks.columns[...] += chain.own_blocks(COLUMNS, weights[None], None)[0].T

    def _weights(self) -> Iterator[_Weights]:
        cells = self._jacobian.kernel.cells
        n_rows, n_columns = cells.shape
        spread = 1 if cells.full else n_rows * n_columns / cells.n_observed  # From list to grid.
        for band in self._jacobian.bands(int(spread * sum(self._layout.predictor.widths))):
            if not len(band.weights):
                continue
            i, j, _, _ = band.cells
            grid = Grid(slice(i.min(), i.max() + 1), slice(0, n_columns))
            weights = self._weigh(band)
            largest = float(weights.max()) or 1.0
            roots = np.zeros(grid.shape, np.float32)
            places = (i - grid.rows.start) * np.intp(n_columns) + j
            roots.reshape(-1)[places] = np.sqrt(weights / largest)
            yield _Weights(grid, largest, roots)

    def bands(self) -> Iterator[tuple[slice, Chain, Floats]]:
        """Some rows, the slopes of their cells, and the weights, (those rows, columns)."""
        points = self._layout.view(self._jacobian.theta[None])
        for grid, largest, roots in self._kept or self._weights():
            self._check_in()
            weights = np.square(roots, dtype=float)
            weights *= largest
            yield grid.rows, Chain(self._layout.predictor, points, grid, FINAL_SMOOTHING), weights

    def to_rows(self, of_columns: Floats) -> Floats:
        """The part between the sides, times moves of the columns."""
        product = np.zeros((*self.own_blocks.rows.shape[:2], of_columns.shape[2]))
        for rows, chain, weights in self.bands():
            product[rows] = chain.across(ROWS, weights, of_columns)
        return product

    def to_columns(self, of_rows: Floats) -> Floats:
        """Its transpose, times moves of the rows."""
        product = np.zeros((*self.own_blocks.columns.shape[:2], of_rows.shape[2]))
        for rows, chain, weights in self.bands():
            product += chain.across(COLUMNS, weights, of_rows[rows])
        return product

    def on_the_diagonal(self) -> Floats:
        """(lines, a row's slots, a column's): the part between each row and its own column."""
        rows, columns = self.own_blocks
        found = np.zeros((*rows.shape[:2], columns.shape[1]))
        for band, chain, weights in self.bands():
            lines = np.arange(band.start, band.stop)
            cells = slice(None), lines - band.start, lines
            left, right = (
                np.broadcast_to(slopes, (len(slopes), *weights.shape))[cells].T
                for slopes in chain.slopes.at(0)
            )
            found[band] = (left * weights[cells[1:]][:, None])[..., None] * right[:, None]
        return found
