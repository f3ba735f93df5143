"""A normal law of the rows' points, as weights on some nodes."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from egm_core.arrays import Floats

# An even grid converges on a posterior as exp(-2 (pi sd / spacing)^2), wherever that lies.
COARSEST_SPACING = 0.8
_RADII = (6.0, 5.2, 4.8)  # By dimensions. A few in a million rows of the law lie further out.
MOST_GRID_DIMENSIONS = len(_RADII)  # In more, no grid is affordable and nodes are quasi-random.
_MOST_GRID_NODES = 8_192  # An evaluation's cost is proportional to them.
_FINE_QUASI_RANDOM_NODES = 4_096  # For the answer.
_COARSE_QUASI_RANDOM_NODES = 512  # Enough to find its basin.


class Law(NamedTuple):
    """A point is mean + z @ root, with z standard normal."""

    mean: Floats  # (dimensions,)
    root: Floats  # (dimensions, dimensions): the covariance is root.T @ root.
    spacing: float = COARSEST_SPACING  # Of the nodes in z.

    @classmethod
    def standard(cls, dimensions: int) -> "Law":
        return cls(np.zeros(dimensions), np.eye(dimensions))

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """z, (nodes, dimensions), and their log weights."""
        dimensions = len(self.mean)
        if dimensions <= MOST_GRID_DIMENSIONS:
            return _grid(dimensions, self.spacing)
        if self.spacing < COARSEST_SPACING:
            return _quasi_random(dimensions, _FINE_QUASI_RANDOM_NODES)
        return _quasi_random(dimensions, _COARSE_QUASI_RANDOM_NODES)

    @property
    def finest(self) -> float:
        """The least spacing that is affordable."""
        dimensions = len(self.mean)
        if dimensions > MOST_GRID_DIMENSIONS:
            return COARSEST_SPACING / 2  # Any below the coarsest gives the same nodes.
        unit_ball = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
        return float(_RADII[dimensions - 1] * (unit_ball / _MOST_GRID_NODES) ** (1 / dimensions))

    def moved(self, before: Floats, after: Floats) -> "Law":
        """By the affine map that took some points, (dimensions, points), to others."""
        centre = before.mean(axis=1)
        shift = (after - before).mean(axis=1)
        change = np.linalg.lstsq(before.T - centre, (after - before).T - shift)[0]
        mean = self.mean + shift + (self.mean - centre) @ change
        return self._replace(mean=mean, root=self.root + self.root @ change)


@cache
def _quasi_random(dimensions: int, n_nodes: int) -> tuple[Floats, Floats]:
    """Roberts's additive sequence and its mirror image, scaled to have exactly unit covariance."""
    # The generalised golden ratio solves x^(dimensions + 1) = x + 1.
    golden_ratio = np.roots([1, *[0] * (dimensions - 1), -1, -1]).real.max()
    increments = golden_ratio ** -np.arange(1.0, dimensions + 1)
    uniform = (0.5 + np.arange(1, n_nodes // 2 + 1)[:, None] * increments) % 1
    z = np.vstack([ndtri(uniform), -ndtri(uniform)])
    whitening = np.linalg.inv(np.linalg.cholesky(z.T @ z / n_nodes)).T
    return z @ whitening, np.full(n_nodes, -np.log(n_nodes))


def _grid(dimensions: int, spacing: float) -> tuple[Floats, Floats]:
    """The nodes of an even grid that lie within a ball, weighted by the normal density."""
    radius = _RADII[dimensions - 1]
    axis = spacing * np.arange(-(radius // spacing), radius // spacing + 1)
    z = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    z = z[np.vecdot(z, z) <= radius**2]
    log_densities = -np.vecdot(z, z) / 2
    return z, log_densities - np.log(np.exp(log_densities).sum())
