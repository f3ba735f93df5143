"""The sweep of a table whose absent cells are zeros: matrix products over cache-sized tiles.

A product's slopes are linear in (1, the other side's factors). So each derivative follows from
weighted sums of those and of their products, which are matrix products too.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, pieces
from egm_core.kernels.swept.moments import Moments
from egm_core.kernels.swept.sums import Request, Sums
from egm_core.kernels.swept.tiling import Panel, Stripe, Tiling
from egm_core.model.likelihoods import NOTHING
from egm_core.model.points import COLUMNS, ROWS, SIDES, Points
from egm_core.model.predictor import Predictor, Seat
from egm_core.model.problem import Problem
from egm_core.model.terms import Product
from egm_core.runtime.threads import ALONE, Crew

_PIECE_COUNTS = 100_000  # Their working copies stay in the cache.
_FEWEST_VECTORS = 3  # SciPy's product with several vectors costs as much as this many with one.


def suits(predictor: Predictor) -> bool:
    """Each term that has slots must be a product, and only one may have a kink."""
    terms = [seat.term for seat in predictor.seats]
    products = all(term.is_product or term.widths == (0, 0) for term in terms)
    return products and sum(term.kinked for term in terms) <= 1


class _Factors(NamedTuple):
    """Two matrices whose product is wanted, one tile at a time."""

    columns: Floats  # (m, k): the constants, ones, and then the factors.
    rows: Floats  # (k, n): ones, the constants, and then the factors.

    @classmethod
    def of(cls, products: list[Product], start: Points) -> "_Factors":
        a, b = (
            sum((product.constants[side] for product in products if product.constants), start[side])
            for side in SIDES
        )
        x, y = ([product.factors[side] for product in products] for side in SIDES)
        columns = np.vstack([b, np.ones(len(b)), *y])
        return cls(np.ascontiguousarray(columns.T), np.vstack([np.ones(len(a)), a, *x]))

    def cast(self, dtype: Any) -> "_Factors":
        return _Factors(*(side.astype(dtype, copy=False) for side in self))

    def products(self, panel: Panel) -> Iterator[Floats]:
        """Each tile's, in the place of the one before."""
        left = self.columns[panel.points]
        *others, last = (tile.rows for tile in panel.tiles)
        whole = np.empty((len(left), _size(panel.tiles[0].rows)), left.dtype)
        for rows in others:
            yield np.matmul(left, self.rows[:, rows], whole)
        shorter = whole.reshape(-1)[: len(left) * _size(last)].reshape(len(left), -1)
        yield np.matmul(left, self.rows[:, last], shorter)


class TileSweep:
    def __init__(self, problem: Problem, crew: Crew) -> None:
        self.cells = cells = problem.cells
        self.loss = problem.likelihood.sparse
        terms = [seat.term for seat in problem.predictor.seats]
        # Where a log rate is a product of two factors, the counts enter through sparse products.
        plain = all(term.is_product and not term.kinked for term in terms)
        apart = plain and bool(self.loss.count_slope)
        profiled = problem.predictor.effects.profiled
        self.tiling = Tiling(cells, crew, counts_apart=apart, profiled=profiled)
        self.set_aside = Points(
            np.where(cells.rows.live.any(axis=1), 0, NOTHING),
            np.where(cells.columns.live.T.ravel(), 0, NOTHING),
        )
        parts = [cells.counts[part] for part in pieces(0, len(cells.counts), _PIECE_COUNTS)]
        self.constant = float(sum(crew.in_order(self.loss.constant, parts)))
        self.cancelling = abs(self.constant)

    def __call__(self, request: Request) -> Sums:
        one = _Pass(self, request)
        tiling = self.tiling
        loss = 0.0
        rows, columns = one.moments
        # The counts' products are short and run no Python, so they fill the gaps between threads.
        kinds = [one.sweep, *([one.row_counts, one.column_counts] if tiling.counts_apart else [])]
        jobs = [(kind, stripe) for stripe in tiling.stripes for kind in kinds]
        crew = request.crew if len(tiling.stripes) > 1 else ALONE
        outcomes = crew.in_order(lambda job: job[0](job[1]), jobs)
        for (_, stripe), (share, sums) in zip(jobs, outcomes, strict=True):
            loss += share
            columns.sums[: len(sums), stripe.points] += sums
        rows.sums[: len(one.counted_sums)] += one.counted_sums
        loss += self.loss.remainder(rows.sums[0].sum()) + self.constant
        curvature = Points(rows.curvature(), columns.curvature()) if request.curvature else None
        return Sums(loss, Points(rows.gradient(), columns.gradient()), curvature, one.shifts)


