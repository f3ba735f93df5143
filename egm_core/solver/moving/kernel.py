"""The swept kernel, with a walk's penalty in the place of the moving points' ridge."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from egm_core.arrays import Floats, Indices, ratio
from egm_core.kernels.base import Stage
from egm_core.kernels.own_information import own_information
from egm_core.kernels.swept.kernel import Evaluation, SweptKernel
from egm_core.kernels.swept.preconditioner import Preconditioner, damping_for
from egm_core.model.parameters import Parameters
from egm_core.model.points import COLUMNS, Points
from egm_core.model.problem import Problem
from egm_core.model.terms import maps
from egm_core.model.walk import Scales
from egm_core.runtime.monitor import Monitor
from egm_core.solver.moving.frame import Hold, frame_weights

_ROUGH = 0.03  # The residual to which a step is solved. The next step mends the rest.
_MOST_PASSES = 60  # Of conjugate gradients, for a step.


class Strengths(NamedTuple):
    """Of all that is added to half the deviance, beside the columns' ridge."""

    scales: Scales
    dispersion: float = 1.0  # The data's variance over the likelihood's. It multiplies the walk.


class Evidence(NamedTuple):
    """What the data alone say of each entry, as a normal law in its natural parameters."""

    precisions: Floats  # (axes, entries)
    pulls: Floats  # The precisions times the means, which are measured from the walk's origin.
    # (entries, axes, axes): the axes that these are along, as columns, if not the map's own.
    turns: Floats | None = None

    def along_map(self, variances: Floats) -> Floats:
        """From variances along its own axes."""
        if self.turns is None:
            return variances
        return np.asarray(np.einsum("ikh,hi->ki", self.turns**2, variances))


