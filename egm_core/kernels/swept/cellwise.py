"""The sweep that takes every slope cell by cell. Its cost is the number of observed cells.

It serves a table that lists its cells, and one with a term that is no product.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, pieces, sums
from egm_core.kernels.groups import groups_of
from egm_core.kernels.swept.sums import Request, Sums
from egm_core.model.folding import LayerGrid
from egm_core.model.likelihoods import Counts, Groups, beyond_groups
from egm_core.model.pairs import Grid, Listed, Pairs
from egm_core.model.points import SIDES, Points
from egm_core.model.problem import Problem
from egm_core.runtime.threads import Crew

_CHUNK_CELLS = 40_000  # With a copy for each slot, they stay in the cache.
_CELLS_FOR_A_COLUMN = 4  # Each chunk has sums for all the columns, which must not be its main cost.

# Weighted sums of some arrays by cell, for each of a chunk's lines on one side.
_Totals = Callable[[Floats, Floats], Floats]
_ON_A_GRID = partial(np.einsum, "kij,ij->ki"), partial(np.einsum, "kij,ij->kj")


class _Chunk(NamedTuple):
    rows: slice | Indices
    columns: slice | Indices  # In `Points`.
    pairs: Pairs
    counts: Counts
    groups: Groups | None
    totals: tuple[_Totals, _Totals]
    present: Indices | None = None  # Of a list: the groups that have cells, which may be few.


class CellSweep:
    cancelling = 0.0

    def __init__(self, problem: Problem, crew: Crew) -> None:
        self._problem = problem
        cells = problem.cells
        self._unit = cells.total / len(cells.counts)
        self._copies = problem.predictor.effects.copies
        folding = problem.predictor.effects.folding
        if folding and folding.has_large_grids(cells, max(problem.predictor.widths)):
            folded = folding.counts(cells)
            self._chunks = [self._layer(grid, *folded) for grid in folding.grids(_CHUNK_CELLS)]
            return
        n, m = cells.shape
        if cells.full:
            bounds = np.searchsorted(cells.rows.blocks, np.arange(self._copies + 1)).tolist()
            height = max(_CHUNK_CELLS // m, _CELLS_FOR_A_COLUMN)
            shares = [rows for block in pairwise(bounds) for rows in pieces(*block, height)]
        else:
            size = max(_CHUNK_CELLS, _CELLS_FOR_A_COLUMN * m * self._copies)
            numbers = np.cumsum(cells.sizes.sum(axis=1)) // size
            edges = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), n]
            shares = [slice(*pair) for pair in pairwise(edges)]
        shares = [rows for rows in shares if cells.sizes[rows].any()]
        self._chunks = list(crew.in_order(self._band if cells.full else self._list, shares))

    def _layer(self, grid: LayerGrid, counts: Floats, observed: Mask) -> _Chunk:
        held = Counts(grid.of(counts), grid.of(observed), self._unit)
        return _Chunk(*grid.lines, grid, held, None, _ON_A_GRID)

    def _band(self, rows: slice) -> _Chunk:
        cells = self._problem.cells
        groups = None
        first = int(cells.rows.blocks[rows.start]) * cells.shape[1]
        m = cells.shape[1]
        counts = cells.sparse(cells.counted, cells.counts, rows).toarray()
        if self._problem.predictor.effects.profiled:
            groups = groups_of(counts, cells.columns.blocks, cells.totals.shape[1])
        columns = slice(first, first + m)
        observed = None if cells.complete else cells.observed(rows)
        grid = Grid(rows, slice(0, m), columns)
        return _Chunk(rows, columns, grid, Counts(counts, observed, self._unit), groups, _ON_A_GRID)

    def _list(self, rows: slice) -> _Chunk:
        cells = self._problem.cells
        groups = None
        present = None
        places = cells.observed_places(rows)
        counts = cells.observed_counts(rows)
        i, j, copy = (index.astype(np.intp) for index in (*places, cells.copy_of(places)))
        if self._problem.predictor.effects.profiled:
            present, numbers = np.unique(cells.groups(places), return_inverse=True)
            counted = cells.totals.take(present)
            anchors = np.zeros(len(counted), dtype=np.intp)
            anchors[numbers[counts > 0]] = np.flatnonzero(counts)
            groups = Groups(
                counted,
                lambda values: sums(numbers, values[0], len(counted)),
                partial(np.take, indices=numbers),
                partial(np.take, indices=anchors),
            )
        width = cells.shape[1] * self._copies
        totals = _by_index(i - rows.start, rows.stop - rows.start), _by_index(copy, width)
        held = Counts(counts[None], None, self._unit)
        return _Chunk(rows, slice(0, width), Listed(i, j, copy), held, groups, totals, present)

    def __call__(self, request: Request) -> Sums:
        cells = self._problem.cells
        shapes = [side.shape for side in request.points]
        # The gradient, and below it the curvature.
        sides: list[Floats] = [np.zeros((1 + q * request.curvature, q, size)) for q, size in shapes]
        shifts: Floats = np.zeros(cells.totals.shape)
        loss = 0.0
        outcomes = request.crew.in_order(partial(self._sums, request), self._chunks)
        for chunk, (share, rows, columns, chunk_shifts) in zip(self._chunks, outcomes, strict=True):
            loss += share
            sides[0][..., chunk.rows] = rows
            sides[1][..., chunk.columns] += columns
            if chunk_shifts is not None and chunk.present is not None:
                shifts.put(chunk.present, chunk_shifts)
            elif chunk_shifts is not None:
                shifts[chunk.rows] = chunk_shifts.reshape(-1, shifts.shape[1])
        curvature = Points(sides[0][1:], sides[1][1:]) if request.curvature else None
        return Sums(loss, Points(sides[0][0], sides[1][0]), curvature, shifts)

    def _sums(self, request: Request, chunk: _Chunk) -> tuple[float, Floats, Floats, Floats | None]:
        predictor, points, smoothing = request[:3]
        logs = predictor.log_rates(points, chunk.pairs, smoothing)
        response = self._problem.likelihood.respond(logs, chunk.counts, chunk.groups)
        slopes, bends = predictor.slopes(points, chunk.pairs, smoothing)
        sides = [chunk.totals[side](slopes[side], response.slopes)[None] for side in SIDES]
        if request.curvature:
            weights = beyond_groups(response.curvatures, chunk.groups)
            for side, (side_slopes, totals) in enumerate(zip(slopes, chunk.totals, strict=True)):
                blocks = np.empty((len(side_slopes), *sides[side].shape[1:]))
                for k, slope in enumerate(side_slopes):
                    blocks[k, k:] = blocks[k:, k] = totals(side_slopes[k:], weights * slope)
                for seat, (diagonal, _) in bends:
                    for pair, slots, values in diagonal:
                        if seat.term.kinked and pair == (side, side) and slots[0] == slots[1]:
                            bowl = totals(np.asarray(values)[None], response.slopes)[0]
                            for k, h in seat.slot_pairs(pair, slots):
                                blocks[k, h] += np.maximum(bowl, 0)
                sides[side] = np.concatenate([sides[side], blocks])
        return float(response.losses.sum()), sides[0], sides[1], response.shifts


def _by_index(index: Indices, size: int) -> _Totals:
    return lambda arrays, weights: np.array(
        [sums(index, weighted, size) for weighted in (arrays * weights)[:, 0]]
    )
