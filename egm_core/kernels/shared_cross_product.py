"""The cross product where neither side has parameters to itself, so that all count as shared.

A tie makes one line of a row and a column, and covariates give many lines the same parameters.
"""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.cross_product import CrossProduct, LineMatrices
from egm_core.kernels.weighted_grid import WeightedGrid
from egm_core.model.layout import LineBlocks
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points


class SharedCrossProduct(CrossProduct):
    def _add_up_cells(self) -> None:
        layout = self._layout
        self._grid = WeightedGrid(self._jacobian, self._weigh, self._check_in)
        self.shared = layout.size
        self._own = np.zeros((0, 0), dtype=int)
        self._of_rows = np.zeros((0, 0, 0))
        of_lines = np.concatenate([kind.parameters.ravel() for kind in layout.line_blocks])
        self.common = np.setdiff1d(np.arange(layout.size), of_lines)
        self._blocks = [self._of_lines(kind) for kind in layout.line_blocks]
        self._blocks.append(self._of_common())

    def between(self) -> Floats:
        return np.zeros((0, self.shared))

    def to_rows(self, shared: Floats) -> Floats:
        return shared[:0]

    def to_shared(self, private: Floats) -> Floats:
        return np.zeros((self.shared, private.shape[1]))

    def among_columns(self, shared: Floats) -> Floats:
        grid = self._grid
        rows, columns = (np.ascontiguousarray(side.T) for side in self._layout.view(shared.T))
        of_rows = grid.own_blocks.rows @ rows + grid.to_rows(columns)
        of_columns = grid.own_blocks.columns @ columns + grid.to_columns(rows)
        return self._layout.pull(Points(of_rows.T, of_columns.T)).T

    def _columns_by_line(self) -> list[LineMatrices]:
        return self._blocks

    def _of_lines(self, kind: LineBlocks) -> LineMatrices:
        parameters, feeds = kind
        blocks = np.zeros((parameters.shape[1], len(parameters), len(parameters)))
        for side, feed in feeds.items():
            blocks += feed @ self._grid.own_blocks[side] @ feed.T
        if len(feeds) == len(SIDES):
            half = feeds[ROWS] @ self._grid.on_the_diagonal() @ feeds[COLUMNS].T
            blocks += half + half.mT
        return LineMatrices(parameters.T, blocks)

    def _of_common(self) -> LineMatrices:
        """Each is a line of its own. Only its scale matters, since it gets a whole direction."""
        moves = self._layout.view((self.common[:, None] == np.arange(self.shared)) * 1.0)
        sizes = np.zeros(len(self.common))
        for blocks, side in zip(self._grid.own_blocks, moves, strict=True):
            sizes += (blocks @ side.T * side.T).sum(axis=(0, 1))
        return LineMatrices(self.common[:, None], sizes[:, None, None])
