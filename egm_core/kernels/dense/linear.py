"""The linear algebra of a damped Newton step, for a batch of starts."""

from itertools import product
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from egm_core.arrays import Floats
from egm_core.kernels.blocks import block_diagonal, inverse_roots
from egm_core.kernels.chain import Hessian
from egm_core.model.layout import Layout, SideMap

DAMPING_GROWTH = 4.0  # After each failure to factor.
MOST_DAMPING = 1e12  # A matrix that fails even then holds a NaN, and its start takes no step.
# Of starts x parameters^3. Below this, eliminating costs more in calls than it saves.
_MOST_WITHOUT_ELIMINATION = 2.5e6


class NewtonSystem(Protocol):
    damping: Floats  # By start, as used.
    added: Floats  # What the damping added to the diagonal: (starts, parameters).

    def solve(self, right: Floats) -> Floats: ...


def dense_hessian(layout: Layout, hessian: Hessian) -> Floats:
    """In the free parameters, (starts, parameters, parameters)."""
    starts, a, n, b, m = hessian.cross.shape
    matrix = np.zeros((starts, layout.size, layout.size))
    if scatter := layout.scatter:
        for of_start, *parts in zip(matrix, *hessian[:3], strict=True):
            rows, columns, between = (
                (rule @ part.ravel()).reshape(of_start.shape)
                for rule, part in zip(scatter, parts, strict=True)
            )
            of_start[...] = rows + columns + between + between.T
        return matrix
    cross = hessian.cross.reshape(starts, a * n, b * m)
    if layout.side_by_side:
        matrix[:, layout.shared :, : layout.shared] = cross
        matrix[:, : layout.shared, layout.shared :] = cross.mT
    elif layout.rows.one_to_one and layout.columns.one_to_one:  # As with a tie.
        for one, other in product(layout.rows.feeds, layout.columns.feeds):
            matrix[:, one.parameters, other.parameters] += (
                part := cross[:, one.slots, other.slots]
            )
            matrix[:, other.parameters, one.parameters] += part.mT
    else:
        if a * n > b * m + layout.size:  # The long side first keeps the half product small.
            _pull_twice(cross.mT, layout.columns, layout.rows, matrix)
        else:
            _pull_twice(cross, layout.rows, layout.columns, matrix)
        matrix += matrix.mT.copy()
    _add_own(layout.rows, hessian.rows, None, matrix)
    _add_own(layout.columns, hessian.columns, hessian.coupling, matrix)
    return matrix


def _pays_to_eliminate(layout: Layout, starts: int) -> bool:
    return layout.rows_are_private and starts * layout.size**3 > _MOST_WITHOUT_ELIMINATION


def newton_system(
    layout: Layout, hessian: Hessian, ridge: Floats, scale: Floats, damping: Floats
) -> NewtonSystem:
    """Factor Hessian + diag(ridge + damping * scale), raising the damping where it must."""
    if len(layout.fixed):
        ridge = ridge + layout.stiffness
    if _pays_to_eliminate(layout, len(damping)):
        return _RowsEliminated(layout, hessian, ridge, scale, damping)
    return _Cholesky(dense_hessian(layout, hessian), ridge, scale, damping)


class _Cholesky:
    def __init__(self, matrix: Floats, ridge: Floats, scale: Floats, damping: Floats) -> None:
        self.damping = damping = damping.copy()
        self._factors = {}
        diagonals = matrix.diagonal(0, 1, 2)
        diagonals.setflags(write=True)
        undamped = diagonals + ridge
        self.added: Floats = damping[:, None] * scale
        diagonals[...] = undamped + self.added
        for s in range(len(matrix) if ridge.size else 0):
            while damping[s] < MOST_DAMPING:
                # The transpose is the same matrix in the order that LAPACK wants.
                factor, failed = dpotrf(matrix[s].T, lower=1, clean=0)
                if not failed:
                    self._factors[s] = factor
                    break
                damping[s] *= DAMPING_GROWTH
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
        hessian: Hessian,
        ridge: Floats,
        scale: Floats,
        damping: Floats,
    ) -> None:
        self._layout = layout
        shared = layout.shared
        self.added: Floats = damping[:, None] * scale
        starts, q, n, _, _ = hessian.cross.shape
        first = q - (layout.size - shared) // n  # 1 when the rows have no effects.

        diagonal = (self.added + ridge)[:, shared:].reshape(starts, -1, n)
        roots = inverse_roots(hessian.rows[:, first:, first:], diagonal)
        self._root = np.ascontiguousarray(roots.transpose(2, 3, 0, 1))
        complement, self._whitened = schur_complement(layout, hessian, self._root)
        self._reduced = _Cholesky(complement, ridge[:shared], scale[:, :shared], damping)
        self.damping = self._reduced.damping
        self.added[:, :shared] = self._reduced.added

    def solve(self, right: Floats) -> Floats:
        shared = self._layout.shared
        starts, n, width, _ = self._root.shape
        whitened_right = self._root @ right[:, shared:].reshape(starts, width, n).mT[..., None]
        whitened_right = whitened_right.reshape(starts, 1, -1)
        columns = self._reduced.solve(right[:, :shared] - (whitened_right @ self._whitened)[:, 0])
        remainder = whitened_right.mT - self._whitened @ columns[..., None]
        rows = remainder.reshape(starts, n, 1, width) @ self._root
        return np.concatenate([columns, rows[:, :, 0].mT.reshape(starts, -1)], axis=1)


