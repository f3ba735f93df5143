"""The linear algebra of a damped Newton step, for a batch of starts."""

from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from egm_core.arrays import Floats
from egm_core.geometry import Derivatives
from egm_core.solver.layout import Layout, SideMap

_DAMPING_GROWTH = 4.0
_MOST_DAMPING = 1e12


class NewtonSystem(Protocol):
    damping: Floats  # By start, as used.
    added: Floats  # What the damping added to the diagonal: (starts, parameters).

    def solve(self, right: Floats) -> Floats: ...


def dense_hessian(layout: Layout, derivatives: Derivatives) -> Floats:
    """The Hessian in the free parameters, (starts, parameters, parameters)."""
    starts, q, n, _, m = derivatives.cross.shape
    hessian = np.zeros((starts, layout.size, layout.size))
    _pull_twice(
        derivatives.cross.reshape(starts, q * n, q * m), layout.rows, layout.columns, hessian
    )
    hessian += hessian.mT.copy()
    for blocks, side in ((derivatives.rows, layout.rows), (derivatives.columns, layout.columns)):
        size = q * blocks.shape[-1]
        own = np.zeros((starts, size, size))
        _add_blocks(own, blocks)
        _pull_twice(own, side, side, hessian)
    return hessian


def newton_system(
    layout: Layout, derivatives: Derivatives, ridge: Floats, scale: Floats, damping: Floats
) -> NewtonSystem:
    """Factor Hessian + diag(ridge + damping * scale), raising the damping where it must."""
    if layout.rows_are_private:
        return _RowsEliminated(layout, derivatives, ridge, scale, damping)
    return _Cholesky(dense_hessian(layout, derivatives), ridge, scale, damping)


class _Cholesky:
    def __init__(self, matrix: Floats, ridge: Floats, scale: Floats, damping: Floats) -> None:
        self.damping = damping = damping.copy()
        self._factors = {}
        diagonals = np.einsum("sii->si", matrix)
        undamped = diagonals + ridge
        diagonals[...] = undamped + damping[:, None] * scale
        for s in range(len(matrix) if len(ridge) else 0):
            while damping[s] < _MOST_DAMPING:
                # The transpose is the same matrix in the order that LAPACK wants.
                factor, failed = dpotrf(matrix[s].T, lower=1, clean=0)
                if not failed:
                    self._factors[s] = factor
                    break
                damping[s] *= _DAMPING_GROWTH
                diagonals[s] = undamped[s] + damping[s] * scale[s]
        self.added = damping[:, None] * scale

    def solve(self, right: Floats) -> Floats:
        solution = np.zeros_like(right)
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
        self.added = damping[:, None] * scale
        starts, q, n, _, m = derivatives.cross.shape
        first = q - (layout.size - shared) // n  # 1 when the rows have no effects.

        diagonal = (self.added + ridge)[:, shared:].reshape(starts, -1, n)
        self._root = _inverse_roots(derivatives.rows[:, first:, first:], diagonal)
        cross = derivatives.cross.reshape(starts, q, n, q * m)[:, first:]
        self._whitened = (self._root @ cross.swapaxes(1, 2)).reshape(starts, -1, q * m)
        complement = self._whitened.mT @ self._whitened
        complement *= -1
        _add_blocks(complement, derivatives.columns)
        if layout.has_level or shared != q * m:
            reduced = np.zeros((starts, shared, shared))
            complement = _pull_twice(complement, layout.columns, layout.columns, reduced)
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


def _add_blocks(matrix: Floats, blocks: Floats) -> None:
    """Add each point's own (q, q) block to a matrix over one side's flattened parameters."""
    starts, q, _, size = blocks.shape
    np.einsum("skili->skli", matrix.reshape(starts, q, size, q, size))[...] += blocks


def _pull_twice(matrix: Floats, left: SideMap, right: SideMap, out: Floats) -> Floats:
    half = right.pull(matrix, np.zeros((*matrix.shape[:2], out.shape[-1])))
    left.pull(half.mT, out.mT)
    return out


def _inverse_roots(blocks: Floats, diagonal: Floats) -> Floats:
    """R with R' R = (block + diagonal)^-1 for every row: (starts, n, q, q).

    Elimination across all rows at once is several times faster than LAPACK on each tiny block.
    A negative pivot is reflected, which keeps the step downhill.
    """
    starts, q, _, n = blocks.shape
    work = np.zeros((q, 2 * q, starts, n))
    work[:, :q] = blocks.transpose(1, 2, 0, 3)
    for k in range(q):
        work[k, q + k] = 1
        work[k] /= np.sqrt(np.abs(work[k, k]) + diagonal[:, k])
        if k + 1 < q:
            work[k + 1 :] -= work[k, k + 1 : q, None] * work[k]
    return np.ascontiguousarray(work[:, q:].transpose(2, 3, 0, 1))
