"""What the search asks of a way of minimising: make a start, find its basin, finish and judge it.

A vanishing gradient does not show a finite optimum, because it vanishes along an escape too.
What does is how the map answers as the penalty falls: it settles, or it keeps growing.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel, Stage
from egm_core.kernels.departures import largest_departure
from egm_core.model.points import Points
from egm_core.runtime.journal import Entry
from egm_core.runtime.monitor import Monitor
from egm_core.schema.progress import Status
from egm_core.solver.runs import Effort, Run

_K = TypeVar("_K", bound=Kernel)

# A point this far out, that has doubled its distance and is still moving, counts as escaping.
# Rates across such a map differ by a factor of e^50 or more.
HORIZON = 50.0
# Where escapes are alike, a point this far out that goes on growing by this share a rung is one.
# The ends of a long gradient are as far out, and stay there.
FAR_OUT, RUNNING = 8, 0.1
# A table with less than this share of its cells filled, and this correlation, is a band.
_FILLED, _LONG_GRADIENT = 0.8, 0.85
RUNG = 10  # The penalty falls by this factor at a time.
NEAR_CENTRE = 0.1  # Growth is relative to a point's distance plus this, or noise would pass for it.
_LOWEST_PENALTY = 1e-9  # In the kernel's unit. A distant finite optimum has settled by then.
_SMALL_COUNTS = 100  # The unit is at most this many of the smallest count.
_ABOVE_NOISE = 10  # A penalty nearer than this to the rounding error moves nothing.
# An escape is spent when a rung gains less than this share of the deviance, or this much.
_SPENT_SHARE, _SPENT_GAIN = 1e-3, 5e-5
_NEW_AXIS = 0.01  # The noise on an axis that an earlier fit lacked. An empty one is a saddle.

# Squeezing in: the extra axis's first size, the kinks' smoothing, the effort while the axis is
# free, and the penalties that flatten it with the effort at each. All are rough: they only
# choose a basin.
_LIFT, _SMOOTHING, _LIFTED = 0.3, 0.1, Effort(1e-3, 15, gliding=True)
_SQUEEZES, _SQUEEZED = (0.1, 0.5, 3, 20), Effort(1e-3, 4, gliding=True)


class Method(ABC, Generic[_K]):
    same_basin: float  # The relative difference in objective below which two starts agree.
    fewest_starts: int
    # Roughly: to reach an optimum, and then to tell whether it is a finite one.
    steps_for_a_start: int
    steps_for_a_verdict: int
    basins_are_dear: bool  # Then finding one is most of the work, and it is worth reusing.

    def __init__(self, kernel: _K, monitor: Monitor, max_iterations: int) -> None:
        self.kernel, self.monitor, self.max_iterations = kernel, monitor, max_iterations
        self.predictor, self.layout = kernel.predictor, kernel.layout
        unit = min(kernel.firmness, _SMALL_COUNTS * kernel.cells.least_count)
        lowest = max(_LOWEST_PENALTY * unit, _ABOVE_NOISE * kernel.noise)
        self.lowest_penalty = lowest / self.predictor.map.stride**2

    @property
    def one_start_will_do(self) -> bool:
        """Whether the table itself shows that the spectral start leads to the best optimum."""
        return False

    @cached_property
    def escapes_alike(self) -> bool:
        """Whether a round of starts that all run off shows that any others would too."""
        own = self.predictor
        return own.map.one_basin and not (own.shrunk or own.effects.layers or self.is_a_band)

    @cached_property
    def is_a_band(self) -> bool:
        """As along a long gradient. Its finite maxima are far out, and it has many orderings."""
        cells = self.kernel.cells
        sparse = len(cells.counts) < _FILLED * cells.n_observed
        if not (sparse and self.predictor.map.present and self.kernel.problem.can_clump):
            return False
        return largest_departure(cells, as_correlation=True) > _LONG_GRADIENT

    # Starting values.

    @abstractmethod
    def spectral_map(self, random: np.random.Generator) -> Points:
        """The leading singular vectors of the counts' departure from the model without a map."""

    @abstractmethod
    def with_effects(self, theta: Floats, kernel: _K | None = None) -> Floats:
        """Each start's map, with effects that roughly reproduce the totals."""

    def matched(self, theta: Floats, kernel: _K | None = None) -> Floats:
        """One start, with its effects brought closer if `with_effects` left them rough."""
        return theta

    def resumed(self, points: Points) -> Floats:
        """An earlier fit's points as a start. They are NaN where it had nothing to say."""
        known = self.layout.pack(Points(*map(np.nan_to_num, points)))
        if not any(np.isnan(side).any() for side in points):
            return known[0, :]
        known += np.random.default_rng(0).normal(0, _NEW_AXIS, known.shape) * self.layout.spread
        if self.basins_are_dear and not any(np.isnan(side).any() for side in points.effects):
            return known[0, :]  # They are better than the rough ones of `with_effects`.
        return self.with_effects(known)[0, :]

    def relocated(self, theta: Floats, random: np.random.Generator) -> Floats | None:
        """A good map with some points in other basins, if this method has a way to find those."""
        return None

    # The way down.

    @abstractmethod
    def explore(
        self,
        eased: list[Run],
        direct: list[Run],
        penalty: float,
        random: np.random.Generator,
        *,
        wary: bool,
    ) -> None:
        """Bring starts to rest in their basins. The `eased` go by way of more dimensions.

        If `wary`, it may mark some as `far_out`, and take only the lowest of those further.
        """

    def floors(self, runs: list[Run], penalty: float) -> list[float]:
        """Below these, the runs' finite optima at this penalty are not to be expected."""
        return [-np.inf] * len(runs)

    @abstractmethod
    def to_penalty(self, runs: list[Run], penalty: float) -> None:
        """Converge at a penalty under which an optimum is known to exist."""

    @abstractmethod
    def to_likelihood(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        """Remove the penalty. Runs that cannot get below `to_beat` are left with no status.

        With `follow_escapes`, an escape is followed past the horizon until it stops paying.
        """

    @abstractmethod
    def rewind(self, run: Run, penalty: float) -> None:
        """Put a run that a limit stopped at its best point, or evaluate it if it has none."""

    @abstractmethod
    def _advance(self, kernel: _K, runs: list[Run], stage: Stage, effort: Effort) -> None: ...

    def minimise(
        self, runs: list[Run], stage: Stage, effort: Effort, kernel: _K | None = None
    ) -> None:
        """Advance each run, in place, until it converges or runs out of steps."""
        if not runs:
            return
        if not self.predictor.kinked:
            stage = Stage(stage.penalty, 0.0, stage.squeeze)
        if not (journal := self.monitor.journal).is_used:
            self._advance(kernel or self.kernel, runs, stage, effort)
            return
        before = [run.iterations for run in runs]
        call = [len(runs[0].theta), *map(float, stage), *before]
        if entry := journal.replay(call):
            vectors = list(entry.vectors)
            for run, state in zip(runs, entry.states, strict=True):
                run.restore(stage, state, vectors)
            self.monitor.restore(entry.spent)
            return
        self._advance(kernel or self.kernel, runs, stage, effort)
        if journal.is_kept:
            saved = [run.saved(stage, count) for run, count in zip(runs, before, strict=True)]
            thetas = np.array([vector for _, vectors in saved for vector in vectors])
            journal.record(Entry(call, [own[0] for own in saved], self.monitor.counters, thetas))

    def squeeze_in(
        self, runs: list[Run], kernel: _K, penalty: float, random: np.random.Generator
    ) -> None:
        """Fit with one axis more, and then flatten it with a growing penalty.

        Points that would block each other pass each other through the extra axis. On hard
        tables this reaches the best optimum several times as often as a plain start.
        """
        if not (runs and kernel.predictor.map.present) or kernel.predictor.map.fixes_points:
            return
        wide = kernel.with_dimensions(kernel.predictor.map.dimensions + 1)
        thetas = _carried(kernel, wide, runs)
        thetas += (
            random.normal(0, _LIFT, thetas.shape) * wide.layout.spread * (wide.layout.last_axis > 0)
        )
        lifted, turned = [Run(self.matched(theta, wide)) for theta in thetas], False

        def turn() -> bool:
            for run in lifted:  # The weakest axis comes last.
                run.theta = wide.balanced(run.theta[None])[0]
            return True

        try:
            self.minimise(lifted, Stage(penalty, _SMOOTHING), _LIFTED, wide)
            turned = turn()
            for squeeze in _SQUEEZES:
                stage = Stage(penalty, _SMOOTHING, squeeze * kernel.firmness)
                self.minimise(lifted, stage, _SQUEEZED, wide)
        finally:  # If time runs out, what was gained is kept.
            if not turned:
                turn()
            flat = self.with_effects(_carried(wide, kernel, lifted), kernel)
            for run, theta in zip(runs, flat, strict=True):
                run.theta = theta

    def is_spent(self, run: Run, gain: float) -> bool:
        """Whether a rung gained too little to follow an escape further."""
        return gain < max(_SPENT_SHARE * run.half_deviance, _SPENT_GAIN * min(1, self.kernel.unit))

    def is_last(self, penalty: float) -> bool:
        return penalty < math.sqrt(RUNG) * self.lowest_penalty

    def stopped(self, run: Run) -> bool:
        return run.iterations >= self.max_iterations

    def ending(self, run: Run) -> Status:
        return Status.CONVERGED if run.converged else Status.ITERATION_LIMIT


def _carried(source: Kernel, target: Kernel, runs: list[Run]) -> Floats:
    points = source.layout.view(np.array([run.theta for run in runs]))
    return target.layout.pack(target.predictor.carried(source.predictor, points))
