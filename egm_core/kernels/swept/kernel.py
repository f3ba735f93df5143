"""The objective, its gradient and each point's own curvature, from one sweep."""

import copy
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, pieces, ratio
from egm_core.kernels.base import Problem, Stage
from egm_core.kernels.departures import departures
from egm_core.kernels.swept.listed import ListSweep
from egm_core.kernels.swept.sums import Request, Sums, Sweep
from egm_core.kernels.swept.tiles import TileSweep
from egm_core.model.cells import Cells
from egm_core.model.layout import Layout
from egm_core.model.structure import Points
from egm_core.runtime.monitor import Budget

# Sharper kinks would stall a method that has no exact Hessian.
LEAST_SMOOTHING = 1e-3
_SINGLE_PRECISION_SMOOTHING = 0.01
_POWER_STEPS = 4
_PIECE_COUNTS = 200_000
# What a result takes, in sweeps of the whole table: a last gradient and the summary, and before
# them, for a start that is still being prepared, its effects and its deviance.
_SUMMARY_SWEEPS = 5
_PLACING_SWEEPS = 3


class Evaluation(NamedTuple):
    theta: Floats
    half_deviance: float
    objective: float
    gradient: Floats
    curvature: Points | None


class _Margin(NamedTuple):
    free: bool  # Whether its effects are parameters.
    totals: Floats
    sizes: Floats
    offsets: Floats


def step_work(layout: Layout, cells: Cells) -> float:
    q, stored = layout.rows.shape[0], len(cells.counts) + len(cells.listed.rows)
    if cells.full:
        return 500 + cells.shape[0] * cells.shape[1] * (0.001 + 2e-4 * q) + 0.008 * stored
    return 500 + stored * (0.02 + 0.015 * q)


