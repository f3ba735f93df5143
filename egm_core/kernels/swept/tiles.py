"""The sweep of a table whose absent cells are zeros: matrix products over cache-sized tiles.

Every derivative is a weighted sum, over the other side, of the products of (1, coordinates) with
themselves, so it too is a matrix product.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.swept import sums as likelihood
from egm_core.kernels.swept.sums import NOTHING, Array, Request, Sums
from egm_core.kernels.swept.tiling import Panel, Stripe, Tiling
from egm_core.model.cells import Cells
from egm_core.model.structure import Points, Structure
from egm_core.runtime.threads import ALONE, Crew
from egm_core.schema.specification import Geometry


class _Factors(NamedTuple):
    """Two matrices whose product is wanted, one tile at a time."""

    columns: Array  # (m, k)
    rows: Array  # (k, n)

    def cast(self, dtype: Any) -> "_Factors":
        return _Factors(self.columns.astype(dtype, order="C"), self.rows.astype(dtype, order="C"))

    def products(self, panel: Panel) -> Iterator[Array]:
        """Each tile's, in the place of the one before."""
        left, (*others, last) = self.columns[panel.points], (tile.rows for tile in panel.tiles)
        whole = np.empty((len(left), _size(panel.tiles[0].rows)), left.dtype)
        for rows in others:
            yield np.matmul(left, self.rows[:, rows], whole)
        shorter = whole.reshape(-1)[: len(left) * _size(last)].reshape(len(left), -1)
        yield np.matmul(left, self.rows[:, last], shorter)


class TileSweep:
    def __init__(self, structure: Structure, cells: Cells, crew: Crew, *, profiled: bool) -> None:
        self.structure, self.cells = structure, cells
        # Where a log rate is a product of two factors, the counts enter through sparse products.
        apart = structure.geometry is not Geometry.DISTANCE and not cells.binary
        self.tiling = Tiling(cells, crew, counts_apart=apart, profiled=profiled)
        self.row_offsets = cells.rows.offsets + NOTHING * ~cells.rows.live.any(axis=1)
        self.column_offsets = (cells.columns.offsets + NOTHING * ~cells.columns.live.T).ravel()

    def __call__(self, request: Request) -> Sums:
        one, tiling, loss = _Pass(self, request), self.tiling, 0.0
        column_moments = np.zeros((len(one.row_moments), request.points.columns.shape[1]))
        # The counts' products are short and run no Python, so they fill the gaps between threads.
        kinds = [one.sweep, *([one.row_counts, one.column_counts] if tiling.counts_apart else [])]
        jobs = [(kind, stripe) for stripe in tiling.stripes for kind in kinds]
        crew = request.crew if len(tiling.stripes) > 1 else ALONE
        outcomes = crew.in_order(lambda job: job[0](job[1]), jobs)
        for (_, stripe), (share, moments) in zip(jobs, outcomes, strict=True):
            loss += share
            column_moments[: len(moments), stripe.points] += moments
        one.row_moments[: len(one.counted_moments)] -= one.counted_moments
        geometry, both = self.structure.geometry, (one.row_moments, column_moments)
        sides: list[tuple[list[Floats], Floats]] = [
            ([side[slot] for slot in one.slots], points[1:])
            for side, points in zip(both, request.points, strict=True)
        ]
        return Sums(
            loss + (0 if self.cells.binary else one.row_moments[0].sum()),
            Points(*(_gradient(geometry, *side) for side in sides)),
            Points(*(_curvature(geometry, *side) for side in sides)) if request.curvature else None,
            one.shifts,
        )


