"""A normal law of the rows' points, as weights on some nodes."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from egm_core.arrays import Floats

# An even grid converges on a posterior as exp(-2 (pi sd / spacing)^2), wherever that lies.
COARSEST = 0.8
_RADII = (6.0, 5.2, 4.8)  # By dimensions. A few in a million rows of the law lie further out.
GRIDDED = len(_RADII)
_MOST_NODES = 8_192
_SCATTERED, _COARSELY_SCATTERED = 4_096, 512  # In more dimensions, where no grid is affordable.


class Law(NamedTuple):
    """A point is mean + z @ root, with z standard normal."""

    mean: Floats
    root: Floats
    spacing: float = COARSEST  # Of the nodes in z.

    @classmethod
    def standard(cls, dimensions: int) -> "Law":
        return cls(np.zeros(dimensions), np.eye(dimensions))

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """z, (nodes, dimensions), and their log weights."""
        if len(self.mean) <= GRIDDED:
            return _grid(len(self.mean), self.spacing)
        return _scattered(
            len(self.mean), _SCATTERED if self.spacing < COARSEST else _COARSELY_SCATTERED
        )

    @property
    def finest(self) -> float:
        if (p := len(self.mean)) > GRIDDED:
            return COARSEST / 2
        ball = math.pi ** (p / 2) / math.gamma(p / 2 + 1)
        return float(_RADII[p - 1] * (ball / _MOST_NODES) ** (1 / p))

    def moved(self, before: Floats, after: Floats) -> "Law":
        """By the affine map that took some points, (dimensions, points), to others."""
        centre, shift = before.mean(axis=1), (after - before).mean(axis=1)
        change = np.linalg.lstsq(before.T - centre, (after - before).T - shift)[0]
        mean = self.mean + shift + (self.mean - centre) @ change
        return self._replace(mean=mean, root=self.root + self.root @ change)


@cache
def _scattered(dimensions: int, count: int) -> tuple[Floats, Floats]:
    """Roberts's additive sequence and its mirror image, scaled to have exactly unit covariance."""
    ratio = np.roots([1, *[0] * (dimensions - 1), -1, -1]).real.max()
    shares = (
        0.5 + np.arange(1, count // 2 + 1)[:, None] * ratio ** -np.arange(1.0, dimensions + 1)
    ) % 1
    z = np.vstack([ndtri(shares), -ndtri(shares)])
    return z @ np.linalg.inv(np.linalg.cholesky(z.T @ z / count)).T, np.full(count, -np.log(count))


def _grid(dimensions: int, spacing: float) -> tuple[Floats, Floats]:
    radius = _RADII[dimensions - 1]
    line = spacing * np.arange(-(radius // spacing), radius // spacing + 1)
    z = np.stack(np.meshgrid(*[line] * dimensions), axis=-1).reshape(-1, dimensions)
    z = z[np.vecdot(z, z) <= radius**2]
    logs = -np.vecdot(z, z) / 2
    return z, logs - np.log(np.exp(logs).sum())