class SweptProblem(Problem):
    rough_effects = True

    def __init__(self, layout: Layout, cells: Cells, budget: Budget) -> None:
        super().__init__(layout, cells)
        kind = TileSweep if cells.full else ListSweep
        self._sweep: Sweep = kind(self.structure, cells, budget.crew, profiled=layout.profiled)
        self._budget = budget
        shares = [cells.counts[part] for part in pieces(0, len(cells.counts), _PIECE_COUNTS)]
        self._constant = float(sum(budget.crew.in_order(lambda n: n @ np.log(n), shares)))
        self._whole_sweep = step_work(layout, cells)  # It stays that of the model asked for.
        self._latest: tuple[Stage, Evaluation] | None = None
        self.noise = 1e-15 * (self.total + abs(self._constant))

    def with_layout(self, layout: Layout) -> Self:
        other = copy.copy(self)  # The tiles do not depend on the dimensions.
        other.layout, other.structure = layout, layout.structure
        return other

    def of_rows(self, rows: Indices) -> Self:
        """The same model on some of the rows, which must have no covariates and nothing fixed."""
        cells, margin = self.cells.of_rows(rows), self.structure.rows
        margin = replace(
            margin, size=len(rows), blocks=None if margin.blocks is None else margin.blocks[rows]
        )
        layout = Layout(
            replace(self.structure, rows=margin), penalised_effects=self.penalised_effects
        )
        other = type(self)(layout, cells, self._budget)
        other.preparatory, other._whole_sweep = True, self._whole_sweep
        return other

    def _sums(
        self, points: Points, smoothing: float, *, single: bool, curvature: bool = False
    ) -> Sums:
        single &= 1e-6 < self.unit < 1e12
        single &= not self.has_kinks or smoothing >= _SINGLE_PRECISION_SMOOTHING
        one = Points(points.rows[0], points.columns[0])
        to_finish = (_SUMMARY_SWEEPS + _PLACING_SWEEPS * self.preparatory) * self._whole_sweep
        with self._budget.timing(self.step_work(1), to_finish=to_finish):
            return self._sweep(Request(one, smoothing, single, curvature, self._budget.crew))

    def evaluate(
        self, theta: Floats, stage: Stage, *, single: bool = False, curvature: bool = False
    ) -> Evaluation:
        """A point that overflows gets NaN or infinity."""
        layout, weight = self.layout, self.cells.weight
        found = self._sums(
            layout.expand(theta[None]), stage.smoothing, single=single, curvature=curvature
        )
        half_deviance = weight * (found.loss + self._constant)
        gradient = weight * layout.pull(Points(*(side[None] for side in found.gradient)))[0]
        if found.curvature and weight != 1:
            for side in found.curvature:
                side *= weight
        at = Evaluation(
            theta,
            half_deviance,
            half_deviance + float(self.penalty(theta, stage)),
            gradient + self.ridge(stage) * theta,
            found.curvature,
        )
        self._latest = stage, at._replace(curvature=None)
        return at

    def gradient_norm(self, theta: Floats, stage: Stage) -> float:
        if self._latest and self._latest[1].theta is theta:
            earlier, at = self._latest
            gradient: Floats = (
                at.gradient + (stage.penalty - earlier.penalty) * self.layout.ridge * theta
            )
        else:
            gradient = self.evaluate(theta, Stage(stage.penalty, LEAST_SMOOTHING)).gradient
        return float(np.abs(gradient).max(initial=0))

    def spend(self, iterations: int, at: Evaluation) -> float:
        deviance = np.inf if self.preparatory else 2 * at.half_deviance
        return self._budget.spend(iterations, self.step_work(1), deviance)

    def step_work(self, starts: int) -> float:
        return starts * step_work(self.layout, self.cells)

    def profiled_effects(self, points: Points) -> Floats:
        shifts = self._sums(points, 0.0, single=False).shifts
        assert shifts is not None
        return shifts

    def spectral_map(self, random: np.random.Generator) -> Points:
        """Correspondence analysis, roughly, by a few steps of subspace iteration."""
        structure, operator = self.structure, departures(self.cells, self._budget.crew)
        points, p = structure.blank(), structure.dimensions
        r, c = (
            view.totals.sum(axis=1, keepdims=True) + 3 * self.unit
            for view in (self.cells, self.cells.transposed)
        )
        if structure.tied_coordinates:
            r = c = (r + c) / 2
            operator = (operator + operator.T) * 0.5
        r, c = np.sqrt(r), np.sqrt(c)
        right = random.normal(size=(len(c), min(p + 4, len(r), len(c))))
        for _ in range(_POWER_STEPS):
            left = np.linalg.qr(operator @ (right / c) / r).Q
            right = operator.T @ (left / r) / c
            if self._budget.timed_out:
                break
        if structure.tied_coordinates:
            strengths, turn = np.linalg.eigh(left.T @ right)
            strengths, right = np.abs(strengths[::-1]), (left := left @ turn[:, ::-1])
        else:
            right, strengths, turn = np.linalg.svd(right, full_matrices=False)
            left = left @ turn.T
        for side, scores in ((points.x, left / r), (points.y, right / c)):
            scores = (scores * np.sqrt(strengths * self.total)).T[:p]
            # Rare rows get wild scores, and exp() would make them wilder.
            side[0, : len(scores), : scores.shape[1]] = scores / np.maximum(
                1, np.linalg.norm(scores, axis=0) / 2
            )
        return points

    def with_effects(self, theta: Floats) -> Floats:
        """Those of independence, which cost no sweep. `matched` allows for the map."""
        points, level = self.layout.expand(theta), np.log(self.total / self.cells.sizes.sum())
        for side, (free, totals, sizes, offsets) in zip(points, self._margins(), strict=True):
            own = np.log(ratio(totals, sizes, self.unit)) - level - offsets
            side[:, 0] = (own if free else -offsets.mean()) + level / 2
        return self._packed(points)

    def matched(self, theta: Floats) -> Floats:
        """One start, after a round of proportional fitting."""
        points, margins = self.layout.expand(theta[None]), self._margins()
        for k in [k for k in (0, 1) if margins[k].free] or [1]:
            if self.preparatory and self._budget.timed_out:
                break
            free, totals, sizes, _ = margins[k]
            surplus = self._sums(points, 0.3, single=True).gradient[k][0]
            if not np.isfinite(surplus).all():
                surplus = self._sums(points, 0.3, single=False).gradient[k][0]
            # A tiny fitted total is lost to rounding in the surplus.
            fitted = np.maximum(totals + surplus, 1e-6 * totals)
            shares = totals / fitted if free else self.total / fitted.sum()
            points[k][0, 0] += np.log(shares) * ((sizes > 0) | (not free))
        return self._packed(points)[0, :]

    def _margins(self) -> tuple[_Margin, _Margin]:
        cells, structure, least = self.cells, self.structure, 0.1 * self.cells.least_count
        return _Margin(
            structure.rows.effects and not self.layout.profiled,
            np.maximum(cells.totals.sum(axis=1), least),
            cells.sizes.sum(axis=1),
            cells.rows.offsets,
        ), _Margin(
            structure.columns.effects,
            np.maximum(cells.transposed.totals.T.ravel(), least),
            cells.transposed.sizes.T.ravel(),
            np.tile(cells.columns.offsets, structure.copies),
        )

    def _packed(self, points: Points) -> Floats:
        """A constant on a side with no effects goes to the other, unless the level takes it."""
        if not (self.layout.has_level or self.structure.both_effects):
            holder = int(self.structure.columns.effects)
            points[holder][:, 0] += points[1 - holder][:, 0, :1]
        return self.layout.pack(points)
