"""Where the search begins: the table's singular vectors, random maps, and changes to a good map."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Problem


class Starts:
    """Makes free parameters, (starts, parameters), from one seeded stream."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem = problem
        self.random = np.random.default_rng(seed)

    def spectral(self) -> Floats:
        problem, layout = self.problem, self.problem.layout
        if problem.structure.convex:
            return problem.with_effects(layout.pack(problem.structure.blank()))
        # An empty axis, or a symmetry of the table, would be a saddle that no step leaves.
        return self._shaken(layout.pack(problem.spectral_map(self.random)), np.array([1e-3]))

    def scattered(self, count: int) -> Floats:
        """Random maps, at a small and a large scale in turn."""
        structure = self.problem.structure
        scales = np.resize([0.3, 1.0], count) / max(1, structure.dimensions / 2) ** 0.5
        return self._shaken(self.problem.layout.pack(structure.blank(count)), scales)

    def varied(self, parents: Floats) -> Floats:
        """Good maps with a few points swapped, mirrored or moved, or with one axis drawn anew."""
        points = self.problem.layout.expand(parents)
        y = points.y[..., : self.problem.structure.columns.size]
        sides = [y] if self.problem.structure.tied_coordinates else [points.x, y]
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
        return self._shaken(self.problem.layout.pack(points), np.full(len(parents), 0.02))

    def _shaken(self, theta: Floats, scales: Floats) -> Floats:
        noise = scales[:, None] * self.random.normal(size=theta.shape) * self.problem.layout.spread
        return self.problem.with_effects(theta + noise)
