"""How a new point meets the fitted points of the other side: one for each of its cells.

Throughout, `points` are (newcomers, dimensions), and arrays by cell are (newcomers, cells).
"""

from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.likelihoods import Response
from egm_core.model.pairs import Grid, Listed
from egm_core.model.points import ROWS, Points
from egm_core.model.terms import GEOMETRIES, Effects, Map, Margin
from egm_core.schema.specification import Geometry
from egm_core.solver.separately import Derivatives

_ANY_CELLS = Grid(slice(0, 0), slice(0, 0))  # A geometry's formula asks nothing of them.


class Facing(ABC):
    has_one_basin: bool  # Whether a newcomer's loss is convex.
    is_kinked = False

    @abstractmethod
    def values(self, points: Floats, smoothing: float = 0.0) -> Floats:
        """The map's share of the log rates, but for what `left_to_effects` gives. A new array."""

    def left_to_effects(self, points: Floats) -> Floats | float:
        """(newcomers,): the part of that share which is the same in all of a newcomer's cells."""
        return 0.0

    @abstractmethod
    def derivatives(
        self, points: Floats, response: Response, smoothing: float
    ) -> tuple[Derivatives, Floats]:
        """Of the loss at fixed effects. With the log rates' slopes, (dimensions, any, cells)."""


class Linear(Facing):
    """The log rates are linear in the new point."""

    has_one_basin = True

    def __init__(self, slopes: Floats) -> None:
        """`slopes` is (cells, dimensions)."""
        self._slopes = slopes
        self._by_axis = np.ascontiguousarray(slopes.T)

    @cached_property
    def _products(self) -> Floats:
        """(cells, dimensions * dimensions)"""
        return (self._slopes[:, :, None] * self._slopes[:, None]).reshape(len(self._slopes), -1)

    def values(self, points: Floats, smoothing: float = 0.0) -> Floats:
        return points @ self._by_axis

    def derivatives(
        self, points: Floats, response: Response, smoothing: float
    ) -> tuple[Derivatives, Floats]:
        hessian = (response.curvatures @ self._products).reshape(*points.shape, -1)
        return Derivatives(response.slopes @ self._slopes, hessian), self._by_axis[:, None]


class ExpandedSquare(Linear):
    """A squared distance is linear in the new point, once its effects take up its own square."""

    def __init__(self, others: Floats, weights: Floats | None) -> None:
        super().__init__(others if weights is None else weights * others)
        self._constants = -np.vecdot(self._slopes, others) / 2

    def values(self, points: Floats, smoothing: float = 0.0) -> Floats:
        return np.asarray(super().values(points) + self._constants)

    def left_to_effects(self, points: Floats) -> Floats:
        """With weights it differs by layer, and then no effect is reported."""
        return np.asarray(-np.vecdot(points, points) / 2)


class Gaps(Facing):
    """A distance or its square, whose axes may be stretched in each cell."""

    has_one_basin = False

    def __init__(self, geometry: Geometry, others: Floats, weights: Floats | None) -> None:
        self._term = _term(geometry, others.shape[1])
        self.is_kinked = self._term.kinked
        stretches = np.ones(others.shape) if weights is None else np.sqrt(np.abs(weights))
        self._squares = stretches**2
        self._stretches = stretches.T[:, None]
        self._others = (stretches * others).T[:, None]

    def _stretched(self, points: Floats) -> Floats:
        return points.T[:, :, None] * self._stretches

    def values(self, points: Floats, smoothing: float = 0.0) -> Floats:
        return self._term.values(self._stretched(points), self._others, _ANY_CELLS, smoothing)

    def derivatives(
        self, points: Floats, response: Response, smoothing: float
    ) -> tuple[Derivatives, Floats]:
        stretched = self._stretched(points)
        out = Points(np.empty(stretched.shape), np.empty(stretched.shape))
        bends = self._term.slopes(stretched, self._others, _ANY_CELLS, smoothing, out)
        slopes = out.rows * self._stretches
        residuals = response.slopes
        curvatures = response.curvatures
        if bends.along is not None:
            curvatures = curvatures + residuals * bends.along
        hessian = np.einsum("kij,lij->ikl", slopes * curvatures, slopes)
        (flattening,) = (bend.values for bend in bends.diagonal if bend.sides == (ROWS, ROWS))
        np.einsum("ikk->ik", hessian)[...] += (residuals * flattening) @ self._squares
        return Derivatives(np.vecdot(slopes, residuals).T, hessian), slopes


def facing_of(
    geometry: Geometry, others: Floats, weights: Floats | None, *, has_effects: bool
) -> Facing:
    """`others` is (cells, dimensions), and so are the `weights` of the axes in scaled layers."""
    others = np.where(np.isnan(others), 0, others)
    if geometry is Geometry.INNER_PRODUCT or not others.shape[1]:
        return Linear(others if weights is None else weights * others)
    if geometry is Geometry.SQUARED_DISTANCE and has_effects:
        return ExpandedSquare(others, weights)
    return Gaps(geometry, others, weights)


def interactions(geometry: Geometry, x: Floats, y: Floats, weights: Floats | None) -> Floats:
    """(pairs,): the map's share of the log rate of x[k] with y[k]. All are (pairs, dimensions)."""
    n_pairs, dimensions = x.shape
    term = _term(geometry, dimensions)
    pairs = Listed(*np.zeros((2, n_pairs), dtype=int))
    rows, columns = x.T[:, None], y.T[:, None]
    if weights is None:
        return term.values(rows, columns, pairs, 0.0)[0, :]
    if term.sums_over_axes:
        by_axis = term.values(rows[:, None], columns[:, None], pairs, 0.0)[:, 0]
        return np.asarray((weights.T * by_axis).sum(axis=0))
    stretches = np.sqrt(np.abs(weights.T[:, None]))
    return term.values(stretches * rows, stretches * columns, pairs, 0.0)[0, :]


@cache
def _term(geometry: Geometry, dimensions: int) -> Map:
    """For its formula alone."""
    no_effects = Margin(0, False)
    return GEOMETRIES[geometry](Effects((no_effects, no_effects)), dimensions)
