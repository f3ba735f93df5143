"""The cells' weighted cross product of slopes, with a ridge, as an operator.

Each row must have its parameters to itself. Vectors are (parameters, any): the shared parameters,
which reach the columns, and then the rows'.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.kernels.jacobian import Band, Jacobian


class LineMatrices(NamedTuple):
    """A small matrix for each line of one kind, or for each block of columns of one width."""

    parameters: Indices  # (lines, width)
    matrices: Floats  # (lines, width, width)


def block_product(blocks: list[LineMatrices], vectors: Floats, first: int = 0) -> Floats:
    """The blocks times vectors of all the parameters, or of one side's from the `first` on."""
    product = np.zeros(vectors.shape)
    for parameters, matrices in blocks:
        start = parameters[0, 0] - first
        if not 0 <= start < len(vectors):
            continue
        if (np.diff(parameters.T.ravel()) == 1).all():  # Then views spare two large copies.
            run = slice(start, start + parameters.size)
            shape = *parameters.T.shape, vectors.shape[1]
            given, out = (array[run].reshape(shape).swapaxes(0, 1) for array in (vectors, product))
            np.matmul(matrices, given, out=out)
        else:
            product[parameters - first] = matrices @ vectors[parameters - first]
    return product


class CrossProduct(ABC):
    _of_rows: Floats  # (rows, width, width): each one's own block, without the ridge.

    def __init__(
        self,
        jacobian: Jacobian,
        weigh: Callable[[Band], Floats],
        ridge: Floats,
        check_in: Callable[[], object],
    ) -> None:
        self._jacobian = jacobian
        self._weigh = weigh
        self._ridge = ridge
        self._check_in = check_in
        self._layout = layout = jacobian.kernel.layout
        self.shared = layout.shared  # How many of the parameters reach the columns.
        self.common = layout.columns.common_parameters[0]  # The parameters that columns share.
        self._own = layout.rows.own_parameters.T
        self._add_up_cells()

    @abstractmethod
    def _add_up_cells(self) -> None:
        """Set `_of_rows`, and whatever else its products need."""

    @abstractmethod
    def between(self) -> Floats:
        """Its part between the sides: (the rows' parameters, the shared ones)."""

    @abstractmethod
    def to_rows(self, shared: Floats) -> Floats:
        """That part, times some of the shared parameters."""

    @abstractmethod
    def to_shared(self, private: Floats) -> Floats:
        """Its transpose, times some of the rows' parameters."""

    @abstractmethod
    def among_columns(self, shared: Floats) -> Floats:
        """As `among_shared`, without the ridge."""

    @abstractmethod
    def _columns_by_line(self) -> list[LineMatrices]:
        """The blocks of the shared parameters, without the ridge."""

    def among_shared(self, shared: Floats) -> Floats:
        """Its part that has the shared parameters on both sides, times these."""
        return self.among_columns(shared) + self._ridge[: len(shared), None] * shared

    def times(self, vectors: Floats) -> Floats:
        shared = self.shared
        product = np.empty(vectors.shape)
        product[:shared] = self.among_shared(vectors[:shared]) + self.to_shared(vectors[shared:])
        product[self._own] = self._of_rows @ vectors[self._own]
        product[shared:] += self._ridge[shared:, None] * vectors[shared:]
        product[shared:] += self.to_rows(vectors[:shared])
        return product

    def by_line(self) -> list[LineMatrices]:
        """Its blocks along the diagonal: the rows', and then those of the shared parameters."""
        found = [LineMatrices(self._own, self._of_rows), *self._columns_by_line()]
        return [
            LineMatrices(places, blocks + self._ridge[places, None] * np.eye(places.shape[1]))
            for places, blocks in found
            if places.size
        ]

    def diagonal(self) -> Floats:
        diagonal = np.zeros(len(self._ridge))
        for parameters, matrices in self.by_line():
            diagonal[parameters] = np.einsum("ikk->ik", matrices)
        return diagonal

    def _in_column_slots(self, shared: Floats) -> Floats:
        """(columns, slots, any)"""
        return np.ascontiguousarray(self._layout.columns.expand(shared.T).T)

    def _pulled(self, in_slots: Floats) -> Floats:
        """From (columns, slots, any) to (shared parameters, any)."""
        flat = in_slots.T.reshape(in_slots.shape[2], math.prod(in_slots.shape[:2]))
        return self._layout.columns.pull(flat, np.zeros((len(flat), self.shared))).T
