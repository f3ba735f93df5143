"""The inverse of a long table's information, from the few directions that couple its two sides.

In the units of each line's own information, the matrix is I but for W, which lies between the rows
and the columns. A cell's information is a smooth function of its two points, so W has only a few
singular values of any size. Block Davidson iteration finds their directions, V. Along those the
rows are eliminated exactly, and along the others each line is on its own.
"""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask, pieces, ratio
from egm_core.kernels.cross_product import CrossProduct
from egm_core.kernels.directions import FLAT, Directions
from egm_core.kernels.own_units import OwnUnits

WEAK = 0.005  # A direction that would add a smaller share to any variance may be left out.
_EXACT = 1e-6  # The residual of a parameter that all the columns share, such as a coefficient.
_FEWEST_PROBES = 8  # Random ones. A strong direction is hardly ever missed by so many.
_MOST_SEARCHED = 0.4  # Of all the directions. To take them all is then quicker than to go on.
_AT_ONCE = 10_000  # Of the rows' parameters. A copy of them all may be large.
_NEW = 1e-6  # A vector that has less than this share outside the basis adds nothing to it.


class Tolerances(NamedTuple):
    weak: float = WEAK  # A direction whose information is nearer to 1 need not be found.
    residual: float = 0.01  # In units of its own error. The variances are out by its square.


class Coupling(NamedTuple):
    """In the lines' own units, the inverse is P + F F', where P = diag(is_apart) - V V'.

    The matrices are (parameters, any).
    """

    is_apart: Mask  # The rows' parameters, and the shared ones unless F has all their directions.
    basis: Floats  # V. It has only the shared parameters.
    moves: Floats  # F: along V, with the rows following. Each has unit information.
    flat: Floats  # The moves along V that have none.
    values: Floats = np.zeros(0)  # The information along each of V's directions.

    def apart(self, vectors: Floats) -> Floats:
        """P times them."""
        shared = slice(len(self.basis))
        product = vectors * self.is_apart[:, None]
        product[shared] -= self.basis @ (self.basis.T @ vectors[shared])
        return product

    def solved(self, pulls: Floats) -> Floats:
        return self.apart(pulls) + self.moves @ (self.moves.T @ pulls)


def whole_coupling(information: CrossProduct, units: OwnUnits) -> Coupling:
    """Along every direction, and so exact."""
    shared = information.shared
    of_shared = units.as_moves(np.eye(shared))
    between = units.of_gradients(information.between(), shared)
    own = units.of_gradients(information.among_shared(of_shared))
    half_scaled = units.of_gradients(between.T @ between)
    taken = units.of_gradients(half_scaled.T)
    found = Directions.of(own - taken, units.is_live[:shared], is_scaled=True)

    def with_the_rows(directions: Floats) -> Floats:
        moves = np.empty((len(units.is_live), len(directions)))
        moves[:shared] = directions.T
        np.matmul(between, -units.as_moves(moves[:shared]), out=moves[shared:])
        return moves

    followed = map(with_the_rows, (found.sampled, found.flat))
    return Coupling(np.arange(len(units.is_live)) >= shared, np.zeros((shared, 0)), *followed)


def coupling_of(
    information: CrossProduct, units: OwnUnits, guesses: Floats, most: int, tolerances: Tolerances
) -> Coupling | None:
    """None if it takes over the `most` directions. `guesses` are pulls on the shared parameters.

    Each pass adds the residuals of the directions that are still rough, and what the last pass's
    random probes led to. Probing ends once fewer than half of the probes led to a strong direction.
    The search ends when nothing is left to add.
    """
    search = _Search(information, units, tolerances)
    fresh = search.beyond(units.of_gradients(guesses))
    n_probes = _FEWEST_PROBES
    n_followed = 0  # The probes that have led to some of the `fresh`.
    while fresh.size:
        size = search.size + fresh.shape[1]
        if _MOST_SEARCHED * information.shared < size and information.shared <= most:
            return whole_coupling(information, units)
        if size > most:
            return None
        n_strong = search.n_strong
        leads = search.extend(fresh, n_probes)
        gained = search.n_strong - n_strong
        if 2 * gained < n_followed or not n_probes:
            leads = leads[:, :0]
            n_probes = 0
        elif n_followed:
            n_probes = max(gained, _FEWEST_PROBES)
        n_followed = leads.shape[1]
        fresh = search.beyond(np.hstack([search.residuals(), leads]))
    return search.outcome()


