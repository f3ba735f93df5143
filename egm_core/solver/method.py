"""What the search asks of a way of minimising: make a start, find its basin, and finish it.

The way down the rungs of a falling penalty is here, and what they show is in `verdict.py`.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel, Stage
from egm_core.model.points import Points
from egm_core.runtime.journal import Entry
from egm_core.runtime.monitor import Monitor
from egm_core.schema.progress import Status
from egm_core.solver.runs import Effort, Run
from egm_core.solver.verdict import RUNG, Descent, Prospects, Rigour, Rung

_K = TypeVar("_K", bound=Kernel)

ROUND = 12  # A batch of so many small starts costs about as much as three single ones.
_NEW_AXIS = 0.01  # The noise on an axis that an earlier fit lacked. An empty one is a saddle.

# Squeezing in. All of it is rough, since it only chooses a basin.
_LIFT = 0.3  # The extra axis's first size: that of a small random map.
_SMOOTHING = 0.1  # Round enough that points slide past each other.
_LIFTED = Effort(1e-3, 15, by_lbfgs=True)  # While the extra axis is free.
_SQUEEZES = (0.1, 0.5, 3, 20)  # The penalties that flatten it, in the kernel's firmness.
_SQUEEZED = Effort(1e-3, 4, by_lbfgs=True)  # At each of those.


class Method(ABC, Generic[_K]):
    """A minimiser, with the kernel that it works on."""

    same_basin: float  # The relative difference in objective below which two starts agree.
    fewest_starts: int
    # Roughly: to reach an optimum, and then to tell whether it is a finite one.
    steps_for_a_start: int
    steps_for_a_verdict: int
    basins_are_dear: bool  # Then finding one is most of the work, and it is worth reusing.

    def __init__(self, kernel: _K, monitor: Monitor, max_iterations: int) -> None:
        self.kernel = kernel
        self.monitor = monitor
        self.max_iterations = max_iterations
        self.predictor = kernel.predictor
        self.layout = kernel.layout
        self.prospects = Prospects(kernel)

    @property
    def step_work(self) -> float:
        """Of one start's step."""
        return self.kernel.step_work(1)

    @property
    def full_round(self) -> int:
        """The starts that go down together in a long search."""
        return ROUND

    @property
    @abstractmethod
    def exploring_penalty(self) -> float:
        """Basins are found under this, so that every start comes to rest. It is the first rung."""

    @property
    @abstractmethod
    def rigour(self) -> Rigour: ...

    @property
    def one_start_will_do(self) -> bool:
        """Whether the table itself shows that the spectral start leads to the best optimum."""
        return False

    @property
    def is_rugged(self) -> bool:
        """Whether most points have several basins, as under an untied distance."""
        return self.predictor.kinked and not self.predictor.map.tied

    @property
    def escapes_alike(self) -> bool:
        return self.prospects.escapes_alike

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
    def approach(
        self, eased: list[Run], direct: list[Run], penalty: float, random: np.random.Generator
    ) -> None:
        """Take starts towards their basins. The `eased` go by way of more dimensions."""

    @abstractmethod
    def settle(self, runs: list[Run], penalty: float) -> None:
        """Bring to rest those that the approach left moving."""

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

    def _descend(self, runs: list[Run], to_beat: float, *, follow_escapes: bool) -> None:
        """Lower the penalty a rung at a time, until each run has its verdict or is of no use."""
        penalty = self.exploring_penalty
        descents = {
            run: Descent(self.kernel, self._rung(run, penalty), self.rigour, follow=follow_escapes)
            for run in runs
        }
        while runs:
            penalty /= RUNG
            roughly = all(descents[run].needs_no_precision for run in runs)
            self._solve_rung(runs, penalty, roughly=roughly)
            settled = []
            undecided = []
            for run in runs:
                descent = descents[run]
                descent.add(self._rung(run, penalty))
                if descent.escapes:
                    run.status = Status.UNBOUNDED
                elif self.stopped(run):
                    run.status = Status.ITERATION_LIMIT
                elif descent.has_settled:
                    settled.append(run)
                else:
                    undecided.append(run)
            self._drop_penalty(settled, penalty)
            for run in settled:
                escapes = descents[run].would_escape(self._rung(run, 0.0))
                run.status = Status.UNBOUNDED if escapes else self.ending(run)
            floors = self._floors_below(
                {run: descents[run] for run in undecided}, penalty, follow_escapes=follow_escapes
            )
            runs = [run for run, floor in zip(undecided, floors, strict=True) if floor < to_beat]

    def _rung(self, run: Run, penalty: float) -> Rung:
        """Describe where a run stands."""
        radii = self.kernel.radii(run.theta)
        far_out = self.prospects.is_far_out(radii)
        return Rung(penalty, run.half_deviance, radii, run.converged, far_out)

    @abstractmethod
    def _solve_rung(self, runs: list[Run], penalty: float, *, roughly: bool) -> None: ...

    @abstractmethod
    def _drop_penalty(self, runs: list[Run], penalty: float) -> None:
        """Converge with no penalty, from the rung that has this one."""

    def _floors_below(
        self, descents: dict[Run, Descent], penalty: float, *, follow_escapes: bool
    ) -> list[float]:
        """Half deviances that the rungs below this penalty are not expected to pass."""
        return [-np.inf] * len(descents)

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
            states = [state for state, _ in saved]
            journal.record(Entry(call, states, self.monitor.counters, thetas))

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
        lifted = [Run(self.matched(theta, wide)) for theta in thetas]
        turned = False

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

    def stopped(self, run: Run) -> bool:
        return run.iterations >= self.max_iterations

    def ending(self, run: Run) -> Status:
        return Status.CONVERGED if run.converged else Status.ITERATION_LIMIT


def _carried(source: Kernel, target: Kernel, runs: list[Run]) -> Floats:
    points = source.layout.view(np.array([run.theta for run in runs]))
    return target.layout.pack(target.predictor.carried(source.predictor, points))
