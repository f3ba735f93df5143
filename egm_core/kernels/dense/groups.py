"""The cells as matrices, with the columns once for each block of rows, as `Points` has them."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, ratio
from egm_core.model.cells import Cells
from egm_core.model.geometry import Derivatives


class Grid(NamedTuple):
    counts: Floats
    observed: Mask
    offsets: Floats

    @classmethod
    def of(cls, cells: Cells) -> "Grid":
        (n, m), copies = cells.shape, cells.columns.live.shape[1]
        counts = np.zeros((n, copies * m))
        counts[cells.counted.rows, cells.copy_of(cells.counted)] = cells.counts
        observed = cells.observed(slice(0, n))
        offsets = cells.offsets(np.arange(n)[:, None], np.arange(m))
        if copies == 1:
            return cls(counts, observed, offsets)
        own = cells.rows.blocks[:, None] == np.repeat(np.arange(copies), m)
        return cls(counts, np.tile(observed, copies) & own, np.tile(offsets, copies))


class Groups:
    """Each row's cells in each block of columns. Arrays by group are (starts, rows, blocks)."""

    def __init__(self, cells: Cells, counts: Floats) -> None:
        self.totals = cells.totals
        self.empty = (self.totals == 0) * 1.0
        self._blocks = np.tile(cells.columns.blocks, cells.columns.live.shape[1])
        self._indicators = (self._blocks[:, None] == np.arange(self.totals.shape[1])) * 1.0
        # A counted cell of each group. Rates relative to it cannot all underflow.
        anchors = np.zeros(self.totals.size, dtype=np.intp)
        places = cells.counted.rows * counts.shape[1] + cells.copy_of(cells.counted)
        anchors[cells.groups(cells.counted)] = places
        self._anchors = anchors.reshape(self.totals.shape)
        self._same_block = self._blocks[:, None] == self._blocks

    def sum(self, values: Floats) -> Floats:
        flat: Floats = values.reshape(-1, len(self._blocks)) @ self._indicators
        return flat.reshape(*values.shape[:-1], -1)

    def spread(self, by_group: Floats) -> Floats:
        return by_group.take(self._blocks, axis=-1)

    def at_anchors(self, values: Floats) -> Floats:
        return np.where(self.totals > 0, values.reshape(len(values), -1)[:, self._anchors], 0)

    def shifts(self, logs: Floats) -> Floats:
        """What to add to each group's log rates to reproduce its total."""
        anchors = self.at_anchors(logs)
        fitted = self.sum(np.exp(logs - self.spread(anchors)))
        return np.log(ratio(self.totals, fitted, 1.0)) - anchors

    def minimised_out(self, derivatives: Derivatives, totals: Floats) -> Derivatives:
        """The Hessian once each group's effect follows the other parameters.

        It is the Schur complement H - sum(s s' / total), where s, a group's cross derivatives
        with its own effect, can be read from those with the row's and the columns' effects.
        """
        cross = derivatives.cross
        starts, q, n, _, m = cross.shape
        inverse = ratio(np.ones(1), totals)
        with_row, with_columns = self.sum(cross[:, :, :, 0]), cross[:, 0].copy()
        scaled = with_row * inverse
        rows = derivatives.rows - np.einsum("skib,slib->skli", scaled, with_row)
        cross -= self.spread(scaled)[:, :, :, None] * with_columns[:, None]
        with_columns *= self.spread(np.sqrt(inverse))[:, None]
        flat = with_columns.reshape(starts, n, q * m)
        coupling = (flat.mT @ flat).reshape(starts, q, m, q, m) * self._same_block[:, None]
        return derivatives._replace(rows=rows, coupling=coupling.reshape(starts, q * m, q * m))
