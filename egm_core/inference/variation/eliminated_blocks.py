"""The rows eliminated where the columns have blocks, as a long questionnaire or roll calls do."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from egm_core.arrays import Floats, ratio
from egm_core.fitted.normalisation import weighed_totals
from egm_core.inference.variation.eliminated import EliminatedVariation
from egm_core.kernels.block_cross_product import BlockCrossProduct
from egm_core.model.points import COLUMNS

_FEWEST = 400  # Parameters. With fewer, the whole matrix is as quick.
_LONG = 3  # The rows' parameters for each shared one.
_MOST_CELLS = 25_000_000  # Cells times dimensions. With the working copies, about 1.5 GB.
_WIDEST_BLOCK = 150  # In parameters. Each needs a move of its own.


class EliminatedByBlock(EliminatedVariation):
    _kind_of_product = BlockCrossProduct

    @property
    def is_suited(self) -> bool:
        is_quicker = not (self.jacobian.is_small and self._is_patchy and self._is_squarish)
        return self._applies and is_quicker and self._is_affordable and self._has_coupling

    @property
    def _is_squarish(self) -> bool:
        """Then every direction of the coupling is most of those of the whole matrix."""
        shared = self.fit.kernel.layout.shared
        return not self._is_wide and self._private < _LONG * shared

    @property
    def _takes_every_direction(self) -> bool:
        """Each costs a whole direction here, so a few missing answers do not call for them all."""
        return self._is_patchy or (self._is_quick and not self._is_squarish)

    @property
    def _applies(self) -> bool:
        """Whether it is a large log-linear fit, and its only slots are an inner product's."""
        fit = self.fit
        layout = fit.kernel.layout
        if self.is_partial or layout.size < _FEWEST or self.scaling_moves.nnz:
            return False
        has_only_a_map = layout.predictor.widths == (1 + fit.dimensions,) * 2
        is_loglinear = fit.kernel.problem.likelihood.loglinear
        has_every_slot = layout.columns.run is not None
        return self.has_plain_blocks and has_only_a_map and is_loglinear and has_every_slot

    @property
    def _is_affordable(self) -> bool:
        cells = self.fit.kernel.cells
        dimensions = self.fit.dimensions
        widest = int(np.bincount(cells.columns.blocks).max()) * (1 + dimensions)
        return math.prod(cells.shape) * dimensions <= _MOST_CELLS and widest <= _WIDEST_BLOCK

    @property
    def has_plain_lines(self) -> bool:
        """Its directions keep the covariances within a block, and not those between blocks."""
        return False

    @cached_property
    def total_slopes(self) -> tuple[Any, Any] | None:
        """The rows' totals are fitted exactly. A column's is what its effect's score compares."""
        if self.fit.design.options.weighting != "marginal":
            return None
        information = self._information
        layout = self.fit.kernel.layout
        effects = layout.columns.own_parameters[0]

        def changes(moves: Floats) -> Floats:
            shared, private = np.split(moves.reshape(layout.size, -1), [layout.shared])
            pulls = information.among_columns(shared) + information.to_shared(private)
            return np.asarray(pulls[effects])

        def gradients(weights: Floats) -> Floats:
            shared = np.zeros((layout.shared, weights.size // len(effects)))
            shared[effects] = weights.reshape(len(effects), -1)
            return np.vstack([information.among_columns(shared), information.to_rows(shared)])

        products: Any = dict.fromkeys(("matvec", "matmat"), changes)
        products |= dict.fromkeys(("rmatvec", "rmatmat"), gradients)
        of_rows = sparse.csr_array((self.fit.kernel.cells.shape[0], layout.size))
        return of_rows, LinearOperator((len(effects), layout.size), dtype=float, **products)

    @cached_property
    def _seen(self) -> Floats:
        in_parameters, in_totals = self.seen_by_block
        if not self.total_slopes:
            return in_parameters
        by_count = ratio(in_totals, weighed_totals(self.fit.design, COLUMNS))
        return np.asarray(in_parameters + by_count @ self.total_slopes[COLUMNS])

    @property
    def _has_totals_by_line(self) -> bool:
        return self.fit.design.options.weighting == "marginal"