class _Pass:
    """One sweep. Threads share it, and each writes only to its own stripes' rows."""

    def __init__(self, table: TileSweep, request: Request) -> None:
        self._table = table
        self._request = request
        points = request.points
        smoothing = request.smoothing
        self._dtype: Any = np.float32 if request.single else np.float64
        rounding = float(np.finfo(self._dtype).eps)
        seats = request.predictor.seats
        plain: list[tuple[Seat, Product]] = []
        kinked: list[tuple[Seat, Product]] = []
        for seat in seats:
            if seat.term.is_product:
                product = seat.term.product(*seat.of(points), smoothing, rounding)
                (kinked if seat.term.kinked else plain).append((seat, product))
        self._others = [seat for seat in seats if not seat.term.is_product]
        self._exact = _Factors.of([product for _, product in plain], table.set_aside)
        self._logs = self._exact.cast(self._dtype)
        self._kinked = None
        for seat, product in kinked:
            factors = _Factors.of([product], Points(*(0 * side for side in table.set_aside)))
            self._kinked = seat.term, factors.cast(self._dtype)
        strands = [strand for strand in (plain, kinked) if strand]
        self.moments = [Moments(side, points, strands, request.curvature) for side in SIDES]
        # Tiles are (columns, rows), so these meet them with no transposing.
        self._features: tuple[list[Floats], list[Floats]] = (
            [features.astype(self._dtype) for features in self.moments[ROWS].features],
            [
                features.T.astype(self._dtype, order="C")
                for features in self.moments[COLUMNS].features
            ],
        )
        self.counted_sums = np.zeros((len(self._features[ROWS][0]), points.rows.shape[1]))
        self.shifts = np.zeros(table.cells.totals.shape)

    def sweep(self, stripe: Stripe) -> tuple[float, Floats]:
        """Its share of the loss, and of the columns' sums."""
        tiling = self._table.tiling
        rows, columns = self.moments
        # If the curvatures are the residuals, one set of sums holds both.
        only_zeros = tiling.counts_apart and not tiling.profiled
        same = self._request.curvature and only_zeros and self._table.loss.zeros_curve_as_they_slope
        losses, parts = zip(*(self._panel(panel, same) for panel in stripe.panels), strict=True)
        sums = np.hstack(parts)
        if same:
            for side, moments in ((rows.sums[:, stripe.rows], rows), (sums, columns)):
                side[moments.runs[0]] = side[moments.runs[1]][: _size(moments.runs[0])]
        return sum(losses), sums

    def _panel(self, panel: Panel, first: int) -> tuple[float, Floats]:
        """Threads stall each other while they run Python, so the loop over tiles has little."""
        request = self._request
        loss = 0.0
        of_columns, of_rows = self._features
        parts = [
            np.zeros((_size(panel.points), features.shape[1]), self._dtype) for features in of_rows
        ]
        wanted: list[tuple[int, Floats, Floats, list[Floats]]] = [
            (k, of_columns[k][:, panel.points], of_rows[k], []) for k in range(first, len(parts))
        ]
        kinks = self._kinked and self._kinked[1].products(panel)
        for tile, logs in zip(panel.tiles, self._logs.products(panel), strict=True):
            for seat in self._others:
                x, y = tile.grid.spread(seat.of(request.points))
                logs += seat.term.values(x, y, tile.grid, request.smoothing).T
            if self._kinked and kinks:
                term = self._kinked[0]
                products = next(kinks)
                divisors = term.add_kinked(products.T, logs.T, tile.grid, request.smoothing).T
            if len(tile.missing):
                logs.reshape(-1)[tile.missing] = NOTHING
            share, residuals, curvatures, shifts = self._table.loss.share(
                logs, tile.counts, tile.groups, curvature=request.curvature
            )
            weights = [residuals, curvatures] if request.curvature else [residuals]
            if kinks:  # In the order that `Moments` has.
                for _ in range(2 * request.curvature):
                    weights.append(weights[-1] / divisors)
                weights.insert(1, np.divide(residuals, divisors, out=divisors))
            for k, column_features, row_features, by_row in wanted:
                # Unlike dot, matmul keeps the interpreter's lock when its output is this small.
                by_row.append(column_features.dot(weights[k]))
                parts[k] += weights[k] @ row_features[tile.rows]
            if shifts is not None:
                self.shifts[tile.rows] = shifts.T
            loss += share
        rows = slice(panel.tiles[0].rows.start, panel.tiles[-1].rows.stop)
        moments = self.moments[ROWS]
        for k, *_, by_row in wanted:
            moments.sums[moments.runs[k], rows] += np.concatenate(by_row, axis=1)
        return loss, np.vstack([part.T for part in parts])

    def row_counts(self, stripe: Stripe) -> tuple[float, Floats]:
        """Counts that are kept apart add their slopes to those of the zeros. The rows' part."""
        rows = self._exact.rows[:, stripe.rows]
        columns = self._exact.columns[stripe.points]
        by_row = np.array([stripe.row_totals, *_products(stripe.counts, columns.T[2:])])
        slope = self._table.loss.count_slope
        self.counted_sums[:, stripe.rows] = slope * by_row
        counted_logs = np.vdot(by_row, rows[1:]) + stripe.column_totals @ columns[:, 0]
        return slope * float(counted_logs), np.empty((0, len(columns)))

    def column_counts(self, stripe: Stripe) -> tuple[float, Floats]:
        """The columns' part of the same. The rows' has all of the loss."""
        products = _products(stripe.transposed_counts, self._exact.rows[2:, stripe.rows])
        return 0.0, self._table.loss.count_slope * np.array([stripe.column_totals, *products])


def _size(part: slice) -> int:
    return int(part.stop - part.start)


def _products(matrix: Any, vectors: Floats) -> Iterable[Floats]:
    if len(vectors) < _FEWEST_VECTORS:
        return [matrix @ vector for vector in vectors]
    products: Floats = (matrix @ vectors.T).T
    return products
