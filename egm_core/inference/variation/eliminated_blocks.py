"""The rows eliminated where the columns have blocks, as a long questionnaire or roll calls do."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from egm_core.arrays import Floats, ratio
from egm_core.fitted.normalisation import weighed_totals
from egm_core.inference.variation import seen
from egm_core.inference.variation.eliminated import EliminatedVariation
from egm_core.kernels.block_cross_product import BlockCrossProduct
from egm_core.kernels.jacobian import Band
from egm_core.model.points import COLUMNS

_MOST_ENTRIES = 25_000_000  # Cells times dimensions. With the working copies, about 1.5 GB.
_WIDEST_BLOCK = 150  # In parameters. Each needs a move of its own.
_MOST_SEEN = 600  # Shared parameters, where every one needs an evaluation.


class EliminatedByBlock(EliminatedVariation):
    @property
    def is_suited(self) -> bool:
        fit = self.fit
        layout = fit.kernel.layout
        predictor = layout.predictor
        cells = fit.kernel.cells
        if self.is_partial or self.jacobian.is_small:
            return False
        has_only_a_map = predictor.separable and predictor.widths == (1 + fit.dimensions,) * 2
        is_plain = has_only_a_map and fit.dimensions and fit.kernel.problem.likelihood.loglinear
        if not (is_plain and layout.rows_are_private and layout.columns.run):
            return False
        if not seen.are_complete(fit) or self.scaling_moves.nnz:
            return False
        widest = np.bincount(cells.columns.blocks).max() * predictor.widths[COLUMNS]
        is_in_reach = cells.shape[0] * cells.shape[1] * fit.dimensions <= _MOST_ENTRIES
        is_in_reach &= self.has_plain_blocks or layout.shared <= _MOST_SEEN
        return is_in_reach and widest <= _WIDEST_BLOCK and self._has_coupling

    @property
    def has_plain_lines(self) -> bool:
        """Its directions serve one kind of owner alone."""
        return not self.has_plain_blocks

    def _cross_product(
        self, weigh: Callable[[Band], Floats], ridge_factor: float
    ) -> BlockCrossProduct:
        ridge = ridge_factor * self.ridge
        return BlockCrossProduct(self.jacobian, weigh, ridge, self.fit.monitor.check_in)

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
        if not self.has_plain_blocks:
            return self.seen_gradients
        in_parameters, in_totals = self.seen_by_block
        if not self.total_slopes:
            return in_parameters
        by_count = ratio(in_totals, weighed_totals(self.fit.design, COLUMNS))
        return np.asarray(in_parameters + by_count @ self.total_slopes[COLUMNS])

    @property
    def _follows_totals_by_line(self) -> bool:
        return self.has_plain_blocks and self.total_slopes is not None
