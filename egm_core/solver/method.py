"""What the search asks of a way of minimising: find a basin, then finish and judge it.

A vanishing gradient does not show a finite optimum, because it vanishes along an escape too.
What does is how the map answers as the penalty falls: it settles, or it keeps growing.
"""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Effort, Problem, Run, Stage
from egm_core.model.layout import Layout
from egm_core.model.structure import Points
from egm_core.runtime import journal
from egm_core.runtime.monitor import Budget
from egm_core.schema.progress import Status

_P = TypeVar("_P", bound=Problem)

# A point this far out, that has doubled its distance and is still moving, counts as escaping.
# Rates across such a map differ by a factor of e^50 or more.
HORIZON = 50.0
_LOWEST_PENALTY = 1e-9
_SQUEEZES = (0.1, 0.5, 3, 20)


class Method(ABC, Generic[_P]):
    same_basin: float  # The relative difference in objective below which two starts agree.
    fewest_starts: int
    # Roughly: to reach an optimum, and then to tell whether it is a finite one.
    steps_for_a_start: int
    steps_for_a_verdict: int

    def __init__(self, problem: _P, budget: Budget) -> None:
        self.problem = problem
        self.budget = budget
        # It must be negligible beside the smallest counts too, as far as rounding lets it be.
        smallest = problem.cells.least_count
        lowest = max(_LOWEST_PENALTY * min(problem.unit, 100 * smallest), 10 * problem.noise)
        self.lowest_penalty = lowest / problem.structure.stride**2

    @abstractmethod
    def explore(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        """Bring starts to rest in their basins. The `eased` go by way of more dimensions."""

    @abstractmethod
    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        """Converge at a penalty under which an optimum is known to exist."""

    @abstractmethod
    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        """Remove the penalty. Runs that cannot get below `to_beat` are left with no status.

        With `follow_escapes`, an escape is followed past the horizon until it stops paying.
        """

    @abstractmethod
    def _advance(self, problem: _P, runs: list[Run], stage: Stage, effort: Effort) -> None: ...

    def minimise(
        self, runs: list[Run], stage: Stage, effort: Effort, problem: _P | None = None
    ) -> None:
        """Advance each run, in place, until it converges or a limit stops it."""
        if not runs:
            return
        call, budget = journal.describe(runs, stage), self.budget
        if counters := budget.journal.replay(call, runs):
            budget.restore(counters)
            return
        self._advance(problem or self.problem, runs, stage, effort)
        if not budget.timed_out:
            budget.journal.record(call, runs, budget.counters)

    def relocated(self, theta: Floats, random: np.random.Generator) -> Floats | None:
        """A good map with some points in other basins, if this method has a way to find those."""
        return None

    def squeeze_in(
        self, runs: list[Run], problem: _P, penalty: float, random: np.random.Generator
    ) -> None:
        """Fit with one axis more, and then flatten it with a growing penalty.

        Points that would block each other pass each other through the extra axis. On hard
        tables this reaches the best optimum several times as often as a plain start.
        """
        structure, p = problem.structure, problem.structure.dimensions
        if not (runs and structure.rows.fixed is structure.columns.fixed is None):
            return
        layout = Layout(
            replace(structure, dimensions=p + 1), penalised_effects=problem.penalised_effects
        )
        wide, points = problem.with_layout(layout), layout.structure.blank(len(runs))
        wide.preparatory = True
        for side, known in zip(
            points, problem.layout.expand(np.array([run.theta for run in runs])), strict=True
        ):
            side[:, : 1 + p] = known
        noise = (
            random.normal(0, 0.3, (len(runs), layout.size)) * layout.spread * (layout.last_axis > 0)
        )
        lifted = [Run(wide.matched(theta)) for theta in layout.pack(points) + noise]
        self.minimise(lifted, Stage(penalty, 0.1), Effort(1e-3, 15), wide)
        for run in lifted:  # The weakest axis comes last.
            run.theta = wide.balanced(run.theta[None])[0]
        for squeeze in _SQUEEZES:
            self.minimise(
                lifted, Stage(penalty, 0.1, squeeze * problem.unit), Effort(1e-3, 4), wide
            )
        flat = Points(
            *(side[:, : 1 + p] for side in layout.expand(np.array([run.theta for run in lifted])))
        )
        for run, theta in zip(runs, problem.with_effects(problem.layout.pack(flat)), strict=True):
            run.theta = theta

    def is_spent(self, run: Run, gain: float) -> bool:
        """Whether a tenfold drop in the penalty gained too little to follow an escape further."""
        return gain < max(1e-3 * run.half_deviance, 5e-5 * min(1, self.problem.unit))

    def stopped(self, run: Run) -> bool:
        return self.budget.timed_out or run.iterations >= self.budget.max_iterations

    def ending(self, run: Run) -> Status:
        return Status.CONVERGED if run.converged else self.limit

    @property
    def limit(self) -> Status:
        return Status.TIME_LIMIT if self.budget.timed_out else Status.ITERATION_LIMIT
