"""What the two reduced likelihoods share: their parameters, their minimiser and their errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from egm_core.arrays import Floats, Indices
from egm_core.kernels.base import Stage
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver.reduced.quadrature import Law
from egm_core.solver.runs import Run

_MEMORY = 30  # A long test has a few slow directions beside the many quick ones.
STEP = 1e-5  # Of a standard error. It leaves a second derivative about six digits.
_OVERFLOWED = 1e300
_TAME = 2.0  # Log odds. A column this near its block's centre is not running off, however it moves.


class Rows(NamedTuple):
    points: Floats  # (dimensions, rows)
    covariances: Floats  # (rows, dimensions, dimensions), with the columns taken as known.
    log_likelihoods: Floats = np.zeros(1)  # If the rows have a law.


class Reduced(ABC):
    """Minus a log-likelihood of phi: the columns' part of theta, and then any of its own.

    The problem's rows have an effect in each block of columns, and nothing restricts their points.
    """

    work: float  # Of one evaluation, in the units of `Kernel.step_work`.
    tolerance = 1e-13  # As a share of its value, the least gain that it can see.

    def __init__(self, problem: Problem, further: int = 0) -> None:
        self.problem = problem
        self.layout = problem.layout
        # A long evaluation calls this now and then. `minimise` makes it look at the clock.
        self._check_in: Callable[[], None] = lambda: None
        self.shared = self.layout.shared
        self.free = np.append(self.layout.stiffness[: self.shared] == 0, np.ones(further, bool))

    @abstractmethod
    def loss(self, phi: Floats) -> tuple[float, Floats]:
        """With its gradient."""

    def value(self, phi: Floats) -> float:
        """The loss alone."""
        return self.loss(phi)[0]

    @abstractmethod
    def rows(self, phi: Floats) -> Rows: ...

    @abstractmethod
    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """At a strength of 1, with its gradient."""

    def law(self, phi: Floats) -> Law | None:
        return None

    def radii(self, phi: Floats) -> Floats:
        """How far each column is from the centre of its block, in log odds."""
        return np.asarray(np.linalg.norm(self._from_centres(phi), axis=0).clip(_TAME))

    def steepest(self, phi: Floats) -> float:
        """The most that log odds change between neighbouring nodes, if it has a grid."""
        return 0.0

    def _from_centres(self, phi: Floats) -> Floats:
        """The columns' slots less their block's mean, with points in the units of the law."""
        slots = self.columns(phi)[0].copy()
        if law := self.law(phi):
            slots[1:] = law.root @ slots[1:]
        blocks = self.problem.cells.columns.blocks
        sizes = np.bincount(blocks)[blocks]
        return np.array([slot - np.bincount(blocks, slot)[blocks] / sizes for slot in slots])

    def phi(self, theta: Floats) -> Floats:
        return np.append(theta[: self.shared], np.zeros(len(self.free) - self.shared))

    def theta(self, phi: Floats) -> Floats:
        """With the rows at the points that are reported for them."""
        return np.append(phi[: self.shared], self.rows(phi).points)

    @cached_property
    def scales(self) -> Floats:
        """Rough standard errors."""
        cells, slots = self.problem.cells, self.layout.columns.shape[0]
        totals = np.tile(cells.transposed.totals[:, 0] + 1, slots)[None]
        sizes = self.layout.columns.pull(totals, np.zeros((1, self.shared)), power=2)[0]
        further = np.full(len(self.free) - self.shared, cells.shape[0])
        return np.asarray(np.append(sizes, further) ** -0.5)

    def whitening(self, phi: Floats) -> Floats | None:
        """A matrix from unit steps to rough standard errors, if it has a better than `scales`."""
        return None

    def information(self, phi: Floats, strength: float) -> Floats:
        """The Hessian, with the penalty's."""
        return self.differences(lambda point: self.objective(point, strength)[1], phi)

    def differences(self, gradient: Any, phi: Floats) -> Floats:
        matrix, here = np.zeros((len(phi), len(phi))), gradient(phi)
        for k in np.flatnonzero(self.free):
            step = STEP * self.scales[k]
            matrix[k] = (gradient(phi + step * (np.arange(len(phi)) == k)) - here) / step
        return (matrix + matrix.T) / 2

    def objective(self, phi: Floats, strength: float) -> tuple[float, Floats, float]:
        """With its gradient, and the loss alone."""
        (loss, gradient), (penalty, pull) = self.loss(phi), self.penalty(phi)
        return loss + strength * penalty, (gradient + strength * pull) * self.free, loss

    def minimise(
        self, run: Run, strength: float, tolerance: float, monitor: Monitor, max_iterations: int
    ) -> None:
        """By L-BFGS. The run is at its best point so far whenever the monitor is called."""
        origin = run.theta
        stage = Stage(strength)
        run.objective = np.inf
        matrix = self.whitening(origin)
        scales = self.scales * self.free

        def evaluate(step: Floats) -> tuple[float, Floats]:
            phi = origin + (step * scales if matrix is None else step @ matrix)
            value, gradient, loss = self.objective(phi, strength)
            if not np.isfinite(value + gradient.sum()):
                value, gradient = _OVERFLOWED, np.zeros(len(phi))
            elif value < run.objective:
                run.reach(phi, loss, value, stage)
                run.gradient_norm = float(np.abs(gradient).max(initial=0))
            monitor.spend(0, self.work)
            return value, gradient * scales if matrix is None else matrix @ gradient

        def stepped(_: Floats) -> None:
            run.trace.append((run.half_deviance, monitor.seconds))
            monitor.spend(1, 0, run.reported_deviance)

        steps = max(max_iterations - run.iterations, 1)
        options: dict[str, Any] = {"ftol": max(tolerance, self.tolerance), "gtol": 0}
        options |= {"maxcor": _MEMORY, "maxiter": steps, "maxfun": np.inf}
        how: Any = {"method": "L-BFGS-B", "jac": True, "callback": stepped, "options": options}
        self._check_in = monitor.check_in
        scipy.optimize.minimize(evaluate, np.zeros(len(origin)), **how)
        run.converged = run.iterations < max_iterations

    def columns(self, phi: Floats) -> Floats:
        """Their slots, as a batch of one start."""
        return self.layout.columns.expand(phi[None])

    def pulled(self, slots: Floats) -> Floats:
        """From derivatives in the columns' slots, (any, slots, columns)."""
        flat = slots.reshape(len(slots), -1)
        return self.layout.columns.pull(flat, np.zeros((len(flat), len(self.free))))

    def plain(self, points: Points | None = None) -> Floats:
        """A start with this map or with none, and with effects that give the columns' totals."""
        cells, points = self.problem.cells, points or self.problem.predictor.blank()
        totals = cells.transposed.totals[:, 0] + 0.5
        means = np.bincount(cells.columns.blocks, np.log(totals)) / np.bincount(
            cells.columns.blocks
        ).clip(1)
        points.columns[0, 0] = (
            np.log(totals)
            - means[cells.columns.blocks]
            - self.problem.predictor.offsets.known.columns
        )
        return self.phi(self.layout.pack(points)[0])


def distinct(matrix: Any) -> tuple[Indices, Indices, Floats]:
    """Of its rows: one of each kind, each one's kind, and how many there are of each."""
    keys = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    _, first, kinds, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    order = np.argsort(first)  # So that any run of them is like the whole.
    return first[order], np.argsort(order)[kinds], counts[order] * 1.0
