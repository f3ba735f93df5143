"""Cut a table into stripes for threads, those into panels of columns, and those into tiles.

The cuts depend on the table alone, and so do the digits of whatever is summed over them.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from egm_core.arrays import Floats, Indices, Mask, pieces
from egm_core.model.cells import Cells, Places
from egm_core.model.likelihoods import Groups, SparseCounts
from egm_core.model.pairs import Grid
from egm_core.runtime.threads import Crew

_TILE_CELLS = 160_000  # Smaller ones spend their time in Python, and larger ones leave the cache.
_LANES = 16  # A tile has a multiple of this many rows, which fills the vector registers.
_WIDEST_PANEL = 5_000  # A wider one would leave its tiles too few rows.
_STRIPES = 16  # Each adds up sums for all the columns, so more would cost more than they share.
_FEWEST_TILES = 12  # In a stripe, whose own set-up holds the interpreter's lock.


class Tile(NamedTuple):
    """Its cells are laid out as (the panel's columns, its rows), and positions are into those."""

    rows: slice
    grid: Grid
    counts: SparseCounts
    missing: Indices
    groups: Groups | None


class Panel(NamedTuple):
    points: slice  # Its columns in `Points`, in the copy that belongs to its block of rows.
    tiles: list[Tile]


class Stripe(NamedTuple):
    rows: slice
    points: slice  # Of all its panels.
    panels: list[Panel]
    counts: Any  # Sparse.
    transposed_counts: Any
    row_totals: Floats
    column_totals: Floats


class Tiling:
    """With `counts_apart`, the tiles hold no counts. With `profiled`, they hold whole rows."""

    def __init__(self, cells: Cells, crew: Crew, *, counts_apart: bool, profiled: bool) -> None:
        self._cells = cells
        self.counts_apart = counts_apart
        self.profiled = profiled
        n, m = cells.shape
        width = m if profiled else _equal_share(m, -(-m // _WIDEST_PANEL))
        self._panels = pieces(0, m, width)
        self._height = _LANES * max(1, _TILE_CELLS // (_LANES * width))
        indicators = np.ones(m, np.float32), (cells.columns.blocks, np.arange(m))
        self._by_block = csr_array(indicators, (cells.totals.shape[1], m))
        bounds = np.searchsorted(cells.rows.blocks, np.arange(cells.columns.live.shape[1] + 1))
        # A power of two of equal stripes keeps every thread busy to the end.
        most = min(max(n // (self._height * _FEWEST_TILES), 1), _STRIPES)
        height = _equal_share(n, 2 ** (most.bit_length() - 1))
        shares = [
            (rows, copy * m)
            for copy, block in enumerate(pairwise(bounds.tolist()))
            for rows in pieces(*block, height)
        ]
        alone = crew._replace(threads=1)  # This is mostly Python, which threads would only slow.
        self.stripes = list(alone.in_order(lambda share: self._stripe(*share), shares))

    def _stripe(self, rows: slice, first_point: int) -> Stripe:
        cells = self._cells
        parts = pieces(rows.start, rows.stop, self._height)
        panels = []
        for columns in self._panels:
            panel_points = slice(first_point + columns.start, first_point + columns.stop)
            panels.append(
                Panel(
                    panel_points, [self._tile(Grid(part, columns, panel_points)) for part in parts]
                )
            )
        points = slice(first_point, first_point + cells.shape[1])
        counts = cells.sparse(cells.counted, cells.counts, rows)
        return Stripe(
            rows, points, panels, counts, counts.T, counts.sum(axis=1), counts.sum(axis=0)
        )

    def _tile(self, grid: Grid) -> Tile:
        cells = self._cells
        rows = grid.rows
        columns = grid.columns
        height = grid.shape[0]

        def positions(places: Places) -> Indices:
            flat: Indices = (places.columns - columns.start) * height + (places.rows - rows.start)
            return flat

        def inside(places: Places) -> Mask | slice:
            if len(self._panels) == 1:
                return slice(None)
            return np.asarray((places.columns >= columns.start) & (places.columns < columns.stop))

        within = cells.counted.within(rows)
        groups = None
        if self.profiled:
            counted = cells.counted.only(within)
            blocks = cells.columns.blocks
            totals = np.ascontiguousarray(cells.totals[rows].T)
            anchors = np.zeros(totals.shape, dtype=np.int32)
            anchors[blocks[counted.columns], counted.rows - rows.start] = positions(counted)
            spread = partial(np.take, indices=blocks, axis=0)
            groups = Groups(totals, self._by_block.dot, spread, partial(np.take, indices=anchors))
        within = slice(0) if self.counts_apart else within
        counted = cells.counted.only(within)
        missing = cells.listed.only(cells.listed.within(rows))
        in_tile = inside(counted)
        gaps = positions(missing.only(inside(missing)))
        counts = SparseCounts(positions(counted.only(in_tile)), cells.counts[within][in_tile])
        return Tile(rows, grid, counts, gaps, groups)


def _equal_share(size: int, shares: int) -> int:
    return -(-size // shares)
