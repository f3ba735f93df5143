"""A fitted model in the table's own order: as arrays to compute with, and as it is reported."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from egm_core.arrays import Floats, Indices, any_in_row, listed, listed_points
from egm_core.data.checks import Labels
from egm_core.schema.base import Report
from egm_core.schema.specification import Geometry


class Weights(Report):
    """A point is the intercept plus each covariate, in its own units, times its slopes."""

    names: list[str]
    intercept: list[float]
    slopes: list[list[float] | None]
    """For each covariate, one for each axis. Null if it is constant or repeats the others."""


class Side(Report):
    """The rows or the columns. Null marks what the data do not determine."""

    labels: list[str]
    coordinates: list[list[float] | None]
    effects: list[float | None] | None
    """On the log scale; 0 when the effects are off, and null when they differ by block."""
    blocks: list[str] | None = None
    """Each label's block, if this side is partitioned."""
    block_effects: dict[str, list[float | None]] | None = None
    """For each block of the other side, each label's effect in it."""
    weights: Weights | None = None
    """If the points are linear in covariates."""


class Placement(NamedTuple):
    """One side. NaN marks what the data do not determine."""

    labels: Labels
    coordinates: Floats  # (labels, dimensions)
    effects: Floats  # (labels, the other side's blocks)
    blocks: Indices
    block_names: Labels | None
    weights: Weights | None = None

    @property
    def points(self) -> list[list[float] | None]:
        """For a report."""
        return listed_points(self.coordinates)


@dataclass(frozen=True)
class Parameters:
    geometry: Geometry
    main_effect: float
    rows: Placement
    columns: Placement

    def transposed(self) -> Self:
        return replace(self, rows=self.columns, columns=self.rows)

    def take(self, rows: Indices, columns: Indices) -> Self:
        """Some of the lines, to compute with. Their labels are not carried along."""
        first, second = (
            Placement(
                (), side.coordinates[kept], side.effects[kept], side.blocks[kept], side.block_names
            )
            for side, kept in ((self.rows, rows), (self.columns, columns))
        )
        return replace(self, rows=first, columns=second)

    def log_rates(self, rows: slice = slice(None)) -> Floats:
        """Of some rows' cells, without the offsets."""
        x, y, a, b = (
            self.rows.coordinates[rows],
            self.columns.coordinates,
            self.rows.effects[rows],
            self.columns.effects,
        )
        if self.geometry is Geometry.INNER_PRODUCT or not x.shape[1]:
            logs: Floats = x @ y.T
        else:
            logs = self._of_squares(cdist(x, y, "sqeuclidean"))
        logs += self.main_effect + (a if a.shape[1] == 1 else a[:, self.columns.blocks])
        logs += b.T if b.shape[1] == 1 else b.T[self.rows.blocks[rows]]
        return logs

    def log_rates_at(self, i: Indices, j: Indices) -> Floats:
        """Of the cells (i[k], j[k]), without the offsets."""
        x, y = self.rows.coordinates[i], self.columns.coordinates[j]
        if self.geometry is Geometry.INNER_PRODUCT:
            logs: Floats = np.vecdot(x, y)
        else:
            logs = self._of_squares(np.vecdot(x - y, x - y))
        logs += self.rows.effects[i, self.columns.blocks[j]] + self.main_effect
        logs += self.columns.effects[j, self.rows.blocks[i]]
        return logs

    def _of_squares(self, squares: Floats) -> Floats:
        return -np.sqrt(squares) if self.geometry is Geometry.DISTANCE else -0.5 * squares


def side_of(own: Placement, other: Placement) -> Side:
    effects, names = listed(own.effects.T), own.block_names
    by_block = None
    if other.block_names:
        in_order = dict.fromkeys(other.blocks.tolist())
        by_block = {other.block_names[k]: effects[k] for k in in_order}
    points = own.points
    if not own.coordinates.shape[1]:
        points = [[] if known else None for known in any_in_row(~np.isnan(own.effects))]
    return Side(
        labels=list(own.labels),
        coordinates=points,
        effects=None if by_block else effects[0],
        blocks=[names[k] for k in own.blocks] if names else None,
        block_effects=by_block,
        weights=own.weights,
    )