def schur_complement(layout: Layout, hessian: Hessian, roots: Floats) -> tuple[Floats, Floats]:
    """C - B' A^-1 B and R B, given each row's R with R' R = A^-1: (starts, n, width, width)."""
    starts, n, width, _ = roots.shape
    whitened = _whitened_cross(layout, hessian, roots).reshape(starts, n * width, layout.shared)
    complement: Floats = whitened.mT @ whitened
    complement *= -1
    _add_own(layout.columns, hessian.columns, hessian.coupling, complement)
    return complement, whitened


def _whitened_cross(layout: Layout, hessian: Hessian, roots: Floats) -> Floats:
    """R B: (starts, n, width, the parameters that reach the columns)."""
    starts, a, n, b, m = hessian.cross.shape
    width = roots.shape[-1]
    cross = hessian.cross.reshape(starts, a, n, b * m)[:, a - width :]
    if layout.columns.run != slice(0, layout.shared):
        cross = layout.columns.pull(cross, np.zeros((starts, width, n, layout.shared)))
    return roots @ cross.swapaxes(1, 2)


def _add_own(side: SideMap, blocks: Floats, coupling: Floats | None, out: Floats) -> None:
    """Add what one side's slots have with themselves to a matrix over the free parameters."""
    starts = len(blocks)
    size = side.shape[0] * side.shape[1]
    free = out.shape[-1]
    if side.run:
        square = out[:, side.run, side.run]
        _add_blocks(square, blocks)
        if coupling is not None:
            square -= coupling
    elif coupling is None and side.one_to_one:
        _add_of_own_parameters(side, blocks, out)
    elif coupling is None and side.is_sparse:
        slopes = side.matrix(free)
        backwards = slopes.T.tocsr()
        for start_blocks, total in zip(blocks, out, strict=True):
            total += (backwards @ (block_diagonal(start_blocks) @ slopes)).toarray()
    elif coupling is None and size > free:  # Few parameters feed many slots.
        _add_of_own_parameters(side, blocks, out)
        _add_of_common_parameters(side, blocks, out)
    else:
        in_slots = np.zeros((starts, size, size)) if coupling is None else -coupling
        _add_blocks(in_slots, blocks)
        _pull_twice(in_slots, side, side, out)


def _add_of_own_parameters(side: SideMap, blocks: Floats, out: Floats) -> None:
    slots, ones, others = side.block_entries
    out[:, ones, others] += blocks.reshape(len(blocks), -1)[:, slots]


def _add_of_common_parameters(side: SideMap, blocks: Floats, out: Floats) -> None:
    """The lines and the columns of the matrix for the parameters that several lines share."""
    common, moves = side.common_parameters
    weighted = np.einsum("skli,tli->stki", blocks, moves)
    lines = np.zeros((len(blocks), len(common), out.shape[-1]))
    side.pull(weighted.reshape(*lines.shape[:2], blocks[0, 0].size), lines)
    out[:, common] += lines
    lines[..., common] = 0
    out[..., common] += lines.mT


def _add_blocks(matrix: Floats, blocks: Floats) -> None:
    """Add each point's own (q, q) block to a matrix over one side's flattened parameters."""
    starts, q, _, size = blocks.shape
    diagonals = matrix.reshape(starts, q, size, q, size).diagonal(0, 2, 4)
    diagonals.setflags(write=True)
    diagonals += blocks


def _pull_twice(matrix: Floats, left: SideMap, right: SideMap, out: Floats) -> Floats:
    half = right.pull(matrix, np.zeros((*matrix.shape[:2], out.shape[-1])))
    left.pull(half.mT, out.mT)
    return out
