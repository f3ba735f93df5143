"""v_i u_j - u_i v_j: flows that go round in a circle (van der Heijden and Mooijaart).

In a table of pairs a row carries minus the sum of its two members' points. A point makes no area
with itself, so the same formula holds there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, listed_or_none, ratio
from egm_core.data.checks import Labels, positions
from egm_core.model.cells import Cells
from egm_core.model.pairs import Pairs
from egm_core.model.plan import Plan
from egm_core.model.points import COLUMNS, SIDES, Points
from egm_core.model.terms.base import Bend, Bends, Block, Term
from egm_core.model.terms.effects import Effects
from egm_core.schema.base import Report
from egm_core.schema.parameters import SkewPlane

NAME = "skew"  # Of its block, and of its field in the result.
_U = slice(0, 1)  # The slot of a point's first coordinate.
_V = slice(1, 2)  # That of its second.
_BENDS = Bends([Bend(SIDES, (_V, _U), 1.0), Bend(SIDES, (_U, _V), -1.0)])
_MOST_DENSE = 40  # Among so few categories, a sparse product is all overhead.
_PRIOR = 0.5  # Added to each count before its log.
_NEAR_TIE = 1e-5  # Convergence leaves two equal distances this far apart.


@dataclass(frozen=True, eq=False)
class Skew(Term):
    """A point (u, v) for each category. A cell gets the signed area between its two points."""

    effects: Effects
    labels: Labels  # Of the categories.
    kept: Indices  # The columns' positions among them.
    # Of a table of pairs: (pairs, columns) indicators, and the square table's weights.
    members: Any = None
    weights: Floats | None = None

    separable = True
    is_shrunk = True

    @classmethod
    def of_square(cls, plan: Plan, cells: Cells, effects: Effects) -> Self:
        """For a table whose rows and columns are the categories."""
        columns = plan.axes[COLUMNS]
        return cls(effects, columns.labels, columns.kept)

    @classmethod
    def of_pairs(cls, plan: Plan, cells: Cells, effects: Effects) -> Self:
        """For a table that has a row for each pair of categories."""
        task = plan.task
        rows, columns = plan.axes
        pairs = task.table.column_index.reshape(-1, 2)[rows.kept]  # Each row's two labels.
        places = np.repeat(np.arange(len(pairs)), 2), pairs.ravel()
        shape = len(pairs), len(columns.labels)
        members: Any = sparse.csr_array((np.ones(pairs.size), places), shape)[:, columns.kept]
        if plan.options.weighting == "uniform":
            weights = np.ones(len(columns.kept))
        else:  # The mean of a category's row total and column total in the square table.
            weights = cells.totals[:, 0] @ members / 2 + task.exact[columns.kept]
        if len(columns.kept) <= _MOST_DENSE:
            members = members.toarray()
        return cls(effects, columns.labels, columns.kept, members, weights / weights.sum())

    @property
    def widths(self) -> tuple[int, int]:
        return 2, 2

    @property
    def linear(self) -> bool:
        return False

    @property
    def _can_shift(self) -> bool:
        """Whether the effects can make up for a shift."""
        if self.members is None:
            return self.effects.both_free and not self.effects.tied
        return self.effects.margins[COLUMNS].free

    @cached_property
    def blocks(self) -> list[Block]:
        rows = None if self.members is None else -self.members
        return [Block(NAME, SIDES, 2, len(self.kept), ridge=1, spread=1, row_design=rows)]

    def values(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float) -> Floats:
        return x[..., 1, :, :] * y[..., 0, :, :] - x[..., 0, :, :] * y[..., 1, :, :]

    def slopes(self, x: Floats, y: Floats, pairs: Pairs, smoothing: float, out: Points) -> Bends:
        out.rows[..., _U, :, :] = -y[..., _V, :, :]
        out.rows[..., _V, :, :] = y[..., _U, :, :]
        out.columns[..., _U, :, :] = x[..., _V, :, :]
        out.columns[..., _V, :, :] = -x[..., _U, :, :]
        return _BENDS

    def count(self, cells: Cells) -> int:
        """Any map of the plane that keeps areas leaves it alone."""
        return max(2 * len(self.kept) - 3 - 2 * self._can_shift, 0)

    def _write(self, slots: Points, points: Floats) -> None:
        """Fill both sides' slots from the categories' points, (..., 2, categories)."""
        slots.columns[...] = points
        if self.members is not None:
            lines = points.reshape(-1, len(self.kept))
            points = -(lines @ self.members.T).reshape(slots.rows.shape)
        slots.rows[...] = points

    def guess(self, cells: Cells, slots: Points) -> None:
        """The leading plane of the log ratios of each count to its mirror image."""
        n = len(self.kept)
        origins, destinations = cells.counted
        if self.members is not None:
            # A cell's other category is its pair's other member, or -1 if that was set aside.
            rows, origins = cells.counted
            destinations = (self.members @ np.arange(1, n + 1))[rows].astype(int) - origins - 2
        logs = np.full((n, n + 1), np.log(_PRIOR))  # The spare column takes the -1.
        logs[origins, destinations] = np.log(cells.counts + _PRIOR)
        asymmetry = (logs[:, :n] - logs[:, :n].T) / 2
        if self._can_shift:
            asymmetry -= asymmetry.mean(axis=0) + asymmetry.mean(axis=1, keepdims=True)
        left, values, right = np.linalg.svd(asymmetry)
        self._write(slots, np.sqrt(values[0]) * np.array([right[0], left[:, 0]]))

    def normalise(self, slots: Points, effects: Points, weights: Points) -> None:
        """Centre it, and give it the same spread in every direction."""
        points = slots.columns.copy()
        shares = weights.columns
        if self._can_shift:
            centre = (points @ shares / shares.sum())[..., None]
            points -= centre
            gains = centre[..., 0, :] * points[..., 1, :] - centre[..., 1, :] * points[..., 0, :]
            if self.members is None:
                effects.rows[...] += gains
                effects.columns[...] -= gains
            else:
                effects.columns[...] += 2 * gains
        variances, axes = np.linalg.eigh((points * shares) @ points.mT)
        variances = variances.clip(0)
        stretch = ratio(variances[..., ::-1], variances)[..., None, :] ** 0.25
        self._write(slots, (axes * stretch) @ axes.mT @ points)

    def standardise(
        self, slots: Points, effects: Points, weights: Points, towards: Mapping[str, Any] | None
    ) -> None:
        """Turn it to match another fit, or else to put the farthest point on the first axis."""
        if self.weights is not None:
            weights = weights._replace(columns=self.weights)
            self.normalise(slots, effects, weights)
        points = slots.columns[0] + 1j * slots.columns[1]  # So that a turn is a product.
        if towards:
            goal = self._given(towards)
            angle = np.angle((weights.columns * points) @ (goal[0] - 1j * goal[1]))
        else:
            sizes = np.abs(points)
            angle = np.angle(points[(sizes >= (1 - _NEAR_TIE) * sizes.max()).argmax()])
        points *= np.exp(-1j * angle)
        self._write(slots, np.array([points.real, points.imag]))

    def report(self, slots: Points, weights: Points) -> dict[str, Report]:
        shares = weights.columns if self.weights is None else self.weights
        centred = slots.columns - (slots.columns @ shares)[:, None]
        coordinates = np.full((len(self.labels), 2), np.nan)
        coordinates[self.kept] = slots.columns.T
        plane = SkewPlane(
            association=abs(np.linalg.det((centred * shares) @ centred.T)) ** 0.5,
            labels=list(self.labels),
            coordinates=listed_or_none(coordinates),
        )
        return {NAME: plane}

    def _given(self, reports: Mapping[str, Any]) -> Floats:
        """Another fit's points for these categories, (2, kept). One that it lacks is at 0."""
        if not (given := reports.get(NAME)):
            return np.full((2, len(self.kept)), np.nan)
        points = np.array([point or [0, 0] for point in (*given.coordinates, None)], dtype=float)
        return points[positions((self.labels[k] for k in self.kept), given.labels)].T

    def restore(self, reports: Mapping[str, Any], out: Points) -> None:
        self._write(out, self._given(reports))
