"""Where the search begins: the table's singular vectors, random maps, and changes to a good map."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.geometry import log_rates
from egm_core.model import Geometry
from egm_core.solver.problem import Problem
from egm_core.structure import Points


class Starts:
    """Makes free parameters, (starts, parameters), from one seeded stream."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.random = np.random.default_rng(seed)

    def spectral(self) -> Floats:
        """The weighted SVD of the log ratio of the counts to the model without a map."""
        problem, structure = self.problem, self.problem.structure
        points = self._blank(1)
        if (p := structure.dimensions) == 0:
            return self._with_effects(points)
        # A distance cannot stand in for a missing effect the way that an inner product can.
        if structure.geometry is Geometry.INNER_PRODUCT:
            effects = structure.row_effects, structure.column_effects, structure.has_level
        else:
            effects = True, True, True
        log_expected = problem.offsets[None].copy()
        self._match_totals(log_expected, self._blank(1), *effects)
        expected = np.exp(np.where(problem.observed, log_expected[0], -np.inf))
        prior = min(0.5, 0.25 * problem.unit)
        ratios = np.log((problem.counts + prior) / (expected + prior))
        r, c = (problem.counts.sum(axis=axis) + problem.unit for axis in (1, 0))
        if structure.tied_coordinates:
            r = c = r + c
        r, c = np.sqrt(r / r.sum()), np.sqrt(c / c.sum())
        weighted = ratios * r[:, None] * c
        if structure.tied_coordinates:
            strengths, vectors = np.linalg.eigh(weighted + weighted.T)
            strengths, left = np.abs(strengths[::-1][:p]) / 2, vectors.T[::-1][:p]
            right = left
        else:
            right = np.linalg.eigh(weighted.T @ weighted)[1].T[::-1][:p]
            left = right @ weighted.T
            strengths = np.linalg.norm(left, axis=1)
            left = left / np.maximum(strengths, 1e-300)[:, None]
        root = np.sqrt(strengths)[:, None]
        # Rare rows get wild scores, and exp() would make them wilder.
        points.x[0], points.y[0] = np.clip(root * left / r, -3, 3), np.clip(root * right / c, -3, 3)
        # An empty axis, or a symmetry of the table, would be a saddle that no step leaves.
        return self._with_effects(self._shaken(points, np.array([1e-3])))

    def scattered(self, count: int) -> Floats:
        """Random maps, at a small and a large scale in turn."""
        scales = np.resize([0.3, 1.0], count) / max(1, self.problem.structure.dimensions / 2) ** 0.5
        return self._with_effects(self._shaken(self._blank(count), scales))

    def varied(self, parents: Floats) -> Floats:
        """Good maps with a few points swapped, mirrored or moved, or with one axis drawn anew."""
        points = self.problem.layout.expand(parents)
        sides = [points.y] if self.problem.structure.tied_coordinates else [points.x, points.y]
        for s in range(len(parents)):
            maps = [side[s] for side in sides]
            kind = self.random.integers(4)
            if kind == 0:
                axis = self.random.integers(self.problem.structure.dimensions)
                for side in maps:
                    side[axis] = self.random.normal(0, 0.5, side.shape[1])
                continue
            for _ in range(self.random.integers(1, 4)):
                side = maps[self.random.integers(len(maps))]
                i, centre = self.random.integers(side.shape[1]), np.median(side, axis=1)
                if kind == 1:
                    nearest = np.argsort(((side - side[:, [i]]) ** 2).sum(axis=0))[:3]
                    j = self.random.choice(nearest[1:] if len(nearest) > 1 else nearest)
                    side[:, [i, j]] = side[:, [j, i]]
                elif kind == 2:
                    side[:, i] = 2 * centre - side[:, i]
                else:
                    side[:, i] = centre + side.std(axis=1) * self.random.normal(size=len(side))
        return self._with_effects(self._shaken(points, np.full(len(parents), 0.02)))

    def _blank(self, count: int) -> Points:
        q = self.problem.structure.dimensions + 1
        return Points(*(np.zeros((count, q, size)) for size in self.problem.counts.shape))

    def _shaken(self, points: Points, scales: Floats) -> Points:
        for side in (points.x, points.y):
            side += scales[:, None, None] * self.random.normal(size=side.shape)
        if self.problem.structure.tied_coordinates:
            points.x[...] = points.y
        return points

    def _with_effects(self, points: Points) -> Floats:
        problem, structure = self.problem, self.problem.structure
        points.row_effects[...] = points.column_effects[...] = 0
        for first in range(0, len(points.rows), problem.batch_size):
            part = Points(*(side[first : first + problem.batch_size] for side in points))
            logs = log_rates(problem.interaction, part) + problem.offsets
            self._match_totals(
                logs, part, structure.row_effects, structure.column_effects, structure.has_level
            )
        if structure.tied_effects:
            points.row_effects[...] = (points.row_effects + points.column_effects) / 2
            points.column_effects[...] = points.row_effects
        return problem.layout.pack(points)

    def _match_totals(
        self, logs: Floats, points: Points, rows: bool, columns: bool, level: bool
    ) -> None:
        """Proportional fitting on the log scale, in place on `logs` and the points' effects."""
        problem = self.problem
        sweep: list[tuple[tuple[int, ...], Floats]] = []
        if columns:
            sweep.append(((1,), points.column_effects))
        if rows:
            sweep.append(((2,), points.row_effects))
        if level and not sweep:
            sweep.append(((1, 2), points.column_effects))
        for axes, effects in sweep * len(sweep):
            seen = np.where(problem.observed, logs, -1e300)
            peak = seen.max(axis=axes, keepdims=True)
            fitted = peak + np.log(np.exp(seen - peak).sum(axis=axes, keepdims=True))
            totals = problem.counts[None].sum(axis=axes, keepdims=True)
            wanted = np.log(np.where(totals > 0, totals, 0.1 * problem.unit))
            shift = np.where(peak > -1e300, wanted - fitted, 0)
            logs += shift
            effects += shift.reshape(len(logs), -1)
