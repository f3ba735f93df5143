"""The slopes of the observed cells' log rates in the free parameters, as sparse matrices.

Effects that are minimised out follow the others, so slopes are taken about their group's mean.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, ratio, sums
from egm_core.kernels import by_layer
from egm_core.kernels.base import FINAL_SMOOTHING, Kernel
from egm_core.kernels.chain import Chain
from egm_core.kernels.dense.kernel import DenseKernel, second_derivatives
from egm_core.kernels.dense.linear import dense_hessian
from egm_core.kernels.directions import Directions
from egm_core.kernels.observed import Observed, observed_cells
from egm_core.model.cells import Places
from egm_core.model.pairs import Listed
from egm_core.model.parameters import Parameters
from egm_core.model.points import SIDES, Points

# The whole information matrix takes a few seconds at these sizes: to factor, and to add up.
_MOST_PARAMETERS = 2_500
_MOST_SLOPES = 30_000_000
_MOST_ON_A_GRID = 8_000_000  # Second derivatives. With their working copies, about 250 MB.
_SLOT_NUDGE = 1e-7  # Of a coordinate. It leaves a second derivative about seven digits.
_BAND_ENTRIES = 4_000_000  # Of cells times directions, in memory at once.
_LEAST_FILLED = 0.15  # From this share of entries that are not zero, dense arithmetic is quicker.


class Band(NamedTuple):
    cells: Observed
    weights: Floats  # Fisher's information in each log rate. A symmetric pair's is shared.
    sloping: Callable[[], Any]
    groups: Any  # (groups, cells): 1 where a cell is in a group whose effect is minimised out.

    @property
    def slopes(self) -> Any:
        """(cells, the rows' slots and then the columns')"""
        return self.sloping()

    @property
    def group_leverages(self) -> Floats:
        return ratio(self.weights, self.groups.T @ (self.groups @ self.weights))

    @property
    def group_means(self) -> Any:
        """(groups, slots)"""
        return self.groups.multiply(self.group_leverages).tocsr() @ self.slopes

    def in_parameters(self, to_slots: Any) -> "Band":
        """With its slopes in the free parameters."""
        return self._replace(sloping=cache(lambda: self.slopes @ to_slots))

    def sums(self, weights: Any) -> Any:
        """Of the slopes, under each row of a sparse (any, cells)."""
        plain = weights @ self.slopes
        if not self.groups.nnz:
            return plain
        return plain - _product(weights @ self.groups.T, self.group_means)

    def along(self, moves: Floats) -> Floats:
        """(cells, moves), from (slots, moves)."""
        plain = self.slopes @ moves
        means = self.groups @ (self.group_leverages[:, None] * plain)
        return np.asarray(plain - self.groups.T @ means if len(means) else plain)


class Jacobian:
    def __init__(self, kernel: Kernel, theta: Floats) -> None:
        self.kernel = kernel
        layout = kernel.layout
        cells = kernel.cells
        self.theta = theta
        points = layout.view(theta[None])
        profiled = kernel.profiled_effects(points) if kernel.predictor.effects.profiled else None
        self._points = points.at(0)
        self.parameters = Parameters.of(kernel.predictor, self._points, profiled)
        self.free = layout.stiffness == 0
        self.fits_in_memory = cells.n_observed * sum(kernel.predictor.widths) <= _MOST_SLOPES
        self.is_small = self.fits_in_memory and self.free.sum() <= _MOST_PARAMETERS

    def bands(self, width: int = 1) -> Iterator[Band]:
        """Each holds whole rows, and has room for `width` numbers for each cell."""
        width = max(width, sum(self.kernel.predictor.widths), 16)
        if len(self.kernel.cells.bands(_BAND_ENTRIES // width)) == 1:
            yield self._only_band
            return
        for part in observed_cells(self.kernel.cells, self.parameters, _BAND_ENTRIES // width):
            yield self.band(part)

    @cached_property
    def _only_band(self) -> Band:
        """A small table's is kept for every pass, and so is for reading only."""
        (part,) = observed_cells(self.kernel.cells, self.parameters, _BAND_ENTRIES)
        part.logs.flags.writeable = False
        return self.band(part)

    def band(self, part: Observed) -> Band:
        """Of some whole rows' cells."""
        problem = self.kernel.problem
        places = Places(part.i, part.j)
        size = len(part.i)
        groups = sparse.csr_array((0, size))
        if problem.predictor.effects.profiled and size:
            numbers = problem.cells.groups(places)
            groups = sparse.csr_array((np.ones(size), (numbers - numbers.min(), np.arange(size))))
        weights = problem.cells.weight * problem.likelihood.information(part.logs)
        return Band(part, weights, cache(partial(self.slopes_at, places)), groups)

    def slopes_at(self, places: Places, points: Points | None = None) -> Any:
        """Sparse, (places, slots). They need not be observed."""
        points = points or self._points
        x, y = points
        copies = self.kernel.cells.copy_of(places)
        size = len(places.rows)
        slopes = self.kernel.predictor.slopes(points, Listed(*places, copies), FINAL_SMOOTHING)
        rows = places.rows + np.arange(0, x.size, x.shape[1])[:, None]
        columns = copies + np.arange(x.size, x.size + y.size, y.shape[1])[:, None]
        values = np.vstack([side[:, 0] for side in slopes[0]]).T.ravel()
        starts = np.arange(size + 1) * (len(x) + len(y))
        entries = values, np.vstack([rows, columns]).T.ravel(), starts
        return sparse.csr_array(entries, (size, x.size + y.size))

    def in_slots(self, moves: Floats) -> Floats:
        """(slots, moves)"""
        sides = self.kernel.layout.view(moves)
        return np.vstack(
            [side.reshape(len(moves), side[0].size if len(moves) else 0).T for side in sides]
        )

    @cached_property
    def to_slots(self) -> Any:
        """Sparse, (slots, parameters)."""
        layout = self.kernel.layout
        return sparse.vstack([side.matrix(layout.size) for side in (layout.rows, layout.columns)])

    @cached_property
    def _dense(self) -> DenseKernel | None:
        """One matrix may be worth its grid, though each of a solver's steps was not."""
        kernel = self.kernel
        if isinstance(kernel, DenseKernel):
            return kernel
        cells = kernel.cells
        is_filled = cells.n_observed > _LEAST_FILLED * math.prod(cells.shape)
        is_plain = kernel.predictor.effects.copies == 1 and not kernel.predictor.effects.layers
        is_small = second_derivatives(kernel.layout) <= _MOST_ON_A_GRID
        return DenseKernel(kernel.problem) if is_filled and is_plain and is_small else None

    def information(self) -> Floats:
        """Fisher's, in the free parameters."""
        weighted = ((band, band.weights) for band in self.bands())
        if self._dense:
            return self._on_the_grid(self._dense, weighted)
        return self.cross_product(weighted)

    def cross_product(self, weighted: Iterable[tuple[Band, Floats]]) -> Floats:
        """Of the slopes in the free parameters, with a weight for each cell."""
        if self._dense and not self.kernel.predictor.effects.profiled:
            return self._on_the_grid(self._dense, weighted)
        return np.asarray(self.sparse_cross_product(weighted).toarray())

    def _on_the_grid(self, kernel: DenseKernel, weighted: Iterable[tuple[Band, Floats]]) -> Floats:
        """Far quicker than a list. It takes the groups' means under the same weights."""
        grid = np.zeros((1, *kernel.grid.shape))
        for band, weights in weighted:
            grid[0, band.cells.i, kernel.cells.copy_of(Places(*band.cells[:2]))] = weights
        chain = Chain(kernel.predictor, self._points.at(None), kernel.grid, FINAL_SMOOTHING)
        return dense_hessian(kernel.layout, kernel.hessian(chain, grid, None))[0, :]

    def layered_cross_products(self, weighings: list[Callable[[Band], Floats]]) -> list[Any]:
        """Sparse, and one for each way to weigh a band's cells. The table has layers."""
        folding = self.kernel.predictor.effects.folding
        n_slots = max(self.kernel.predictor.widths)
        if not (folding and folding.has_large_grids(self.kernel.cells, n_slots)):
            return [
                self.sparse_cross_product((band, weigh(band)) for band in self.bands()).tocsr()
                for weigh in weighings
            ]
        weights: list[Floats] = [np.zeros(folding.shape) for _ in weighings]
        for band in self.bands():
            positions = folding.positions(band.cells.i, band.cells.j)
            for folded, weigh in zip(weights, weighings, strict=True):
                folded.put(positions, weigh(band))
        return by_layer.cross_products(self.kernel.layout, self._points, folding, weights)

    def sparse_cross_product(self, weighted: Iterable[tuple[Band, Floats]]) -> Any:
        total: Any = 0
        for in_slots, weights in weighted:
            # There may be far more slots than parameters, and each product would go through all.
            band = in_slots.in_parameters(self.to_slots)
            left = band.slopes.multiply(weights[:, None]).T.tocsr()
            total += band.sums(left)
            # Under the information's own weights, the slopes' departures from their means sum to 0.
            if band.groups.nnz and weights is not band.weights:
                by_group = band.sums(band.groups.multiply(weights).tocsr())
                total -= _product(band.group_means.T, by_group)
        return total

    def hessian(self, band: Band, scores: Floats) -> Any:
        """Sparse: a band's share of the loss's. `scores` are its slopes in the cells' log rates."""
        information = self.sparse_cross_product([(band, band.weights)])
        if self.kernel.predictor.convex:
            return information
        places = Places(band.cells.i, band.cells.j)
        slopes = self.slopes_at(places)
        slots = slopes.indices.reshape(len(scores), -1)  # Each cell's, the row's first.
        n_slots = slopes.shape[1]
        bends = sparse.csr_array((n_slots, n_slots))
        for side, first in zip(SIDES, (0, len(self._points.rows)), strict=True):
            for slot in range(1, len(self._points[side])):  # The effects' slopes never change.
                nudged = self._points.copy()
                nudged[side][slot] += _SLOT_NUDGE
                entries = scores / _SLOT_NUDGE, (slots[:, first + slot], np.arange(len(scores)))
                by_slot = sparse.csr_array(entries, (n_slots, len(scores)))
                bends += by_slot @ (self.slopes_at(places, nudged) - slopes)
        return information + self.to_slots.T @ ((bends + bends.T) / 2 @ self.to_slots)

    def diagonal_in_parameters(self, diagonals: Floats) -> Floats:
        """(any, parameters), from the diagonals of matrices in the slots."""
        return np.asarray(diagonals @ self.to_slots.power(2))

    def leverages(self, found: Directions | None) -> Iterator[tuple[Band, Floats, Floats]]:
        """Each band, its cells' slopes along the exact directions, and their leverages.

        Unless all the directions are exact, each line's parameters are shared among its cells.
        """
        moves = np.zeros((0, len(self.free))) if found is None else found.sampled[: found.whole]
        shares = None if found and found.whole is None else self._shares()
        in_slots = self.in_slots(moves)
        weight = self.kernel.cells.weight
        for band in self.bands(len(moves)):
            along = band.along(in_slots) if len(moves) else np.zeros((len(band.weights), 0))
            per_weight = (
                shares.rows[band.cells.i] + shares.columns[band.cells.j]
                if shares
                else np.vecdot(along, along)
            )
            yield band, along, band.weights * per_weight / weight + band.group_leverages

    def _shares(self) -> Points:
        """Each line's free parameters over its information."""
        layout = self.kernel.layout
        cells = self.kernel.cells
        totals = [np.zeros(size) for size in cells.shape]
        for part in observed_cells(cells, self.parameters):
            weights = self.kernel.problem.likelihood.information(part.logs)
            for side, index in zip(totals, part[:2], strict=True):
                side += sums(index, weights, len(side))
        counts = self.free[layout.shared :].sum(), self.free[: layout.shared].sum()
        if layout.predictor.tied:
            counts = (self.free.sum() / (2 * cells.weight),) * 2
        return Points(
            *(
                ratio(count / np.full(len(side), len(side)), side)
                for count, side in zip(counts, totals, strict=True)
            )
        )


def _product(left: Any, right: Any) -> Any:
    """Of sparse matrices. Those of long groups, such as whole rows, are well filled."""
    if all(matrix.nnz > _LEAST_FILLED * math.prod(matrix.shape) for matrix in (left, right)):
        return sparse.csr_array(left.toarray() @ right.toarray())
    return left @ right
