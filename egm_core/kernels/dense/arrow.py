"""The linear algebra of a damped Newton step on layers, for a batch of starts.

Two layers share no cell, so the Hessian is an arrow: a block for each layer's private parameters,
and a border for those that the layers share.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from egm_core.arrays import Floats, Indices
from egm_core.kernels.by_layer import SHARED, layer_of_each_parameter
from egm_core.kernels.chain import Hessian
from egm_core.kernels.dense.linear import DAMPING_GROWTH, MOST_DAMPING
from egm_core.model.layout import Layout, SideMap


class _Feeds(NamedTuple):
    """Both are (slots, lines, any): the parameters that reach each slot, and their factors."""

    parameters: Indices
    factors: Floats

    @classmethod
    def of(cls, side: SideMap, size: int) -> "_Feeds":
        matrix = side.matrix(size)
        entries = matrix.indptr[:-1, None] + np.arange(np.diff(matrix.indptr).max())
        is_fed = entries < matrix.indptr[1:, None]
        parameters = matrix.indices.take(entries, mode="clip")
        factors = matrix.data.take(entries, mode="clip") * is_fed
        return cls(parameters.reshape(*side.shape, -1), factors.reshape(*side.shape, -1))

    def at(self, index: Any) -> "_Feeds":
        return _Feeds(self.parameters[index], self.factors[index])


class Arrow:
    """Where a Hessian's entries go. Each private parameter has a line, and then each shared one.

    A line has its entries with its own layer's private parameters, and then with the shared.
    """

    def __init__(self, layout: Layout, columns: Indices) -> None:
        """`columns` has the column of each cell of a folded matrix."""
        layers = layer_of_each_parameter(layout)
        self.shared = np.flatnonzero(layers == SHARED)
        sizes = np.bincount(layers[layers != SHARED])
        self.n_layers = len(sizes)
        self.width = int(sizes.max())  # A layer that has fewer is padded.
        self.n_private = self.n_layers * self.width
        self.shape = self.n_private + len(self.shared), self.width + len(self.shared)

        by_layer = np.argsort(layers, kind="stable")[len(self.shared) :]
        self.lines = np.empty(layout.size, dtype=np.intp)  # Each parameter's.
        self.lines[by_layer] = np.flatnonzero(np.arange(self.width) < sizes[:, None])
        self.lines[self.shared] = np.arange(self.n_private, self.shape[0])
        self._places = np.where(
            layers == SHARED, self.lines - self.n_private + self.width, self.lines % self.width
        )
        x, y = (_Feeds.of(side, layout.size) for side in (layout.rows, layout.columns))
        by_cell = _Feeds(
            y.parameters[:, columns].swapaxes(0, 1), y.factors[:, columns].swapaxes(0, 1)
        )
        by_row = x.at(np.s_[:, :, None, None])
        parts = (
            self._joining([(x.at(np.s_[:, None]), x)]),
            self._joining([(y.at(np.s_[:, None]), y)]),
            self._joining([(by_row, by_cell), (by_cell, by_row)]),
        )
        factors, positions, counts = map(np.concatenate, zip(*parts, strict=True))
        shape = self.shape[0] * self.shape[1], len(counts)
        entries: Any = factors, positions, np.append(0, counts.cumsum())
        self._rule = sparse.csc_array(entries, shape)
        self._rule.eliminate_zeros()

    def _joining(self, pairs: list[tuple[_Feeds, _Feeds]]) -> tuple[Floats, Indices, Indices]:
        """For the second derivatives in these pairs of slots: by what factors they go to which
        positions, and to how many each goes.
        """
        positions = []
        factors = []
        for one, other in pairs:
            lines = self.lines[one.parameters][..., None] * self.shape[1]
            positions.append(lines + self._places[other.parameters][..., None, :])
            factors.append(one.factors[..., None] * other.factors[..., None, :])
        *slots, left, right = factors[0].shape
        counts = np.full(math.prod(slots), len(pairs) * left * right)
        return np.stack(factors, axis=-1).ravel(), np.stack(positions, axis=-1).ravel(), counts

    def filled(self, hessian: Hessian, start: int) -> Floats:
        """In `shape`. A shared line's first entries are of no use."""
        flat = np.concatenate([part[start].ravel() for part in hessian[:3]])
        return np.asarray(self._rule @ flat).reshape(self.shape)

    def by_line(self, values: Floats, padding: float) -> Floats:
        """From (parameters,)."""
        padded = np.full(self.shape[0], padding)
        padded[self.lines] = values
        return padded


class _Factors(NamedTuple):
    roots: Floats  # (layers, width, width): each R, with R' R its block's inverse.
    border: Floats  # (private, shared), times those.
    corner: Floats  # Cholesky's factor of the Schur complement.


class ArrowSystem:
    """A `NewtonSystem`. It factors Hessian + diag(ridge + damping * scale)."""

    def __init__(
        self, arrow: Arrow, hessian: Hessian, ridge: Floats, scale: Floats, damping: Floats
    ) -> None:
        self._arrow = arrow
        self.damping = damping = damping.copy()
        self._factors = {}
        for s in range(len(damping)):
            matrix = arrow.filled(hessian, s)
            while damping[s] < MOST_DAMPING:
                diagonal = arrow.by_line(ridge + damping[s] * scale[s], 1.0)
                if factors := self._factored(matrix, diagonal):
                    self._factors[s] = factors
                    break
                damping[s] *= DAMPING_GROWTH
        self.added: Floats = damping[:, None] * scale

    def _factored(self, matrix: Floats, diagonal: Floats) -> _Factors | None:
        """None unless it is positive definite."""
        arrow = self._arrow
        private = matrix[: arrow.n_private].reshape(arrow.n_layers, arrow.width, -1)
        roots = private[..., : arrow.width].copy()
        np.einsum("kii->ki", roots)[...] += diagonal[: arrow.n_private].reshape(len(roots), -1)
        # In place: a block's transpose is in the order that LAPACK wants.
        if any(dpotrf(block.T, lower=0, overwrite_a=1)[1] for block in roots):
            return None
        for block in roots:
            dtrtri(block.T, lower=0, overwrite_c=1)
        border = (roots @ private[..., arrow.width :]).reshape(arrow.n_private, -1)
        corner = matrix[arrow.n_private :, arrow.width :] - border.T @ border
        np.einsum("ii->i", corner)[...] += diagonal[arrow.n_private :]
        corner, failed = dpotrf(corner.T, lower=1, clean=0, overwrite_a=1)
        return None if failed else _Factors(roots, border, corner)

    def solve(self, right: Floats) -> Floats:
        arrow = self._arrow
        solution = np.zeros(right.shape)
        for s, (roots, border, corner) in self._factors.items():
            pulls = arrow.by_line(right[s], 0.0)
            private = (roots @ pulls[: arrow.n_private].reshape(len(roots), -1, 1)).ravel()
            shared = pulls[arrow.n_private :] - private @ border
            if len(shared):
                shared = dpotrs(corner, shared, lower=1)[0]
            private = (private - border @ shared).reshape(len(roots), 1, -1) @ roots
            solution[s] = np.append(private, shared)[arrow.lines]
        return solution
