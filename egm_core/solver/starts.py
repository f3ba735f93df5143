"""Where the search begins: the table's singular vectors, random maps, and changes to a good map."""

from functools import cached_property
from typing import Any

import numpy as np

from egm_core.arrays import Floats, ratio
from egm_core.model.points import Points
from egm_core.solver.method import Method

# Sizes of random coordinates. An empty axis, or a symmetry of the table, would be a saddle that no
# step leaves, so even a good guess gets a little noise.
_ON_THE_SPECTRAL = 1e-3
_ON_A_VARIED = 0.02
_ON_A_CROSS = 0.1  # Its arms have no width of their own.
_SCATTERS = (0.3, 1.0)  # Some tables yield more often to the one, and some to the other.
_NEW_AXIS = 0.5  # Between those.
_ARM = 0.7  # The spread along an arm of a cross, which is that of a middling random map.
_MOST_LEAN = 0.5  # Of one arm towards the other. The crosses that fit are nearly square.
_MOST_CHANGES = 3  # More would lose what is good in the parent.
_BLIND_SHARE = 1 / 3  # Of varied starts. Relocation gains more often, but moves only single points.


class Starts:
    """Makes free parameters, (starts, parameters), from one seeded stream."""

    def __init__(self, method: Method[Any], seed: int) -> None:
        self._method = method
        self._predictor = method.predictor
        self._layout = method.layout
        self.random = np.random.default_rng(seed)

    def plain(self) -> Floats:
        """With no map."""
        return self._method.with_effects(self._layout.pack(self._predictor.blank()))

    def spectral(self) -> Floats:
        """From the leading singular vectors of the table."""
        if self._predictor.convex:
            return self.plain()
        points = self._method.spectral_map(self.random)
        for seat in self._predictor.seats:
            seat.term.guess(self._method.kernel.cells, seat.of(points.at(0)))
        return self._shaken(self._layout.pack(points), np.array([_ON_THE_SPECTRAL]))

    def fresh(self, count: int) -> Floats:
        """Random maps. Where crosses are common, the latter half are those."""
        crosses = count // 2 if self._has_crosses else 0
        scattered = self.scattered(count - crosses)
        return np.vstack([scattered, self._crossed(crosses)]) if crosses else scattered

    def scattered(self, count: int) -> Floats:
        """Random maps, at a small and a large scale in turn."""
        scales = np.resize(_SCATTERS, count) / max(1, self._predictor.map.dimensions / 2) ** 0.5
        return self._shaken(self._layout.pack(self._predictor.blank(count)), scales)

    @property
    def _has_crosses(self) -> bool:
        geometry = self._predictor.map
        return self._method.is_rugged and geometry.dimensions > 1 and not geometry.fixes_points

    @cached_property
    def _leading_axes(self) -> Points:
        return self._predictor.coordinates(self._method.spectral_map(self.random).at(0))

    def _crossed(self, count: int) -> Floats:
        """Rows along one line and columns along another, by a random blend of the leading axes.

        The effects take up most of the distance between the arms, and what is left can mimic two
        axes of a weak association. Such optima are often the best, and random maps miss them.
        """
        points = self._predictor.blank(count)
        rows, columns = self._predictor.coordinates(points)
        blends = self.random.normal(size=(count, self._predictor.map.dimensions))
        for arm, axes in zip((rows[:, 0], columns[:, 1]), self._leading_axes, strict=True):
            scores = blends @ axes
            arm[...] = _ARM * ratio(scores, scores.std(axis=1, keepdims=True))
        columns[:, 0] = columns[:, 1] * self.random.uniform(0, _MOST_LEAN, (count, 1))
        return self._shaken(self._layout.pack(points), np.full(count, _ON_A_CROSS))

    def varied(self, parents: Floats) -> Floats:
        """Good maps, changed by relocation where the method has it, and some of them blindly."""
        varied = self._blindly_varied(parents)
        for k in range(len(parents) - int(_BLIND_SHARE * len(parents))):
            if (relocated := self._method.relocated(parents[k], self.random)) is not None:
                varied[k] = relocated
        return varied

    def _blindly_varied(self, parents: Floats) -> Floats:
        """With a few points swapped, mirrored or moved, or with one axis drawn anew."""
        geometry = self._predictor.map
        if not geometry.present:
            return self.scattered(len(parents))
        random = self.random
        points = self._layout.expand(parents)
        x, y = self._predictor.coordinates(points)
        y = y[..., : self._method.kernel.cells.shape[1]]
        changes = (None, self._swap, self._mirror, self._move)
        sides = [(side, geometry.owners(k)) for k, side in enumerate((x, y))]
        if geometry.tied:
            sides = sides[1:]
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
