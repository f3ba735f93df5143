"""The cross product under an inner product, where each row has an effect in each block of columns.

Those effects are minimised out, so slopes are taken about their group's mean. That ties the columns
of a block together, and a block is here what a column is elsewhere.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, ratio
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.chain import Chain
from egm_core.kernels.cross_product import CrossProduct, LineMatrices, block_product
from egm_core.model.pairs import Grid

_CANCELLED = 1e-12  # A smaller share of a sum is its rounding error.


class BlockCrossProduct(CrossProduct):
    """Each column must have its parameters to itself too. Arrays by cell are (columns, rows)."""

    def _add_up_cells(self) -> None:
        jacobian = self._jacobian
        layout = self._layout
        cells = jacobian.kernel.cells
        n_rows, n_columns = cells.shape
        grid = Grid(slice(0, n_rows), slice(0, n_columns))
        points = layout.view(jacobian.theta[None])
        slopes = Chain(layout.predictor, points, grid, FINAL_SMOOTHING).slopes
        self._row_factors = slopes.columns[0, :, :, 0].T  # (rows, slots): 1, and the point.
        column_factors = slopes.rows[0, 1:, 0]  # (dimensions, columns)

        weights, information = self._on_the_grid()
        blocks = cells.columns.blocks
        in_block = sparse.csr_array((np.ones(n_columns), (blocks, np.arange(n_columns))))

        def over_block(values: Floats) -> Floats:
            """For each cell, the sum over its group."""
            return np.asarray((in_block @ values)[blocks])

        shares = ratio(information, over_block(information))
        departures = [axis - over_block(shares * axis) for axis in column_factors[..., None]]
        pulls = [weights * departure for departure in departures]
        self._of_rows = np.array(
            [[np.einsum("ji,ji->i", pull, other) for other in departures] for pull in pulls]
        ).T
        # For each dimension: what a cell adds between its row's coordinate and its column's effect.
        self._across = [pull - shares * over_block(pull) for pull in pulls]
        partners = weights - shares * over_block(weights) / 2
        self._of_blocks = [
            self._matrices(members, weights, shares, partners) for members in _by_width(blocks)
        ]

    def _on_the_grid(self) -> Floats:
        """The cells' weights, and their information: (2, columns, rows)."""
        weights, information = both = np.zeros((2, *self._jacobian.kernel.cells.shape[::-1]))
        for band in self._jacobian.bands():
            self._check_in()
            weights[band.cells.j, band.cells.i] = self._weigh(band)
            information[band.cells.j, band.cells.i] = band.weights
        return both

    def _matrices(
        self, members: Indices, weights: Floats, shares: Floats, partners: Floats
    ) -> LineMatrices:
        """Of the blocks whose columns are `members`, (blocks, width).

        A group's effects have diag(w) - w p' - p w' + sum(w) p p', for weights w and shares p.
        That is diag(w) - q p' - p q', where q is the `partners`.
        """
        slopes = np.ascontiguousarray(self._row_factors.T)
        n_slots, n_rows = slopes.shape
        width = members.shape[1]
        matrices = np.empty((len(members), width * n_slots, width * n_slots))
        for columns, matrix in zip(members, matrices, strict=True):
            self._check_in()
            left = (partners[columns, None] * slopes).reshape(-1, n_rows)
            right = (shares[columns, None] * slopes).reshape(-1, n_rows)
            half = left @ right.T
            matrix[...] = -half - half.T
        squares = (slopes[:, None] * slopes).reshape(-1, n_rows)
        own = (weights @ squares.T).reshape(-1, n_slots, n_slots)
        by_column = matrices.reshape(len(members), width, n_slots, width, n_slots)
        for k in range(width):
            by_column[:, k, :, k] += own[members[:, k]]
        # Where no row had a choice, as in a block of one column, all but rounding error cancels.
        uncancelled = np.einsum("jss->js", own)[members].reshape(len(members), -1)
        is_real = np.einsum("bkk->bk", matrices) > _CANCELLED * uncancelled
        matrices *= is_real[:, None] & is_real[..., None]
        parameters = self._layout.columns.own_parameters.T[members]
        return LineMatrices(parameters.reshape(len(members), -1), matrices)

    def _columns_by_line(self) -> list[LineMatrices]:
        return self._of_blocks

    def among_columns(self, shared: Floats) -> Floats:
        return block_product(self._of_blocks, shared)

    def between(self) -> Floats:
        by_axis = [self._pulled(across[:, None] * self._row_factors.T).T for across in self._across]
        return np.vstack(by_axis)

    def to_rows(self, shared: Floats) -> Floats:
        moves = self._in_column_slots(shared)
        by_axis = []
        for across in self._across:
            self._check_in()
            summed = np.tensordot(across, moves, (0, 0))  # (rows, slots, any)
            by_axis.append(np.einsum("is,isk->ik", self._row_factors, summed))
        return np.vstack(by_axis)

    def to_shared(self, private: Floats) -> Floats:
        n_rows, n_slots = self._row_factors.shape
        by_axis = private.reshape(len(self._across), n_rows, 1, private.shape[1])
        in_slots = np.zeros((len(self._across[0]), n_slots, private.shape[1]))
        for across, moves in zip(self._across, by_axis, strict=True):
            self._check_in()
            in_slots += np.tensordot(across, self._row_factors[..., None] * moves, 1)
        return self._pulled(in_slots)


def _by_width(blocks: Indices) -> Iterator[Indices]:
    """For each width, the columns of the blocks that have it: (blocks, width)."""
    in_order = np.argsort(blocks, kind="stable")
    widths = np.bincount(blocks)[blocks[in_order]]
    for width in np.unique(widths):
        yield in_order[widths == width].reshape(-1, width)
