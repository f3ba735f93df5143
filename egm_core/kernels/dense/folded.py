"""The dense kernel's steps on a layered table, without the cells between the layers."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Stage
from egm_core.kernels.by_layer import SHARED, layer_of_each_parameter
from egm_core.kernels.chain import Chain, Hessian
from egm_core.kernels.dense.arrow import Arrow, ArrowSystem
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.kernels.dense.linear import NewtonSystem
from egm_core.model.folding import Folding
from egm_core.model.likelihoods import Counts
from egm_core.model.pairs import Pairs
from egm_core.model.points import COLUMNS, Points
from egm_core.model.predictor import Predictor

_FEWEST_LAYERS = 3  # Of two, half the cells are observed, and a grid's products are quicker.
_LEAST_START_WORK = 60  # Where a start adds less to a step, there is nothing to save.
_MOST_SAVING = 4  # Measured on ten layers. What they share costs as much as before.


def for_steps(kernel: DenseKernel) -> DenseKernel:
    """The folded kernel, where its steps cost less."""
    folding = kernel.predictor.effects.folding
    if not folding or len(folding.parts) < _FEWEST_LAYERS or kernel.start_work < _LEAST_START_WORK:
        return kernel
    layout = kernel.layout
    layers = layer_of_each_parameter(layout)
    in_blocks = (np.bincount(layers[layers != SHARED]) ** 3.0).sum()
    # Eliminating the rows suits a few long layers, and steps better where a row's loss is no bowl.
    are_long = in_blocks > layout.size * layout.shared**2
    if layout.rows_are_private and (are_long or kernel.predictor.kinked):
        return kernel
    return FoldedKernel(kernel, folding)


class _FoldedChain(Chain):
    """Its Hessian's `cross` is (starts, a, n, b, width)."""

    def __init__(
        self, predictor: Predictor, points: Points, pairs: Pairs, smoothing: float, folding: Folding
    ) -> None:
        super().__init__(predictor, points, pairs, smoothing)
        self._separable = False  # The rows have different columns.
        self._folding = folding

    def _sums(self, subscripts: tuple[str, str], side: int, *arrays: Floats) -> Floats:
        if side != COLUMNS:
            return super()._sums(subscripts, side, *arrays)
        by_cell = np.einsum(subscripts[side].removesuffix("j") + "ij", *arrays)
        return self._folding.column_sums(by_cell)


class FoldedKernel(DenseKernel):
    """Its matrices by cell are folded, so it serves only the minimisers, which read none."""

    def __init__(self, whole: DenseKernel, folding: Folding) -> None:
        super().__init__(whole.problem)
        self._folding = folding
        self.grid = folding.pairs()
        counts, self.observed = folding.counts(self.cells)
        self.counts = Counts(counts, None if self.observed.all() else self.observed, self.unit)
        self.batch_size = whole.batch_size * len(folding.parts)
        self._ones = np.ones(folding.width)

    def step_work(self, starts: int) -> float:
        calls = super().step_work(0)
        saving = min(len(self._folding.parts), _MOST_SAVING)
        return calls + (super().step_work(starts) - calls) / saving

    def _chain_at(self, points: Points, stage: Stage) -> Chain:
        return _FoldedChain(self.predictor, points, self.grid, stage.smoothing, self._folding)

    @cached_property
    def _arrow(self) -> Arrow:
        return Arrow(self.layout, self.grid.indices[COLUMNS])

    def newton_system(
        self, hessian: Hessian, stage: Stage, scale: Floats, damping: Floats
    ) -> NewtonSystem:
        ridge = self.ridge(stage) + self.layout.stiffness
        return ArrowSystem(self._arrow, hessian, ridge, scale, damping)
