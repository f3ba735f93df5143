"""Where the search begins: the table's singular vectors, random maps, and changes to a good map."""

from typing import Any

import numpy as np

from egm_core.arrays import Floats
from egm_core.solver.method import Method

# Sizes of random coordinates. An empty axis, or a symmetry of the table, would be a saddle that no
# step leaves, so even a good guess gets a little noise.
_ON_THE_SPECTRAL, _ON_A_VARIED = 1e-3, 0.02
_SCATTERS = (0.3, 1.0)  # Some tables yield more often to the one, and some to the other.
_NEW_AXIS = 0.5
_MOST_CHANGES = 3  # More would lose what is good in the parent.


class Starts:
    """Makes free parameters, (starts, parameters), from one seeded stream."""

    def __init__(self, method: Method[Any], seed: int) -> None:
        self._method, self._predictor, self._layout = method, method.predictor, method.layout
        self.random = np.random.default_rng(seed)

    def plain(self) -> Floats:
        """With no map."""
        return self._method.with_effects(self._layout.pack(self._predictor.blank()))

    def spectral(self) -> Floats:
        if self._predictor.convex:
            return self.plain()
        points = self._method.spectral_map(self.random)
        for seat in self._predictor.seats:
            seat.term.guess(self._method.kernel.cells, seat.of(points.at(0)))
        return self._shaken(self._layout.pack(points), np.array([_ON_THE_SPECTRAL]))

    def scattered(self, count: int) -> Floats:
        """Random maps, at a small and a large scale in turn."""
        scales = np.resize(_SCATTERS, count) / max(1, self._predictor.map.dimensions / 2) ** 0.5
        return self._shaken(self._layout.pack(self._predictor.blank(count)), scales)

    def varied(self, parents: Floats) -> Floats:
        """Good maps with a few points swapped, mirrored or moved, or with one axis drawn anew."""
        if not (own := self._predictor.map).present:
            return self.scattered(len(parents))
        points, random = self._layout.expand(parents), self.random
        x, y = self._predictor.coordinates(points)
        y = y[..., : self._method.kernel.cells.shape[1]]
        changes = (None, self._swap, self._mirror, self._move)
        sides = [(side, own.owners(k)) for k, side in enumerate((x, y))][own.tied :]
        for s in range(len(parents)):
            maps = [side[s][:, np.unique(owners, return_index=True)[1]] for side, owners in sides]
            if (change := changes[random.integers(len(changes))]) is None:
                axis = random.integers(len(y[s]))
                for side in maps:
                    side[axis] = random.normal(0, _NEW_AXIS, side.shape[1])
            else:
                for _ in range(random.integers(1, _MOST_CHANGES + 1)):
                    side = maps[random.integers(len(maps))]
                    change(side, int(random.integers(side.shape[1])))
            for (whole, owners), side in zip(sides, maps, strict=True):
                whole[s] = side[:, owners]
        return self._shaken(self._layout.pack(points), np.full(len(parents), _ON_A_VARIED))

    def _swap(self, side: Floats, i: int) -> None:
        """With one of its two nearest neighbours."""
        nearest = np.argsort(((side - side[:, [i]]) ** 2).sum(axis=0))[:3]
        j = self.random.choice(nearest[1:] if len(nearest) > 1 else nearest)
        side[:, [i, j]] = side[:, [j, i]]

    def _mirror(self, side: Floats, i: int) -> None:
        side[:, i] = 2 * np.median(side, axis=1) - side[:, i]

    def _move(self, side: Floats, i: int) -> None:
        side[:, i] = np.median(side, axis=1) + side.std(axis=1) * self.random.normal(size=len(side))

    def _shaken(self, theta: Floats, scales: Floats) -> Floats:
        noise = scales[:, None] * self.random.normal(size=theta.shape) * self._layout.spread
        return self._method.with_effects(theta + noise)
