"""Keep the two sides of a moving inner product from trading their scale.

Left alone, the side with the weaker penalty would grow until the other's held nothing. So that side
is held at its size. To it that is one more ridge, much as if the other side's points had been
integrated out. Holding the other side would be a negative ridge, and send its extreme points off.
"""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem

_FIRMNESS = 50  # Times the penalties that pull on the scale. They then move it by about 1%.
_EMPTY = 1e-12  # Of the largest second moment.


def has_free_scale(problem: Problem) -> bool:
    """Whether the rows' points of this solved problem can trade their scale with the columns'."""
    term = problem.predictor.map
    fixed = term.restrictions[COLUMNS].fixed
    is_anchored = fixed is not None and bool(np.nan_to_num(fixed).any())
    return term.present and term.shifts_apart and not is_anchored


def frame_weights(problem: Problem) -> Floats:
    """The rows' weights in the covariance that is the identity in a moving map's frame."""
    totals = problem.cells.totals.sum(axis=1)
    return np.asarray(totals / totals.sum())


class Hold(NamedTuple):
    """A penalty on any change in one side's second moments."""

    positions: Indices  # (axes, any): of that side's parameters in theta.
    weights: Floats | None  # Those of rows, which are centred first.
    goal: Floats
    stiffness: Floats  # (axes, axes)

    @classmethod
    def at(
        cls, theta: Floats, positions: Indices, weights: Floats | None, held: Mask, pull: float
    ) -> Self:
        """`held` says which moments. `pull` is the sum of the penalties to be withstood."""
        weighted, centred = _sides(theta[positions], weights)
        goal = weighted @ centred.T
        sizes = goal.diagonal()
        inverses = np.where(sizes > _EMPTY * sizes.max(), 1 / sizes, 0)
        stiffness = 2 * _FIRMNESS * pull / len(positions) * np.outer(inverses, inverses)
        return cls(positions, weights, goal, stiffness * held)

    @property
    def is_on_rows(self) -> bool:
        return self.weights is not None

    def penalty(self, theta: Floats) -> tuple[float, Floats]:
        """With its gradient at the `positions`."""
        weighted, centred = _sides(theta[self.positions], self.weights)
        excess = weighted @ centred.T - self.goal
        forces = self.stiffness * excess
        return float(np.vdot(forces, excess)) / 4, forces @ weighted

    def ridge(self, theta: Floats) -> Floats:
        """Its curvature at the `positions` for moves that keep the moments, if that is positive."""
        weighted, centred = _sides(theta[self.positions], self.weights)
        forces = self.stiffness * (weighted @ centred.T - self.goal)
        weights = np.ones(centred.shape[1]) if self.weights is None else self.weights
        return np.outer(forces.diagonal().clip(0), weights)

    def resistance(self, theta: Floats, move: Floats) -> Floats:
        """The rest of its curvature, times a `move` of theta, at the `positions`."""
        weighted, _ = _sides(theta[self.positions], self.weights)
        change = weighted @ move[self.positions].T
        return np.asarray(self.stiffness * (change + change.T) @ weighted)


def _sides(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Two matrices whose product is the second moments."""
    if weights is None:
        return values, values
    centred = values - (values @ weights)[:, None]
    return centred * weights, centred
