"""The sweep of a table that lists its observed cells. Its cost is their number."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.kernels.swept import sums as likelihood
from egm_core.kernels.swept.sums import Groups, Piece, Request, Sums
from egm_core.model.cells import Cells, Places
from egm_core.model.structure import Points, Structure
from egm_core.runtime.threads import Crew
from egm_core.schema.specification import Geometry

_CHUNK_CELLS = 40_000


class _Chunk(NamedTuple):
    rows: slice
    i: Indices  # Counted from the chunk's first row.
    j: Indices
    offsets: Floats
    piece: Piece


class ListSweep:
    def __init__(self, structure: Structure, cells: Cells, crew: Crew, *, profiled: bool) -> None:
        self._structure, self._cells = structure, cells
        # Each chunk adds up sums for all the columns, which must not be its main cost.
        size = max(_CHUNK_CELLS, 4 * cells.shape[1] * structure.copies)
        numbers = np.cumsum(cells.sizes.sum(axis=1)) // size
        edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), cells.shape[0]]
        shares = [slice(*pair) for pair in pairwise(edges)]
        self._chunks = list(crew.in_order(partial(self._chunk, profiled=profiled), shares))

    def _chunk(self, rows: slice, profiled: bool) -> _Chunk:
        cells, groups = self._cells, None
        within = cells.counted.within(rows)
        both = zip(
            cells.counted.only(within), cells.listed.only(cells.listed.within(rows)), strict=True
        )
        places = Places(*(np.concatenate(ends).astype(np.intp) for ends in both))
        counted = np.arange(within.stop - within.start)
        if profiled:
            totals = cells.totals[rows].ravel()
            numbers = cells.groups(places) - rows.start * cells.totals.shape[1]
            anchors = np.zeros(len(totals), dtype=np.intp)
            anchors[numbers[counted]] = counted
            groups = Groups(
                totals,
                anchors,
                partial(sums, numbers, size=len(totals)),
                partial(np.take, indices=numbers),
            )
        piece = Piece(counted, cells.counts[within], counted[:0], groups)
        return _Chunk(
            rows, places.rows - rows.start, cells.copy_of(places), cells.offsets(*places), piece
        )

    def __call__(self, request: Request) -> Sums:
        cells, points = self._cells, request.points
        respond = likelihood.bernoulli if cells.binary else likelihood.poisson
        q, width = len(points.columns), points.columns.shape[1]
        pairs = [(k, h) for k in range(q) for h in range(k, q) if request.curvature]
        row_sums, shifts = np.zeros((q + len(pairs), cells.shape[0])), np.zeros(cells.totals.shape)

        def sweep(chunk: _Chunk) -> tuple[float, Floats]:
            if not len(chunk.i):
                return 0.0, np.zeros((len(row_sums), width))
            at = Points(
                points.rows[:, chunk.rows].take(chunk.i, 1), points.columns.take(chunk.j, 1)
            )
            logs = at.row_effects + at.column_effects + chunk.offsets
            slopes, steepness = self._interact(at, logs, request.smoothing)
            loss, residuals, variances, own = respond(chunk.piece, logs, request.curvature)

            def totals(index: Indices, slopes: Floats, size: int) -> Floats:
                first = [sums(index, residuals * slope, size) for slope in slopes]
                second = [sums(index, variances * slopes[k] * slopes[h], size) for k, h in pairs]
                if steepness is not None and pairs:
                    # Fisher's information misses the sharp bowl at a kink.
                    bowl = np.maximum(-sums(index, residuals * steepness, size), 0)
                    second = [
                        s + bowl * (k == h > 0) for s, (k, h) in zip(second, pairs, strict=True)
                    ]
                return np.array(first + second)

            row_sums[:, chunk.rows] = totals(
                chunk.i, slopes.rows, chunk.rows.stop - chunk.rows.start
            )
            if own is not None:
                shifts[chunk.rows] = own.reshape(-1, cells.totals.shape[1])
            return loss, totals(chunk.j, slopes.columns, width)

        loss, column_sums = 0.0, np.zeros((len(row_sums), width))
        for share, part in request.crew.in_order(sweep, self._chunks):
            loss += share
            column_sums += part

        def blocks(side: Floats) -> Floats:
            full = np.empty((q, q, side.shape[1]))
            k, h = np.triu_indices(q)
            full[k, h] = full[h, k] = side[q:]
            return full

        return Sums(
            loss + (0 if cells.binary else row_sums[0].sum()),
            Points(row_sums[:q], column_sums[:q]),
            Points(blocks(row_sums), blocks(column_sums)) if request.curvature else None,
            shifts,
        )

    def _interact(self, at: Points, logs: Floats, smoothing: float) -> tuple[Points, Floats | None]:
        """Add each cell's interaction to `logs`, and turn `at` into the slopes of its log rate."""
        geometry, steepness = self._structure.geometry, None
        at.row_effects[...] = at.column_effects[...] = 1
        if geometry is Geometry.INNER_PRODUCT:
            logs += np.einsum("kc,kc->c", at.x, at.y)
            return Points(at.columns, at.rows), None
        gaps = at.y - at.x
        squares = np.einsum("kc,kc->c", gaps, gaps)
        if geometry is Geometry.SQUARED_DISTANCE:
            logs -= squares / 2
        else:
            distances = np.sqrt(squares + max(smoothing**2, 1e-30))
            logs -= distances
            steepness = (squares > 0) / distances
            gaps *= steepness
        at.x[...], at.y[...] = gaps, -gaps
        return at, steepness
