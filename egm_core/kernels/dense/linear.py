"""The linear algebra of a damped Newton step, for a batch of starts."""

from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from egm_core.arrays import Floats
from egm_core.kernels.blocks import inverse_roots
from egm_core.model.geometry import Derivatives
from egm_core.model.layout import Layout, SideMap

_DAMPING_GROWTH = 4.0
_MOST_DAMPING = 1e12
# Of starts x parameters^3. Below this, eliminating costs more in calls than it saves.
_MOST_WITHOUT_ELIMINATION = 2.5e6


class NewtonSystem(Protocol):
    damping: Floats  # By start, as used.
    added: Floats  # What the damping added to the diagonal: (starts, parameters).

    def solve(self, right: Floats) -> Floats: ...


def dense_hessian(layout: Layout, derivatives: Derivatives) -> Floats:
    """The Hessian in the free parameters, (starts, parameters, parameters)."""
    starts, q, n, _, m = derivatives.cross.shape
    hessian = np.zeros((starts, layout.size, layout.size))
    if layout.side_by_side and derivatives.coupling is None:
        columns, rows = slice(layout.shared), slice(layout.shared, None)
        hessian[:, rows, columns] = cross = derivatives.cross.reshape(starts, q * n, q * m)
        hessian[:, columns, rows] = cross.mT
        _add_blocks(hessian[:, rows, rows], derivatives.rows)
        _add_blocks(hessian[:, columns, columns], derivatives.columns)
        return hessian
    _pull_twice(
        derivatives.cross.reshape(starts, q * n, q * m), layout.rows, layout.columns, hessian
    )
    hessian += hessian.mT.copy()
    for blocks, side in ((derivatives.rows, layout.rows), (derivatives.columns, layout.columns)):
        size = q * blocks.shape[-1]
        if size > layout.size:  # Few parameters feed many points, so form nothing points by points.
            slopes = side.expand(np.eye(layout.size))
            weighted = np.einsum("skli,tli->stki", blocks, slopes).reshape(
                starts, layout.size, size
            )
            side.pull(weighted, hessian)
        else:
            own = np.zeros((starts, size, size))
            _add_blocks(own, blocks)
            _pull_twice(own, side, side, hessian)
    if derivatives.coupling is not None:
        _pull_twice(-derivatives.coupling, layout.columns, layout.columns, hessian)
    return hessian


def newton_system(
    layout: Layout, derivatives: Derivatives, ridge: Floats, scale: Floats, damping: Floats
) -> NewtonSystem:
    """Factor Hessian + diag(ridge + damping * scale), raising the damping where it must."""
    ridge = ridge + layout.stiffness
    if layout.rows_are_private and len(damping) * layout.size**3 > _MOST_WITHOUT_ELIMINATION:
        return _RowsEliminated(layout, derivatives, ridge, scale, damping)
    return _Cholesky(dense_hessian(layout, derivatives), ridge, scale, damping)


class _Cholesky:
    def __init__(self, matrix: Floats, ridge: Floats, scale: Floats, damping: Floats) -> None:
        self.damping = damping = damping.copy()
        self._factors = {}
        diagonals = np.einsum("sii->si", matrix)
        undamped = diagonals + ridge
        self.added: Floats = damping[:, None] * scale
        diagonals[...] = undamped + self.added
        for s in range(len(matrix) if len(ridge) else 0):
            while damping[s] < _MOST_DAMPING:
                # The transpose is the same matrix in the order that LAPACK wants.
                factor, failed = dpotrf(matrix[s].T, lower=1, clean=0)
                if not failed:
                    self._factors[s] = factor
                    break
                damping[s] *= _DAMPING_GROWTH
                self.added[s] = added = damping[s] * scale[s]
                diagonals[s] = undamped[s] + added

    def solve(self, right: Floats) -> Floats:
        solution = np.zeros(right.shape)
        for s, factor in self._factors.items():
            solution[s] = dpotrs(factor, right[s], lower=1)[0]
        return solution


class _RowsEliminated:
    """Factors only the Schur complement C - B' A^-1 B, where the rows' A is block diagonal."""

    def __init__(
        self,
        layout: Layout,
        derivatives: Derivatives,
        ridge: Floats,
        scale: Floats,
        damping: Floats,
    ) -> None:
        self._layout, shared = layout, layout.shared
        self.added: Floats = damping[:, None] * scale
        starts, q, n, _, _ = derivatives.cross.shape
        first = q - (layout.size - shared) // n  # 1 when the rows have no effects.

        diagonal = (self.added + ridge)[:, shared:].reshape(starts, -1, n)
        roots = inverse_roots(derivatives.rows[:, first:, first:], diagonal)
        self._root = np.ascontiguousarray(roots.transpose(2, 3, 0, 1))
        complement, self._whitened = schur_complement(layout, derivatives, self._root)
        self._reduced = _Cholesky(complement, ridge[:shared], scale[:, :shared], damping)
        self.damping = self._reduced.damping
        self.added[:, :shared] = self._reduced.added

    def solve(self, right: Floats) -> Floats:
        columns, shared = self._layout.columns, self._layout.shared
        starts, n, width, _ = self._root.shape
        own = self._root @ right[:, shared:].reshape(starts, width, n).mT[..., None]
        own = own.reshape(starts, 1, -1)
        solution = right.copy()
        columns.pull(-(own @ self._whitened)[:, 0], solution)
        solution[:, :shared] = self._reduced.solve(solution[:, :shared])
        remainder = own.mT - self._whitened @ columns.expand(solution).reshape(starts, -1, 1)
        rows = remainder.reshape(starts, n, 1, width) @ self._root
        solution[:, shared:] = rows[:, :, 0].mT.reshape(starts, -1)
        return solution


def schur_complement(
    layout: Layout, derivatives: Derivatives, roots: Floats
) -> tuple[Floats, Floats]:
    """C - B' A^-1 B and R B, given each row's R with R' R = A^-1: (starts, n, width, width)."""
    starts, q, n, _, m = derivatives.cross.shape
    cross = derivatives.cross.reshape(starts, q, n, q * m)[:, q - roots.shape[-1] :]
    whitened = (roots @ cross.swapaxes(1, 2)).reshape(starts, -1, q * m)
    complement: Floats = whitened.mT @ whitened
    complement *= -1
    _add_blocks(complement, derivatives.columns)
    if derivatives.coupling is not None:
        complement -= derivatives.coupling
    if not layout.columns.one_to_one or layout.shared != q * m:
        reduced = np.zeros((starts, layout.shared, layout.shared))
        complement = _pull_twice(complement, layout.columns, layout.columns, reduced)
    return complement, whitened


def _add_blocks(matrix: Floats, blocks: Floats) -> None:
    """Add each point's own (q, q) block to a matrix over one side's flattened parameters."""
    starts, q, _, size = blocks.shape
    own = np.einsum("skili->skli", matrix.reshape(starts, q, size, q, size))
    own += blocks


def _pull_twice(matrix: Floats, left: SideMap, right: SideMap, out: Floats) -> Floats:
    half = right.pull(matrix, np.zeros((*matrix.shape[:2], out.shape[-1])))
    left.pull(half.mT, out.mT)
    return out
