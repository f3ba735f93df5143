"""Conditioning on the totals that the sampling fixed.

A move loses the change of effect that would explain what it does to a total: it becomes
move - S' (S H move) / diag(S H S'). Each row of S is the move that scales one total.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from egm_core.arrays import Floats, ratio
from egm_core.fitted.fit import Fit
from egm_core.model.terms.effects import NAMES


class FixedTotals:
    """There is a total for each line of a side, or one in all. Vectors are (parameters, any)."""

    def __init__(self, scaling: Any, information: Any, diagonal: Callable[[], Floats]) -> None:
        """H may be a matrix or an operator. Its `diagonal` is with no effect minimised out."""
        self._scaling = scaling
        self.are_by_line = scaling.shape[0] > 1
        is_operator = isinstance(information, LinearOperator)
        self._pulls = (aslinearoperator(scaling) if is_operator else scaling) @ information
        if self.are_by_line:
            self._sizes = scaling @ diagonal()[:, None]
        else:
            self._sizes = self._pulls @ scaling.toarray().T

    @property
    def gradient(self) -> Floats:
        """(parameters, 1): of the table's total."""
        return np.asarray(self._pulls.T @ np.ones(self._sizes.shape))

    def of_moves(self, moves: Floats) -> Floats:
        return moves - self.explaining(self._pulls @ moves)

    def of_gradients(self, gradients: Floats) -> Floats:
        """Those of the same sums, in the moves before conditioning."""
        return np.asarray(gradients - self._pulls.T @ ratio(self._scaling @ gradients, self._sizes))

    def explaining(self, changes: Floats) -> Floats:
        """The moves of the effects that would make these changes in the totals."""
        return np.asarray(self._scaling.T @ ratio(changes, self._sizes))


def symmetric_operator(times: Callable[[Floats], Floats], size: int) -> LinearOperator:
    """From its product with vectors, (size, any)."""
    products: Any = dict.fromkeys(
        ("matvec", "matmat", "rmatvec", "rmatmat"), lambda vectors: times(vectors.reshape(size, -1))
    )
    return LinearOperator((size, size), dtype=float, **products)


def scaling_moves(fit: Fit) -> Any:
    """S, sparse. A total that an effect follows, by being minimised out, needs none."""
    design = fit.design
    layout = fit.kernel.layout
    effects = layout.predictor.effects
    sampling = design.options.sampling
    if sampling == "multinomial" and not effects.profiled:
        points = layout.predictor.blank()
        points.effects[effects.level_side][...] = 1
        if effects.tied:
            points.rows[:, 0] = points.columns[:, 0] = 0.5
        return sparse.csr_array(layout.pack(points, change=True))
    side = design.order[sampling == "columns"]
    block = layout.slices.get(NAMES[side])
    if sampling not in ("rows", "columns") or not block:
        return sparse.csr_array((0, layout.size))
    moves = sparse.eye_array(block.stop - block.start, layout.size, k=block.start, format="csr")
    return moves[design.axes[side].has_effect.T.ravel()]