class _Pass:
    """One sweep. Threads share it, and each writes only to its own stripes' rows."""

    def __init__(self, table: TileSweep, request: Request) -> None:
        self._table, self._request = table, request
        self._dtype: Any = np.float32 if request.single else np.float64
        self._exact, squares = self._factors()
        self._rates = self._exact.cast(self._dtype)
        self._squares = squares and squares.cast(self._dtype)
        rows, columns = (_powers(side, request.curvature) for side in request.points)
        self._row_powers = rows.T.astype(self._dtype, order="C")
        self._column_powers = columns.astype(self._dtype)
        # How many of the powers each kind of weight is summed with.
        q = len(request.points.rows)
        widths = [1, q, 1, q, len(rows)] if squares else [q, len(rows)]
        widths = widths if request.curvature else widths[: 1 + bool(squares)]
        self.slots = [slice(*pair) for pair in pairwise(np.cumsum([0, *widths]).tolist())]
        self.row_moments = np.zeros((sum(widths), rows.shape[1]))
        self.counted_moments = np.zeros((widths[0], rows.shape[1]))  # Of counts kept apart.
        self.shifts = np.zeros(table.cells.totals.shape)

    def _factors(self) -> tuple[_Factors, _Factors | None]:
        """Of the log rates; for the distance, of the effects and of the squared distances."""
        points, table = self._request.points, self._table
        x, y = points.x, points.y
        a, b = points.row_effects + table.row_offsets, points.column_effects + table.column_offsets

        def factors(of_rows: Floats, of_columns: Floats, x: Floats, y: Floats) -> _Factors:
            columns = np.column_stack([of_columns, np.ones(len(b)), y.T])
            return _Factors(columns, np.vstack([np.ones(len(a)), of_rows, x]))

        if table.structure.geometry is Geometry.INNER_PRODUCT:
            return factors(a, b, x, y), None
        xx, yy = (x * x).sum(axis=0), (y * y).sum(axis=0)
        if table.structure.geometry is Geometry.SQUARED_DISTANCE:
            return factors(a - xx / 2, b - yy / 2, x, y), None
        # With this margin, rounding cannot leave a square below zero.
        margin, least = 1 + (len(x) + 4) * np.finfo(self._dtype).eps, self._request.smoothing**2
        squares = factors(margin * xx, margin * yy + least + 1e-30, x, -2 * y)
        return factors(a, b, x[:0], y[:0]), squares

    def sweep(self, stripe: Stripe) -> tuple[float, Floats]:
        """Its share of the loss, and of the columns' moments."""
        tiling = self._table.tiling
        # If the variances are the residuals, one set of sums holds both.
        same = self._request.curvature and tiling.counts_apart and not tiling.profiled
        losses, parts = zip(*(self._panel(panel, same) for panel in stripe.panels), strict=True)
        moments = np.hstack(parts)
        if same:
            q = _size(self.slots[0])
            for side in (self.row_moments[:, stripe.rows], moments):
                side[:q] = side[q : 2 * q]
        return sum(losses), moments

    def _panel(self, panel: Panel, first_slot: int) -> tuple[float, Array]:
        """Threads stall each other while they run Python, so the loop over tiles has little."""
        cells, curvature, loss = self._table.cells, self._request.curvature, 0.0
        respond = likelihood.bernoulli if cells.binary else likelihood.poisson
        parts = [np.zeros((_size(panel.columns), _size(slot)), self._dtype) for slot in self.slots]
        sums: list[tuple[int, Array, Array, list[Array]]] = [
            (
                k,
                self._column_powers[: _size(slot), panel.points],
                self._row_powers[:, : _size(slot)],
                [],
            )
            for k, slot in enumerate(self.slots)
            if k >= first_slot
        ]
        squares = self._squares and self._squares.products(panel)
        for (rows, piece), logs in zip(panel.tiles, self._rates.products(panel), strict=True):
            if cells.cell_offsets is not None:
                logs += cells.cell_offsets[rows, panel.columns].T
            if squares:
                distances = self._distances(next(squares), rows, panel.columns)
                logs -= distances
            share, residuals, variances, shifts = respond(piece, logs, curvature)
            weights = [residuals] if variances is None else [residuals, variances]
            if squares:
                weights = self._steepened(weights, distances, rows, panel.columns)
            for k, column_powers, row_powers, by_row in sums:
                # Unlike dot, matmul keeps the interpreter's lock when its output is this small.
                by_row.append(column_powers.dot(weights[k]))
                parts[k] += weights[k] @ row_powers[rows]
            if shifts is not None:
                self.shifts[rows] = shifts.T
            loss += share
        rows = slice(panel.tiles[0].rows.start, panel.tiles[-1].rows.stop)
        for k, *_, by_row in sums:
            self.row_moments[self.slots[k], rows] += np.concatenate(by_row, axis=1)
        return loss, np.vstack([part.T for part in parts])

    def row_counts(self, stripe: Stripe) -> tuple[float, Floats]:
        """Counts that are kept apart turn the rates' sums into the residuals'. The rows' part."""
        rows, columns = self._exact.rows[:, stripe.rows], self._exact.columns[stripe.points]
        by_row = np.array([stripe.row_totals, *_products(stripe.counts, columns.T[2:])])
        self.counted_moments[:, stripe.rows] = by_row
        explained = np.vdot(by_row, rows[1:]) + stripe.column_totals @ columns[:, 0]
        if (offsets := self._table.cells.cell_offsets) is not None:
            explained += stripe.counts.multiply(offsets[stripe.rows]).sum()
        return -float(explained), np.empty((0, len(columns)))

    def column_counts(self, stripe: Stripe) -> tuple[float, Floats]:
        products = _products(stripe.transposed_counts, self._exact.rows[2:, stripe.rows])
        return 0.0, -np.array([stripe.column_totals, *products])

    def _distances(self, squares: Array, rows: slice, columns: slice) -> Array:
        if self._table.structure.tied_coordinates:
            _fill_diagonal(squares, rows, columns, self._request.smoothing**2)
        np.sqrt(squares, out=squares)
        return squares

    def _steepened(
        self, weights: list[Array], distances: Array, rows: slice, columns: slice
    ) -> list[Array]:
        """The distance's slope is (y - x) / d, so its sums need the weights over d and d^2."""
        if self._table.structure.tied_coordinates:
            _fill_diagonal(distances, rows, columns, np.inf)  # A point never leaves itself.
        residuals, *variances = weights
        for _ in range(2 * len(variances)):
            variances.append(variances[-1] / distances)
        return [residuals, np.divide(residuals, distances, out=distances), *variances]


