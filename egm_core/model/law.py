"""A normal law of the rows' points, as weights on some nodes."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from egm_core.arrays import Floats
from egm_core.model.background import Background

# An even grid converges on a posterior as exp(-2 (pi sd / spacing)^2), wherever that lies.
COARSEST_SPACING = 0.8
_RADII = (6.0, 5.2, 4.8)  # By dimensions. A few in a million rows of the law lie further out.
MOST_GRID_DIMENSIONS = len(_RADII)  # In more, no grid is affordable and nodes are quasi-random.
_MOST_GRID_NODES = 8_192  # An evaluation's cost is proportional to them.
_FINE_QUASI_RANDOM_NODES = 4_096  # For the answer.
_COARSE_QUASI_RANDOM_NODES = 512  # Enough to find its basin.
_MOST_REACHES = (3.0, 2.0, 1.5)  # By dimensions, and the last for more. Reach costs resolution.
_TAILS = 0.8  # A group's own tails need only this share of the usual radius.
LEAST_VARIANCE = 0.05**2  # Of a group, in z. It keeps a group that has no spread on a smooth law.


class Populations(NamedTuple):
    """How the rows' laws differ, in z. A row's mean is its group's + covariates @ slopes."""

    means: Floats  # (groups, dimensions)
    covariances: Floats  # (groups, dimensions, dimensions)
    slopes: Floats  # (covariates, dimensions)

    @classmethod
    def alike(cls, background: Background, dimensions: int) -> "Populations":
        """Each is standard normal."""
        n_groups = len(background.shares)
        return cls(
            np.zeros((n_groups, dimensions)),
            np.tile(np.eye(dimensions), (n_groups, 1, 1)),
            np.zeros((len(background.centre), dimensions)),
        )

    def means_of(self, rows: Background) -> Floats:
        """(rows, dimensions)"""
        return self.means[rows.groups] + rows.covariates @ self.slopes

    def resolved(self) -> "Populations":
        """With no less than the least variance in any direction."""
        values, vectors = np.linalg.eigh(self.covariances)
        covariances = vectors * values.clip(LEAST_VARIANCE)[:, None] @ vectors.mT
        return self._replace(covariances=covariances)