class _Search:
    """A growing basis, and on it S: what the rows leave of the shared parameters' information."""

    def __init__(self, information: CrossProduct, units: OwnUnits, tolerances: Tolerances) -> None:
        shared = information.shared
        self._tolerances = tolerances
        self._information = information
        self._units = units
        self._is_live = units.is_live[:shared]
        self._random = np.random.default_rng(0)
        self._basis: Floats = np.zeros((shared, 0))
        self._images = self._basis  # S times it.
        self._of_rows: list[Floats] = [np.zeros((len(units.is_live) - shared, 0))]  # W times it.
        self._values: Floats = np.zeros(0)  # The eigenvalues of S on the basis.
        self._vectors: Floats = np.zeros((0, 0))

    @property
    def size(self) -> int:
        return len(self._values)

    @property
    def n_strong(self) -> int:
        return int((np.abs(1 - self._values) > self._tolerances.weak).sum())

    def beyond(self, vectors: Floats) -> Floats:
        """An orthonormal basis of what they add."""
        vectors = ratio(vectors, np.linalg.norm(vectors, axis=0))
        for least in (_NEW, 0.5):  # Once leaves rounding error in what was nearly dependent.
            vectors = vectors - self._basis @ (self._basis.T @ vectors)
            squares, mixes = np.linalg.eigh(vectors.T @ vectors)
            is_new = squares > least**2
            vectors = vectors @ (mixes[:, is_new] / np.sqrt(squares[is_new]))
        return vectors

    def extend(self, fresh: Floats, n_probes: int) -> Floats:
        """Add these to the basis. It gives I - S times so many probes, which the strong lead."""
        probes = self._random.normal(size=(len(fresh), n_probes)) * self._is_live[:, None]
        of_rows, images = self._products(np.hstack([fresh, probes]))
        added = slice(fresh.shape[1])
        self._basis = np.hstack([self._basis, fresh])
        self._images = np.hstack([self._images, images[:, added]])
        self._of_rows.append(of_rows[:, added])
        self._values, self._vectors = np.linalg.eigh(self._basis.T @ self._images)
        return probes - images[:, added.stop :]

    def _products(self, vectors: Floats) -> tuple[Floats, Floats]:
        """W and S times them."""
        information = self._information
        units = self._units
        shared = len(vectors)
        moves = units.as_moves(vectors)
        of_rows = units.of_gradients(information.to_rows(moves), shared)
        taken = information.to_shared(units.as_moves(of_rows, shared))
        return of_rows, units.of_gradients(information.among_shared(moves) - taken)

    def residuals(self) -> Floats:
        """Those that are too large: of the eigenvectors, and of the common parameters' solves."""
        directions = self._basis @ self._vectors
        errors = np.maximum(self._values, FLAT) ** -0.5
        residuals = (self._images @ self._vectors - directions * self._values) * errors
        mixes = directions[self._information.common] * errors * (self._values > FLAT)
        of_common = ratio(residuals @ mixes.T, np.linalg.norm(mixes, axis=1))
        are_rough = np.linalg.norm(residuals, axis=0) > self._tolerances.residual
        are_inexact = np.linalg.norm(of_common, axis=0) > _EXACT
        return np.hstack([residuals[:, are_rough], of_common[:, are_inexact]])

    def outcome(self) -> Coupling:
        is_flat = self._values < FLAT
        mixes = self._vectors / np.sqrt(np.where(is_flat, 1, self._values))
        moves = np.empty((len(self._units.is_live), self.size))
        moves[: len(self._basis)] = self._basis @ mixes
        of_rows = moves[len(self._basis) :]
        for rows in pieces(0, len(of_rows), _AT_ONCE):
            of_rows[rows] = np.hstack([part[rows] for part in self._of_rows]) @ -mixes
        flat, moves = np.hsplit(moves, [is_flat.sum()])  # The eigenvalues ascend.
        is_apart = np.ones(len(moves), dtype=bool)
        return Coupling(is_apart, self._basis @ self._vectors, moves, flat, self._values)
