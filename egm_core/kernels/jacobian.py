"""The slopes of the observed cells' log rates in the free parameters, as sparse matrices.

Effects that are minimised out follow the others, so slopes are taken about their group's mean.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Mask, ratio, sums
from egm_core.kernels.base import FINAL_SMOOTHING, Kernel
from egm_core.kernels.observed import Observed, observed_cells
from egm_core.model.cells import Places
from egm_core.model.pairs import Listed
from egm_core.model.parameters import Parameters
from egm_core.model.points import Points

# The whole information matrix takes a few seconds at these sizes: to factor, and to add up.
_MOST_PARAMETERS, _MOST_SLOPES = 2_500, 30_000_000
_MOST_IN_LAYERS = 6_000  # There, nothing else gives the errors of what the layers share.
_BAND_ENTRIES = 4_000_000  # Of cells times directions, in memory at once.
_EMPTY = 1e-13  # A diagonal entry below this share of the largest is rounding error.
_FLAT = 1e-10  # So is an eigenvalue below this, at a diagonal of ones.


class Directions(NamedTuple):
    sampled: Floats  # (rank, parameters). Their outer products add up to the covariance.
    flat: Floats  # Those along which the fit does not change.
    whole: int | None = None  # Only so many of the first are exact, if the rest are a sample.

    @classmethod
    def of(cls, information: Floats, free: Mask, flat: float = _FLAT) -> "Directions":
        matrix = information[np.ix_(free, free)]
        diagonal, largest = matrix.diagonal(), matrix.diagonal().max(initial=0)
        scale = np.sqrt(np.where(diagonal > _EMPTY * largest, diagonal, max(largest, 1)))
        values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
        every, real = np.zeros((len(matrix), len(free))), values > flat
        every[:, free] = vectors.T / scale
        return cls(every[real] / np.sqrt(values[real, None]), every[~real])


class Band(NamedTuple):
    cells: Observed
    weights: Floats  # Fisher's information in each log rate. A symmetric pair's is shared.
    slopes: Any  # (cells, the rows' slots and then the columns')
    groups: Any  # (groups, cells): 1 where a cell is in a group whose effect is minimised out.

    @property
    def group_leverages(self) -> Floats:
        return ratio(self.weights, self.groups.T @ (self.groups @ self.weights))

    def along(self, moves: Floats) -> Floats:
        """(cells, moves), from (slots, moves)."""
        plain = self.slopes @ moves
        means = self.groups @ (self.group_leverages[:, None] * plain)
        return np.asarray(plain - self.groups.T @ means if len(means) else plain)


class Jacobian:
    def __init__(self, kernel: Kernel, theta: Floats) -> None:
        self.kernel, layout, cells = kernel, kernel.layout, kernel.cells
        points = layout.view(theta[None])
        profiled = kernel.profiled_effects(points) if kernel.predictor.effects.profiled else None
        self._points = points.at(0)
        self.parameters = Parameters.of(kernel.predictor, self._points, profiled)
        self.free = layout.stiffness == 0
        slopes = cells.n_observed * sum(kernel.predictor.widths)
        layered = kernel.predictor.effects.layers and layout.ridge.any()
        most = _MOST_IN_LAYERS if layered else _MOST_PARAMETERS
        self.is_small = self.free.sum() <= most and slopes <= _MOST_SLOPES

    def bands(self, width: int = 1) -> Iterator[Band]:
        """Each holds whole rows, and has room for `width` numbers for each cell."""
        problem, (x, y) = self.kernel.problem, self._points
        cells, width = problem.cells, max(width, len(x) + len(y), 16)
        for part in observed_cells(cells, self.parameters, _BAND_ENTRIES // width):
            places, size = Places(part.i, part.j), len(part.i)
            copies = cells.copy_of(places)
            slopes = problem.predictor.slopes(
                self._points, Listed(*places, copies), FINAL_SMOOTHING
            )[0]
            rows = part.i + np.arange(0, x.size, x.shape[1])[:, None]
            columns = copies + np.arange(x.size, x.size + y.size, y.shape[1])[:, None]
            entries = (
                np.vstack([side[:, 0] for side in slopes]).T.ravel(),
                np.vstack([rows, columns]).T.ravel(),
            )
            starts = np.arange(size + 1) * (len(x) + len(y))
            groups = sparse.csr_array((0, size))
            if problem.predictor.effects.profiled and size:
                numbers = cells.groups(places)
                groups = sparse.csr_array(
                    (np.ones(size), (numbers - numbers.min(), np.arange(size)))
                )
            weights = cells.weight * problem.likelihood.information(part.logs)
            yield Band(
                part, weights, sparse.csr_array((*entries, starts), (size, x.size + y.size)), groups
            )

    def in_slots(self, moves: Floats) -> Floats:
        """(slots, moves)"""
        sides = self.kernel.layout.view(moves)
        return np.vstack(
            [side.reshape(len(moves), side[0].size if len(moves) else 0).T for side in sides]
        )

    def information(self) -> Floats:
        """Fisher's, in the free parameters."""
        layout, total = self.kernel.layout, 0
        for band in self.bands():
            weighted = band.slopes.multiply(band.weights[:, None]).tocsr()
            total += band.slopes.T @ weighted
            if band.groups.shape[0]:
                shared, inverses = (
                    band.groups @ weighted,
                    ratio(np.ones(1), band.groups @ band.weights),
                )
                total -= shared.T @ shared.multiply(inverses[:, None])
        to_slots = sparse.vstack(
            [side.matrix(layout.size) for side in (layout.rows, layout.columns)]
        )
        return np.asarray((to_slots.T @ (total @ to_slots)).toarray())

    def leverages(self, found: Directions | None) -> Iterator[tuple[Band, Floats, Floats]]:
        """Each band, its cells' slopes along the exact directions, and their leverages.

        Unless all the directions are exact, each line's parameters are shared among its cells.
        """
        moves = np.zeros((0, len(self.free))) if found is None else found.sampled[: found.whole]
        shares = None if found and found.whole is None else self._shares()
        in_slots, weight = self.in_slots(moves), self.kernel.cells.weight
        for band in self.bands(len(moves)):
            along = band.along(in_slots) if len(moves) else np.zeros((len(band.weights), 0))
            own = (
                shares.rows[band.cells.i] + shares.columns[band.cells.j]
                if shares
                else np.vecdot(along, along)
            )
            yield band, along, band.weights * own / weight + band.group_leverages

    def _shares(self) -> Points:
        """Each line's free parameters over its information."""
        layout, cells = self.kernel.layout, self.kernel.cells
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