class Law(NamedTuple):
    """A point is mean + z @ root, with z standard normal unless there are `populations`."""

    mean: Floats  # (dimensions,)
    root: Floats  # (dimensions, dimensions): the covariance is root.T @ root.
    spacing: float = COARSEST_SPACING  # Of the nodes in z.
    reach: float = 1.0  # The nodes go this many times as far out as a standard normal needs.
    populations: Populations | None = None

    @classmethod
    def standard(cls, dimensions: int) -> "Law":
        return cls(np.zeros(dimensions), np.eye(dimensions))

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """z, (nodes, dimensions), and their log weights."""
        dimensions = len(self.mean)
        if dimensions <= MOST_GRID_DIMENSIONS:
            return _grid(dimensions, self.spacing, self.reach)
        if self.spacing < COARSEST_SPACING:
            return _quasi_random(dimensions, _FINE_QUASI_RANDOM_NODES, self.reach)
        return _quasi_random(dimensions, _COARSE_QUASI_RANDOM_NODES, self.reach)

    @property
    def finest(self) -> float:
        """The least spacing that is affordable."""
        dimensions = len(self.mean)
        if dimensions > MOST_GRID_DIMENSIONS:
            return COARSEST_SPACING / 2  # Any below the coarsest gives the same nodes.
        unit_ball = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
        radius = self.reach * _RADII[dimensions - 1]
        return float(radius * (unit_ball / _MOST_GRID_NODES) ** (1 / dimensions))

    def of_groups(self) -> tuple[Floats, Floats]:
        """Each group's mean and covariance. With no populations there is one group."""
        if not self.populations:
            return self.mean[None], (self.root.T @ self.root)[None]
        means, covariances, _ = self.populations
        return self.mean + means @ self.root, self.root.T @ covariances @ self.root

    def pooled(self, background: Background | None) -> tuple[Floats, Floats]:
        """The groups' mean, and their mean covariance."""
        means, covariances = self.of_groups()
        shares = background.shares if background and self.populations else np.ones(1)
        return shares @ means, covariances.T @ shares

    def of_all(self, rows: Background | None, weights: Floats) -> tuple[Floats, Floats]:
        """The mean and the covariance of these rows' points, taken together."""
        if not (rows and self.populations):
            return self.pooled(None)
        means = self.mean + self.populations.means_of(rows) @ self.root
        covariances = self.of_groups()[1]
        of_groups = np.bincount(rows.groups, weights, len(covariances))
        within = np.average(covariances, axis=0, weights=of_groups)
        between = np.cov(means.T, aweights=weights, bias=True)
        return np.average(means, axis=0, weights=weights), within + between

    def drawn(self, rows: Background | None, n_rows: int, random: np.random.Generator) -> Floats:
        """(rows, dimensions): a point for each."""
        z = random.normal(size=(n_rows, len(self.mean)))
        if rows and self.populations:
            factors = np.linalg.cholesky(self.populations.covariances)[rows.groups]
            z = self.populations.means_of(rows) + np.vecdot(factors, z[:, None])
        return self.mean + z @ self.root

    def needed_reach(self, rows: Background | None) -> float:
        """For the nodes to cover every group, as far as that is affordable."""
        if not (rows and self.populations):
            return 1.0
        means, covariances, slopes = self.populations
        explained = (rows.values @ slopes)[rows.lines] - rows.centre @ slopes
        covariances = covariances + explained.T @ explained / len(explained)
        spreads = np.sqrt(np.linalg.eigvalsh(covariances)[:, -1])
        position = min(len(self.mean), MOST_GRID_DIMENSIONS) - 1
        needed = np.linalg.norm(means, axis=1) / _RADII[position] + _TAILS * spreads
        return float(needed.max().clip(1, _MOST_REACHES[position]))

    def in_frame(self, frame: "Reframing") -> "Law":
        return self._replace(mean=frame.of(self.mean), root=self.root @ frame.matrix)

    def moved(self, before: Floats, after: Floats) -> "Law":
        """By the affine map that took some points, (dimensions, points), to others."""
        centre = before.mean(axis=1)
        shift = (after - before).mean(axis=1)
        change = np.linalg.lstsq(before.T - centre, (after - before).T - shift)[0]
        mean = self.mean + shift + (self.mean - centre) @ change
        return self._replace(mean=mean, root=self.root + self.root @ change)


class Reframing(NamedTuple):
    """New coordinates for the rows' points: (x - origin) @ matrix."""

    origin: Floats
    matrix: Floats

    def of(self, points: Floats) -> Floats:
        return (points - self.origin) @ self.matrix


class MapAtHand(NamedTuple):
    """What a family sees of a fit, to choose the frame in which it is reported."""

    points: Floats  # (the table's columns, dimensions), NaN for those that were set aside.
    effects: Floats  # Theirs.
    law: Law
    background: Background | None
    nearby: Floats | None  # The `points` of a fit whose axes are to be followed.


@lru_cache
def _quasi_random(dimensions: int, n_nodes: int, reach: float) -> tuple[Floats, Floats]:
    """Roberts's additive sequence and its mirror image, scaled to have exactly unit covariance."""
    # The generalised golden ratio solves x^(dimensions + 1) = x + 1.
    golden_ratio = np.roots([1, *[0] * (dimensions - 1), -1, -1]).real.max()
    increments = golden_ratio ** -np.arange(1.0, dimensions + 1)
    uniform = (0.5 + np.arange(1, n_nodes // 2 + 1)[:, None] * increments) % 1
    z = np.vstack([ndtri(uniform), -ndtri(uniform)])
    whitening = np.linalg.inv(np.linalg.cholesky(z.T @ z / n_nodes)).T
    z = z @ whitening
    # Spread further, they are weighted by the normal density over that of their own law.
    log_ratios = (1 - reach**2) * np.vecdot(z, z) / 2
    return reach * z, log_ratios - np.log(np.exp(log_ratios).sum())


@lru_cache
def _grid(dimensions: int, spacing: float, reach: float) -> tuple[Floats, Floats]:
    """The nodes of an even grid that lie within a ball, weighted by the normal density."""
    radius = reach * _RADII[dimensions - 1]
    axis = spacing * np.arange(-(radius // spacing), radius // spacing + 1)
    z = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    z = z[np.vecdot(z, z) <= radius**2]
    log_densities = -np.vecdot(z, z) / 2
    return z, log_densities - np.log(np.exp(log_densities).sum())
