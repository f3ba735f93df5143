"""The record of a search: which start led to which optimum, and which optima to vary next."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.schema.progress import Status
from egm_core.solver.runs import LEAST_OBJECTIVE, Run
from egm_core.solver.verdict import Prospects

_SAME_OPTIMUM = 1e-8  # The relative difference that convergence leaves between two runs to it.
_ABOVE_NOISE = 10  # And so many times the rounding error.


@dataclass(eq=False)
class Basin:
    """An optimum under the exploring penalty. Only the first start to reach it is taken further."""

    objective: float
    theta: Floats
    run: Run
    lineage: int  # Shared by a fresh start and all that were varied from it.
    floor: float = -np.inf  # Finishing it will not bring its loss below this.
    finished: bool = False  # It has a verdict, or was dropped on the way to one.
    varied: int = 0  # How many starts have been made from it.

    @property
    def finite_loss(self) -> float:
        """Half the deviance of the finite maximum that it has led to, or else infinity."""
        return self.run.half_deviance if self.run.status is Status.CONVERGED else np.inf


class Basins:
    """Those found at one penalty. Two starts agree if their objectives do, to the share `same`."""

    def __init__(self, kernel: Kernel, penalty: float, same: float, prospects: Prospects) -> None:
        self._kernel = kernel
        self._penalty = penalty
        self._same = same
        self._prospects = prospects
        self._far_out: dict[Basin, bool] = {}
        self.found: list[Basin] = []
        self.starts: list[tuple[Run, Basin]] = []

    @property
    def ranked(self) -> list[Basin]:
        return sorted(self.found, key=lambda basin: basin.objective)

    def is_far_out(self, basin: Basin) -> bool:
        """Whether its map is wider than finite optima come."""
        if basin not in self._far_out:
            self._far_out[basin] = self._prospects.is_far_out(self._kernel.radii(basin.theta))
        return self._far_out[basin]

    @property
    def may_be_finite(self) -> list[Basin]:
        """Best first. Once one that is far out has escaped, so would the others that are."""
        escapes = (basin for basin in self.found if basin.run.status is Status.UNBOUNDED)
        if any(map(self.is_far_out, escapes)):
            return [basin for basin in self.ranked if not self.is_far_out(basin)]
        return self.ranked

    def add(self, run: Run, parent: Basin | None = None) -> Basin:
        """Record a start as the first in a basin."""
        lineage = parent.lineage if parent else len(self.starts)
        basin = Basin(run.objective, run.theta, run, lineage)
        self.found.append(basin)
        self.starts.append((run, basin))
        return basin

    def place(self, run: Run, parent: Basin | None = None) -> Basin:
        """Record a start that has come to rest, in a known basin or a new one."""
        margin = self._same * (run.objective + LEAST_OBJECTIVE * self._kernel.unit)
        for basin in self.found:
            if abs(basin.objective - run.objective) < margin:
                self.starts.append((run, basin))
                return basin
        return self.add(run, parent)

    def forget(self, lost: list[Basin]) -> None:
        self.found = [basin for basin in self.found if basin not in lost]
        self.starts = [(start, basin) for start, basin in self.starts if basin not in lost]

    def loss(self, run: Run) -> float:
        """What finished runs are compared by."""
        return run.objective if self._penalty else run.half_deviance

    def best(self, *, bounded: bool = False) -> Run | None:
        """The lowest run that has a verdict. One that converged wins if others only match it."""
        runs = [basin.run for basin in self.found if basin.run.status]
        runs = [
            run for run in runs if run.half_deviance < np.inf
        ] or runs  # Not one that overflowed.
        if bounded and any(run.status is Status.UNBOUNDED for run in runs):
            # Beside an escape, a run that a limit stopped is probably another.
            runs = [run for run in runs if run.status is Status.CONVERGED]
        if not runs:
            return None
        lowest = min(map(self.loss, runs))
        margin = _SAME_OPTIMUM * (abs(lowest) + LEAST_OBJECTIVE * self._kernel.unit)
        margin += _ABOVE_NOISE * self._kernel.noise
        level = [run for run in runs if not self.loss(run) > lowest + margin]
        return next((run for run in level if run.status is Status.CONVERGED), level[0])

    @property
    def finite(self) -> list[Basin]:
        """Those that have led to a finite optimum, best first."""
        converged = [basin for basin in self.found if basin.run.status is Status.CONVERGED]
        return sorted(converged, key=lambda basin: self.loss(basin.run))


def parents_among(ranked: list[Basin], count: int) -> list[Basin]:
    """The basins to vary next.

    The best lineage may be a dead end, whose near copies would fill the top of a plain ranking.
    So the j-th basin of the k-th lineage is varied 1 / (k j^2) as often as the best.
    """
    lineage_ranks: dict[int, int] = {}
    members: Counter[int] = Counter()
    waits = np.empty(len(ranked))
    for position, basin in enumerate(ranked):
        lineage_rank = lineage_ranks.setdefault(basin.lineage, len(lineage_ranks) + 1)
        members[basin.lineage] += 1
        waits[position] = lineage_rank * members[basin.lineage] ** 2
    next_turns = waits * [basin.varied + 1 for basin in ranked]
    parents = []
    for _ in range(count):
        position = int(next_turns.argmin())
        next_turns[position] += waits[position]
        ranked[position].varied += 1
        parents.append(ranked[position])
    return parents