class WalkKernel(SweptKernel):
    def __init__(self, problem: Problem, monitor: Monitor, strengths: Strengths) -> None:
        super().__init__(problem, monitor)
        assert problem.walk
        self.walk = problem.walk
        self.positions = self.walk.positions(self.layout)
        self._ridged = self.layout.ridge.copy()
        self._ridged[self.positions] = 0
        self.hold: Hold | None = None
        self._kept: tuple[tuple[Stage, float], Evaluation] | None = None
        self.use(strengths)

    def use(self, strengths: Strengths) -> None:
        self.strengths = strengths
        self._precisions = self.walk.precisions(strengths.scales)

    def ridge(self, stage: Stage) -> Floats:
        return stage.penalty * self.strengths.dispersion * self._ridged

    def gains_from_balance(self, stage: Stage) -> bool:
        return False

    def evaluate(
        self, theta: Floats, stage: Stage, *, single: bool = False, curvature: bool = False
    ) -> Evaluation:
        at = self._without_walk(theta, stage, single=single, curvature=curvature)
        at = at._replace(gradient=at.gradient.copy())
        added, pull = self.walk_penalty(theta[self.positions])
        at.gradient[self.positions] += pull
        if self.hold:
            of_hold, pull = self.hold.penalty(theta)
            at.gradient[self.hold.positions] += pull
            added += of_hold
        return at._replace(objective=at.objective + added)

    def _without_walk(
        self, theta: Floats, stage: Stage, *, single: bool, curvature: bool
    ) -> Evaluation:
        """The last with a curvature is kept, since new strengths are tried at the same theta."""
        ridge = (stage, self.strengths.dispersion)
        if self._kept and self._kept[0] == ridge and np.array_equal(self._kept[1].theta, theta):
            return self._kept[1]
        self._kept = None
        is_swept = curvature and not self.predictor.effects.profiled
        at = super().evaluate(theta.copy(), stage, single=single, curvature=is_swept)
        if curvature and not is_swept and np.isfinite(at.objective):
            at = at._replace(curvature=own_information(self.problem, self.parameters(theta)))
        self._kept = (ridge, at) if curvature and not single else None
        return at

    def parameters(self, theta: Floats) -> Parameters:
        points = self.layout.view(theta[None])
        profiled = self.profiled_effects(points) if self.predictor.effects.profiled else None
        return Parameters.of(self.predictor, points.at(0), profiled)

    def walk_penalty(self, values: Floats) -> tuple[float, Floats]:
        value, gradient = self.walk.penalty(values, self._precisions, self.strengths.scales.spread)
        return self.strengths.dispersion * value, self.strengths.dispersion * gradient

    def hold_scale(self, theta: Floats, stage: Stage) -> None:
        """Of whichever side's points would otherwise grow."""
        values = theta[self.positions]
        of_rows = min(self.walk_penalty(values)[0], self.strengths.dispersion * values.size)
        of_columns = float(self.penalty(theta, stage))
        term = self.predictor.map
        # Axes that cannot turn may be correlated.
        held = np.eye(term.dimensions, dtype=bool) | (not term.fixes_points)
        pull = of_rows + of_columns + 1
        if of_columns > of_rows:
            weights = frame_weights(self.problem)[self.walk.places]
            self.hold = Hold.at(theta, self.positions, weights, held, pull)
        else:
            columns = np.arange(self.layout.size)[self.layout.slices[maps.NAMES[COLUMNS]]]
            self.hold = Hold.at(theta, columns.reshape(term.dimensions, -1), None, held, pull)

    def evidence(self, at: Evaluation) -> Evidence:
        """`at` has the curvature. A row's own effect is free to follow its point."""
        assert at.curvature
        rows, columns = at.curvature
        following = ratio(rows[:, 0], rows[0, 0]) * self.predictor.effects.margins[0].free
        rows = rows - following[:, None] * rows[0]
        precisions = at._replace(curvature=Points(rows, columns)).diagonal(self.layout)
        precisions = precisions[self.positions]
        values = at.theta[self.positions]
        slopes = at.gradient[self.positions] - self.walk_penalty(values)[1]
        values = values - self.walk.origin(values)[:, None]
        turns = None
        if len(values) > 1:
            # Along each path's principal axes, the axes hardly bear on each other.
            blocks = rows[1:, 1:, self.walk.places].transpose(2, 0, 1)
            totals = np.add.reduceat(blocks, np.flatnonzero(self.walk.is_first))
            turns = np.linalg.eigh(totals)[1][np.cumsum(self.walk.is_first) - 1]
            precisions = np.einsum("ikk->ki", turns.mT @ blocks @ turns).clip(0)
            values, slopes = (np.einsum("ihk,hi->ki", turns, part) for part in (values, slopes))
        dispersion = self.strengths.dispersion
        return Evidence(precisions / dispersion, (precisions * values - slopes) / dispersion, turns)

    def variances(self, evidence: Evidence) -> Floats:
        """(axes, entries) along the evidence's axes, with all but an entry's own path known."""
        prior = self.walk.matrix(self.strengths.scales)
        return np.array([prior.plus(axis).inverse_diagonal() for axis in evidence.precisions])

    def preconditioner(self, at: Evaluation, stage: Stage) -> Preconditioner:
        added = damping_for(self, at, stage)
        if self.hold:
            added[self.hold.positions] += self.hold.ridge(at.theta)
        return self.solver(at, added, _ROUGH, _MOST_PASSES)

    def solver(
        self, at: Evaluation, added: Floats, tolerance: float, passes: int
    ) -> Preconditioner:
        """Of each line's own information, plus the walk's matrix and an `added` diagonal.

        Where one line has several entries, as a contest has, that is the whole Hessian. Conjugate
        gradients solve it, preconditioned by each owner's own tridiagonal part.
        """
        assert at.curvature
        size = self.layout.size
        sides = [self._active(side, blocks) for side, blocks in enumerate(at.curvature)]
        prior = self.walk.matrix(self.strengths.scales)
        prior = type(prior)(*(self.strengths.dispersion * part for part in prior))
        diagonal = at.diagonal(self.layout) + added
        factors = [prior.plus(diagonal[axis]).factored() for axis in self.positions]
        paths = [_as_slice(axis) for axis in self.positions]

        def product(vector: Floats) -> Floats:
            total = added * vector
            for design, transposed, blocks in sides:
                slots = (design @ vector).reshape(blocks.shape[1:])
                total += transposed @ np.einsum("khi,hi->ki", blocks, slots).ravel()
            for path in paths:
                values = vector[path]
                along = prior.diagonal * values
                along[1:] += prior.beside * values[:-1]
                along[:-1] += prior.beside * values[1:]
                total[path] += along
            if self.hold:
                total[self.hold.positions] += self.hold.resistance(at.theta, vector)
            return total

        def by_path(vector: Floats) -> Floats:
            solution = vector / diagonal
            for path, factor in zip(paths, factors, strict=True):
                solution[path] = factor.solve(vector[path])
            return solution

        def solve(right: Floats) -> Floats:
            self._monitor.check_in()
            operators: Any = (
                LinearOperator((size, size), f, dtype=float) for f in (product, by_path)
            )
            matrix, guess = operators
            return np.asarray(cg(matrix, right, rtol=tolerance, maxiter=passes, M=guess)[0])

        return solve

    @cached_property
    def _to_slots(self) -> list[Any]:
        return [side.matrix(self.layout.size) for side in (self.layout.rows, self.layout.columns)]

    def _active(self, side: int, blocks: Floats) -> tuple[Any, Any, Floats]:
        """The map from theta to the slots that have information, its transpose, and theirs."""
        slots = np.flatnonzero(np.einsum("kki->k", blocks))
        n_lines = blocks.shape[-1]
        design = self._to_slots[side][(slots[:, None] * n_lines + np.arange(n_lines)).ravel()]
        return design, design.T, blocks[np.ix_(slots, slots)]


def _as_slice(positions: Indices) -> Indices | slice:
    """If they follow each other, which spares a copy at each use."""
    run = slice(positions[0], positions[0] + len(positions))
    return run if np.array_equal(positions, np.arange(run.start, run.stop)) else positions
