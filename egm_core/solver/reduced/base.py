"""What the two reduced likelihoods share: their parameters, their minimiser and their errors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, grouped, members_of, ratio
from egm_core.kernels.base import Stage
from egm_core.kernels.directions import Directions, root_of
from egm_core.model.law import Law
from egm_core.model.points import Points
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver.reduced.descent import descend
from egm_core.solver.runs import Run

DIFFERENCE_STEP = 1e-5  # Of a standard error. It leaves a second derivative about six digits.
# Differences and a law's nodes leave an eigenvalue this large where the likelihood is flat.
FLAT = 1e-4
_WILD = 10  # Times the least objective. From a higher one, the line search would back off to 0.
# In log odds. A column this near its block's centre is not running off, however it moves.
_LEAST_RADIUS = 2.0
_ONE_BLOCK = 5e-5  # A smaller variance of the blocks that a parameter reaches is rounding error.


class Rows(NamedTuple):
    """What is reported for the rows, whose points are no parameters."""

    points: Floats  # (dimensions, rows)
    covariances: Floats  # (rows, dimensions, dimensions), with the columns taken as known.
    log_likelihoods: Floats = np.zeros(1)  # (rows,), if the rows have a law.


class Reduced(ABC):
    """Minus a log-likelihood of phi: the columns' part of theta, and then the law's parameters.

    The problem's rows have an effect in each block of columns, and nothing restricts their points.
    """

    work: float  # Of one evaluation, in the units of `Kernel.step_work`.
    tolerance = 1e-13  # As a share of its value, the least gain that it can see.
    blur = 1.0  # How far its flat directions are from flat, beside exact ones.

    def __init__(self, problem: Problem, n_law_parameters: int = 0) -> None:
        self.problem = problem
        self.layout = problem.layout
        # A long evaluation calls this now and then. `minimise` makes it look at the clock.
        self._check_in: Callable[[], None] = lambda: None
        self.shared = self.layout.shared  # How many entries phi shares with theta.
        self._n_law_parameters = n_law_parameters
        free_in_columns = self.layout.stiffness[: self.shared] == 0
        self.free = np.append(free_in_columns, np.ones(n_law_parameters, bool))  # A mask of phi.
        self._directions: dict[tuple[bytes, float, bool], tuple[Directions, Directions]] = {}

    @abstractmethod
    def loss(self, phi: Floats) -> tuple[float, Floats]:
        """With its gradient."""

    def value(self, phi: Floats) -> float:
        """The loss alone."""
        return self.loss(phi)[0]

    @abstractmethod
    def rows(self, phi: Floats) -> Rows:
        """The rows' points, estimated against these columns."""

    @abstractmethod
    def score_variance(self, phi: Floats) -> Floats:
        """(phi, phi): the sum of the outer products of the rows' weighted scores."""

    @abstractmethod
    def penalty(self, phi: Floats) -> tuple[float, Floats]:
        """At a strength of 1, with its gradient."""

    def heed(self, monitor: Monitor) -> None:
        """Let it cancel a long evaluation, or stop one at the time limit."""
        self._check_in = monitor.check_in

    def law(self, phi: Floats) -> Law | None:
        """That of the rows' points, if they have one."""
        return None

    def radii(self, phi: Floats) -> Floats:
        """How far each column is from the centre of its block, in log odds."""
        return np.asarray(np.linalg.norm(self._from_centres(phi), axis=0).clip(_LEAST_RADIUS))

    def steepest(self, phi: Floats) -> float:
        """The most that log odds change between neighbouring nodes, if it has a grid."""
        return 0.0

    def _from_centres(self, phi: Floats) -> Floats:
        """(slots, columns): each less its block's mean, with points in the units of the law."""
        slots = self.columns(phi)[0].copy()
        if law := self.law(phi):
            slots[1:] = law.root @ slots[1:]
        blocks = self.problem.cells.columns.blocks
        sizes = np.bincount(blocks)[blocks]
        return np.array([slot - np.bincount(blocks, slot)[blocks] / sizes for slot in slots])

    def phi(self, theta: Floats) -> Floats:
        """With the law, if there is one, as it was given."""
        return np.append(theta[: self.shared], np.zeros(self._n_law_parameters))

    def theta(self, phi: Floats) -> Floats:
        """With the rows at the points that are reported for them."""
        return np.append(phi[: self.shared], self.rows(phi).points)

    @cached_property
    def scales(self) -> Floats:
        """Rough standard errors of phi: one over the root of the counts that bear on each entry."""
        cells = self.problem.cells
        n_slots = self.layout.columns.shape[0]
        by_slot = np.tile(cells.transposed.totals[:, 0] + 1, n_slots)[None]
        column_counts = self.layout.columns.pull(by_slot, np.zeros((1, self.shared)), power=2)[0]
        law_counts = np.full(self._n_law_parameters, cells.shape[0])
        return np.asarray(np.append(column_counts, law_counts).clip(1) ** -0.5)

    @cached_property
    def members(self) -> Indices:
        """(blocks, any): the free parameters that reach each and no other, padded with -1."""
        side = self.layout.columns
        blocks = np.tile(self.problem.cells.columns.blocks, side.shape[0])
        powers = blocks ** np.arange(3.0)[:, None]
        reach, firsts, seconds = side.pull(powers, np.zeros((3, len(self.free))), power=2)
        means = ratio(firsts, reach)
        is_own = (reach > 0) & (ratio(seconds, reach) - means**2 < _ONE_BLOCK) & self.free
        return members_of(np.where(is_own, means.round().astype(int), -1))

    @cached_property
    def common(self) -> Indices:
        """The other free parameters."""
        return np.setdiff1d(np.flatnonzero(self.free), self.members)

    def whitening(self, phi: Floats, strength: float) -> Any:
        """A matrix from unit steps to rough standard errors, if it has a better than `scales`.

        With fewer rows than phi has entries, it confines the search to their span.
        """
        return None

    @abstractmethod
    def information(self, phi: Floats, strength: float, *, robust: bool) -> Floats:
        """The Hessian, with the penalty's. Unless `robust`, it may take the model to be true."""

    def directions(self, phi: Floats, strength: float, *, robust: bool = False) -> Directions:
        """How phi varies. It is a sandwich by row if `robust`, and always under case weights."""
        key = phi.tobytes(), strength, robust
        if key not in self._directions:  # The tests and the errors both ask for them.
            found = Directions.of(self.information(phi, strength, robust=robust), self.free, FLAT)
            self._directions[key] = found, found
            if robust or self.problem.cells.rows.weights is not None:
                variance = found.sampled @ self.score_variance(phi) @ found.sampled.T
                sandwich = found._replace(sampled=root_of(variance) @ found.sampled)
                self._directions[key] = found, sandwich
        return self._directions[key][1]

    def inverse_root(self, phi: Floats, strength: float, *, robust: bool = False) -> Floats:
        """Moves whose outer products add up to the inverse of the information."""
        self.directions(phi, strength, robust=robust)
        return self._directions[phi.tobytes(), strength, robust][0].sampled

    def differences(
        self, gradient_at: Callable[[Floats], Floats], phi: Floats, first: int = 0
    ) -> Floats:
        """A Hessian, by forward differences of its gradient in the free parameters.

        Those before the `first` have 0 among themselves.
        """
        hessian = np.zeros((len(phi), len(phi)))
        chosen = first + np.flatnonzero(self.free[first:])
        hessian[chosen] = self.differences_in(chosen, gradient_at, phi)
        hessian[:first] = hessian[:, :first].T
        return (hessian + hessian.T) / 2

    def differences_in(
        self, chosen: Indices, gradient_at: Callable[[Floats], Floats], phi: Floats
    ) -> Floats:
        """(chosen, phi): those parameters' rows of the Hessian."""
        rows = np.empty((len(chosen), len(phi)))
        gradient = gradient_at(phi) if len(chosen) else 0.0
        for row, k in zip(rows, chosen, strict=True):
            self._check_in()
            step = DIFFERENCE_STEP * self.scales[k]
            row[:] = (gradient_at(phi + step * (np.arange(len(phi)) == k)) - gradient) / step
        return rows

    def objective(self, phi: Floats, strength: float) -> tuple[float, Floats, float]:
        """The penalised loss, its gradient in the free parameters, and the loss alone."""
        loss, loss_gradient = self.loss(phi)
        penalty, penalty_gradient = self.penalty(phi)
        gradient = (loss_gradient + strength * penalty_gradient) * self.free
        return loss + strength * penalty, gradient, loss

    def minimise(
        self,
        run: Run,
        strength: float,
        tolerance: float,
        monitor: Monitor,
        max_iterations: int,
        is_far_enough: Callable[[], bool] = lambda: False,
    ) -> None:
        """By L-BFGS. The run is at its best point so far whenever the monitor is called."""
        origin = run.theta
        stage = Stage(strength)
        run.objective = np.inf
        tolerance = max(tolerance, self.tolerance)
        self._check_in = monitor.check_in
        whitening = self.whitening(origin, strength)
        scales = self.scales * self.free

        def evaluate(step: Floats) -> tuple[float, Floats]:
            """The objective and its gradient, for a step that is in rough standard errors."""
            phi = origin + (step * scales if whitening is None else step @ whitening)
            value, gradient, loss = self.objective(phi, strength)
            ceiling = min(_WILD * (abs(run.objective) + 1), np.finfo(float).max)
            if not (value < ceiling and np.isfinite(value + gradient.sum())):
                value = ceiling
                gradient = np.zeros(len(phi))
            elif value < run.objective:
                run.reach(phi, loss, value, stage)
                run.gradient_norm = float(np.abs(gradient).max(initial=0))
            monitor.spend(0, self.work)
            return value, gradient * scales if whitening is None else whitening @ gradient

        def record_iteration() -> None:
            run.trace.append((run.half_deviance, monitor.seconds))
            monitor.spend(1, 0, run.reported_deviance)
            if is_far_enough():
                raise StopIteration  # SciPy's way for a callback to end the search.

        most_steps = max(max_iterations - run.iterations, 1)
        size = len(origin) if whitening is None else whitening.shape[0]
        descend(evaluate, size, tolerance, most_steps, record_iteration)
        run.converged = run.iterations < max_iterations and np.isfinite(run.objective).item()

    def columns(self, phi: Floats) -> Floats:
        """Their slots, as a batch of one start: (1, slots, columns)."""
        return self.layout.columns.expand(phi[None])

    def pulled(self, slots: Floats) -> Floats:
        """Derivatives in phi, (any, phi), from those in the slots, (any, slots, columns)."""
        flat = slots.reshape(len(slots), -1)
        return self.layout.columns.pull(flat, np.zeros((len(flat), len(self.free)), flat.dtype))

    def plain(self, points: Points | None = None) -> Floats:
        """A start with this map or with none, and with effects that give the columns' totals."""
        predictor = self.problem.predictor
        cells = self.problem.cells
        blocks = cells.columns.blocks
        points = points or predictor.blank()
        log_totals = np.log(cells.transposed.totals[:, 0] + 0.5)
        block_means = np.bincount(blocks, log_totals) / np.bincount(blocks).clip(1)
        points.columns[0, 0] = log_totals - block_means[blocks] - predictor.offsets.known.columns
        return self.phi(self.layout.pack(points)[0])


def distinct_rows(matrix: Any, apart: Indices | None = None) -> tuple[Indices, Indices]:
    """Of a dense or sparse matrix: each kind's first row, and each row's kind.

    Rows that have different numbers in `apart` are never of a kind.
    """
    keys = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    firsts, kinds = grouped(keys)
    if apart is not None:
        firsts, kinds = grouped(apart * np.int64(len(firsts)) + kinds)
    order = np.argsort(firsts)  # So that any run of them is like the whole.
    return firsts[order], np.argsort(order)[kinds]
