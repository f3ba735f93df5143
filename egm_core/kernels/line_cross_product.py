"""The cross product where no effects are minimised out, so that two columns share no cell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.cross_product import CrossProduct, LineMatrices
from egm_core.model.pairs import Grid
from egm_core.model.points import COLUMNS, ROWS

_MOST_KEPT = 70_000_000  # Cells. The weights of more are made again for each product.
_MOST_FORMED = 500_000  # Entries between the sides. So few are quickest to form, and then multiply.


class _Weights(NamedTuple):
    """Of a band of rows. Single precision halves their room, and leaves what is flat flat."""

    grid: Grid
    largest: float
    roots: Floats  # Of their shares of the largest, which may span 70 orders. 0 if not observed.


class LineCrossProduct(CrossProduct):
    def _add_up_cells(self) -> None:
        jacobian = self._jacobian
        layout = self._layout
        # The rows' first slot has no parameter if they have no effects.
        self._row_slots = slice(layout.rows.shape[0] - self._own.shape[1], None)
        n_rows, n_columns = jacobian.kernel.cells.shape
        self._kept = list(self._weights()) if n_rows * n_columns <= _MOST_KEPT else None

        row_width, column_width = layout.predictor.widths
        self._of_rows = np.zeros((n_rows, row_width, row_width))
        self._of_columns = np.zeros((n_columns, column_width, column_width))
        for rows, chain, weights in self._bands():
            self._of_rows[rows] = chain.own_blocks(ROWS, weights[None], None)[0].T
            self._of_columns += chain.own_blocks(COLUMNS, weights[None], None)[0].T
        self._of_rows = self._of_rows[:, self._row_slots, self._row_slots]
        is_small = self._own.size * layout.shared <= _MOST_FORMED
        self._between = self._formed() if is_small else None

    def between(self) -> Floats:
        return self._formed() if self._between is None else self._between

    def _formed(self) -> Floats:
        between = np.zeros((*self._own.shape[::-1], self.shared))
        for rows, chain, weights in self._bands():
            in_slots = chain.cross(weights[None, None] * chain.slopes.rows)[0, self._row_slots]
            self._layout.columns.pull(in_slots.reshape(*in_slots.shape[:2], -1), between[:, rows])
        return between.reshape(-1, self.shared)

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

    def _bands(self) -> Iterator[tuple[slice, Chain, Floats]]:
        points = self._layout.view(self._jacobian.theta[None])
        for grid, largest, roots in self._kept or self._weights():
            self._check_in()
            weights = np.square(roots, dtype=float)
            weights *= largest
            yield grid.rows, Chain(self._layout.predictor, points, grid, FINAL_SMOOTHING), weights

    def _columns_by_line(self) -> list[LineMatrices]:
        """The columns', and one for each parameter that columns share."""
        columns = self._layout.columns
        own_slots = np.flatnonzero(columns.line_parameters[:, 0] >= 0)
        _, moves = columns.common_parameters
        of_common = (self._of_columns @ moves.T * moves.T).sum(axis=(0, 1))
        own = self._of_columns[:, own_slots][:, :, own_slots]
        return [
            LineMatrices(columns.own_parameters.T, own),
            LineMatrices(self.common[:, None], of_common[:, None, None]),
        ]

    def among_columns(self, shared: Floats) -> Floats:
        return self._pulled(self._of_columns @ self._in_column_slots(shared))

    def to_rows(self, shared: Floats) -> Floats:
        if self._between is not None:
            return self._between @ shared
        moves = self._in_column_slots(shared)
        product = np.zeros((*self._own.shape[::-1], shared.shape[1]))
        for rows, chain, weights in self._bands():
            product[:, rows] = chain.across(ROWS, weights, moves)[:, self._row_slots].swapaxes(0, 1)
        return product.reshape(-1, shared.shape[1])

    def to_shared(self, private: Floats) -> Floats:
        if self._between is not None:
            return self._between.T @ private
        by_row = private.reshape(*self._own.shape[::-1], -1).swapaxes(0, 1)
        product = np.zeros((*self._of_columns.shape[:2], private.shape[1]))
        for rows, chain, weights in self._bands():
            moves = np.zeros((len(weights), self._layout.rows.shape[0], private.shape[1]))
            moves[:, self._row_slots] = by_row[rows]
            product += chain.across(COLUMNS, weights, moves)
        return self._pulled(product)
