"""The cross product where no effects are minimised out, so that two columns share no cell."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.cross_product import CrossProduct, LineMatrices
from egm_core.kernels.weighted_grid import WeightedGrid

_MOST_FORMED = 500_000  # Entries between the sides. So few are quickest to form, and then multiply.


class LineCrossProduct(CrossProduct):
    def _add_up_cells(self) -> None:
        layout = self._layout
        # The rows' first slot has no parameter if they have no effects.
        self._row_slots = slice(layout.rows.shape[0] - self._own.shape[1], None)
        self._grid = WeightedGrid(self._jacobian, self._weigh, self._check_in)
        of_rows, self._of_columns = self._grid.own_blocks
        self._of_rows = of_rows[:, self._row_slots, self._row_slots]
        is_small = self._own.size * layout.shared <= _MOST_FORMED
        self._between = self._formed() if is_small else None

    def between(self) -> Floats:
        return self._formed() if self._between is None else self._between

    def _formed(self) -> Floats:
        between = np.zeros((*self._own.shape[::-1], self.shared))
        for rows, chain, weights in self._grid.bands():
            in_slots = chain.cross(weights[None, None] * chain.slopes.rows)[0, self._row_slots]
            self._layout.columns.pull(in_slots.reshape(*in_slots.shape[:2], -1), between[:, rows])
        return between.reshape(-1, self.shared)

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
        product = self._grid.to_rows(self._in_column_slots(shared))
        return product[:, self._row_slots].swapaxes(0, 1).reshape(-1, shared.shape[1])

    def to_shared(self, private: Floats) -> Floats:
        if self._between is not None:
            return self._between.T @ private
        moves = np.zeros((len(self._own), self._layout.rows.shape[0], private.shape[1]))
        moves[:, self._row_slots] = private.reshape(*self._own.shape[::-1], -1).swapaxes(0, 1)
        return self._pulled(self._grid.to_columns(moves))
