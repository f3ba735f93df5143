"""One model on several tables of one shape, with a table for each start."""

import copy
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.kernels.base import Stage
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.likelihoods import Counts


def kind_of(kernel: DenseKernel) -> Hashable:
    """Kernels of one kind differ only in their counts."""
    likelihood = kernel.problem.likelihood
    return kernel.predictor.kind, type(likelihood), likelihood.dispersion, kernel.cells.weight


class Stack(DenseKernel):
    """Its `unit` and `noise` have a number for each start, and it scales each one's penalty."""

    def __init__(
        self, kernels: Sequence[DenseKernel], starts: Sequence[int], strengths: Floats
    ) -> None:
        vars(self).update(vars(kernels[0]))
        numbers = [[kernel.unit, kernel.noise] for kernel in kernels]
        self._numbers: Any = np.column_stack([numbers, strengths]).repeat(starts, axis=0)
        values = np.array([kernel.counts.values for kernel in kernels]).repeat(starts, axis=0)
        observed = np.array([kernel.observed for kernel in kernels]).repeat(starts, axis=0)
        self._most = max(starts)
        self._hold(Counts(values, None if observed.all() else observed, self._numbers[:, :1, None]))

    def _hold(self, counts: Counts) -> None:
        super()._hold(counts)
        self.unit, self.noise, self._strengths = self._numbers.T

    def only(self, starts: Indices | Mask) -> Self:
        other = copy.copy(self)
        other._numbers = self._numbers[starts]
        other._hold(self.counts.only(starts))
        return other

    def crowd(self, starts: int) -> int:
        return min(starts, self._most)

    def ridge(self, stage: Stage) -> Floats:
        return np.asarray(self._strengths[:, None] * super().ridge(stage))
