"""Which starts make up each round of a search."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.solver.basins import Basin, parents_among
from egm_core.solver.method import Method
from egm_core.solver.runs import Run
from egm_core.solver.starts import Starts


class Round(NamedTuple):
    """Starts that go down together."""

    direct: list[Run]
    eased: list[Run]  # These go by way of one more dimension.
    parents: dict[Run, Basin]  # Of those that vary an earlier optimum.

    @property
    def size(self) -> int:
        return len(self.direct) + len(self.eased)


class Rounds:
    """For one penalty, from one seeded stream. `firsts` are the starts that were given."""

    def __init__(
        self, method: Method[Any], penalty: float, seed: int, firsts: Sequence[Floats]
    ) -> None:
        self._has_one_basin = method.predictor.map.one_basin
        self._penalty = penalty
        self._firsts = firsts
        self._starts = Starts(method, seed)
        self.random = self._starts.random

    def first(self, count: int, made: int) -> Round:
        """The given starts, the spectral one, and random ones, less the `made` that went ahead."""
        firsts = self._firsts[made:][:count]
        direct = [Run(theta.copy(), self._penalty, resumed=True) for theta in firsts]
        if len(direct) < count and made <= len(self._firsts):
            direct += self.spectral(1).direct
        fresh = self._fresh(count - len(direct))
        # Where each point has one basin, plain starts mostly agree. Pay for more if they do not.
        n_eased = 0 if self._has_one_basin else (len(fresh) + 1) // 2
        return Round(direct + fresh[n_eased:], fresh[:n_eased], {})

    def mixed(self, ranked: list[Basin], count: int) -> Round:
        """Good optima differ from better ones in a few points, so half the starts vary them."""
        varied = self.varied(ranked, count // 2 or 1)
        fresh = self._fresh(count - varied.size)
        n_eased = (len(fresh) + 1) // 2
        return Round(varied.direct + fresh[n_eased:], fresh[:n_eased], varied.parents)

    def varied(self, ranked: list[Basin], count: int) -> Round:
        """Each start varies one of these basins, and the first of them most often."""
        parents = parents_among(ranked, count)
        thetas = self._starts.varied(np.array([basin.theta for basin in parents]))
        runs = [Run(theta, self._penalty) for theta in thetas]
        return Round(runs, [], dict(zip(runs, parents, strict=True)))

    def spectral(self, count: int) -> Round:
        return Round([Run(self._starts.spectral()[0], self._penalty) for _ in range(count)], [], {})

    def last_resort(self) -> Run:
        """A start that costs next to nothing, for when time has run out."""
        firsts = self._firsts or self._starts.plain()
        return Run(firsts[0], self._penalty, resumed=bool(self._firsts))

    def _fresh(self, count: int) -> list[Run]:
        return [Run(theta, self._penalty) for theta in self._starts.fresh(count)] if count else []