def _size(part: slice) -> int:
    return int(part.stop - part.start)


def _fill_diagonal(tile: Array, rows: slice, columns: slice, value: float) -> None:
    """The table's own diagonal, where it crosses this tile."""
    first = max(rows.start, columns.start)
    np.fill_diagonal(tile[first - columns.start :, first - rows.start :], value)


def _powers(side: Floats, second: bool) -> Floats:
    """1, the coordinates, and then if wanted their products."""
    first = side.copy()
    first[0] = 1
    return np.vstack([line * first[k:] for k, line in enumerate(first)]) if second else first


def _products(matrix: Any, vectors: Floats) -> Iterable[Floats]:
    """SciPy's product with several vectors costs as much as three products with one."""
    return [matrix @ vector for vector in vectors] if len(vectors) < 3 else (matrix @ vectors.T).T


def _gradient(geometry: Geometry, moments: list[Floats], own: Floats) -> Floats:
    if geometry is Geometry.INNER_PRODUCT:
        return moments[0]
    pulls = moments[geometry is Geometry.DISTANCE]
    return np.vstack([moments[0][0], pulls[1:] - own * pulls[0]])


def _curvature(geometry: Geometry, moments: list[Floats], own: Floats) -> Floats:
    q = 1 + len(own)
    blocks = np.empty((q, q, own.shape[1]))
    k, other = np.triu_indices(q)
    blocks[k, other] = blocks[other, k] = moments[-1]
    if geometry is Geometry.INNER_PRODUCT:
        return blocks
    # From moments about the origin to moments about the point itself.
    blocks[1:] -= own[:, None] * blocks[0]
    blocks[:, 1:] -= own * blocks[:, :1]
    if geometry is Geometry.DISTANCE:
        _, pulls, plain, once, _ = moments
        blocks[0, 0] = plain[0]
        blocks[0, 1:] = blocks[1:, 0] = once[1:] - own * once[0]
        # Fisher's information misses the sharp bowl of a point that is drawn onto a kink.
        blocks[range(1, q), range(1, q)] += np.maximum(-pulls[0], 0)
    return blocks
