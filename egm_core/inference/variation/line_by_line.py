"""The variation of a large table, from the few directions that couple its lines.

What the normalisation sees gets whole directions. Of the rest, only each line's own covariance is
kept. The work is done in the units of each line's own information, as `kernels/coupling.py` has it.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag, orth

from egm_core.arrays import Floats, ratio
from egm_core.inference.variation.base import Filling, JointVariation
from egm_core.inference.variation.fixed_totals import FixedTotals, symmetric_operator
from egm_core.kernels.by_line import Pair, blocks_of, moves_by_line, whole_moves
from egm_core.kernels.coupling import WEAK, Coupling
from egm_core.kernels.cross_product import CrossProduct, block_product
from egm_core.kernels.directions import Directions
from egm_core.kernels.jacobian import Band
from egm_core.kernels.own_units import OwnUnits

MOST_ENTRIES = 50_000_000  # Directions times parameters.
_USUAL_DIRECTIONS = 12  # For each pair of a row's and a column's slot.
_DEPENDENT = 1e-6  # A direction that adds less to the others is a mix of them.


class LineByLine(JointVariation):
    _kind_of_product: ClassVar[type[CrossProduct]]

    @cached_property
    @abstractmethod
    def _coupling(self) -> Coupling | None:
        """None if it would take too many directions."""

    @property
    def has_every_direction(self) -> bool:
        return False

    @property
    def _is_patchy(self) -> bool:
        """Whether so many cells are missing that the average direction is no longer weak."""
        cells = self.fit.kernel.cells
        n_rows, n_columns = cells.shape
        row_width, _ = self.fit.kernel.predictor.widths
        return row_width * (n_rows / cells.n_observed - 1 / n_columns) > WEAK

    @property
    def _usual_directions(self) -> int:
        row_width, column_width = self.fit.kernel.predictor.widths
        return _USUAL_DIRECTIONS * row_width * column_width

    @cached_property
    def _seen(self) -> Floats:
        """(any, parameters): the gradients of the sums that get whole directions."""
        return np.array(list(self.shared_gradients())) if self.is_partial else self.seen_gradients

    @cached_property
    def _information(self) -> CrossProduct:
        return self._cross_product(lambda band: band.weights, 1.0)

    def _cross_product(self, weigh: Callable[[Band], Floats], ridge_factor: float) -> CrossProduct:
        ridge = ridge_factor * self.ridge
        return self._kind_of_product(self.jacobian, weigh, ridge, self.fit.monitor.check_in)

    @cached_property
    def _units(self) -> OwnUnits:
        return OwnUnits(self._information.by_line(), self.jacobian.free)

    @cached_property
    def _whole_pulls(self) -> Floats:
        """(parameters, any): in the lines' own units, the gradients that get whole directions."""
        gradients = self._seen.T
        if fixed := self._conditioning:
            gradients = np.hstack([fixed.of_gradients(gradients), fixed.gradient])
        pulls = self._units.of_gradients(gradients)
        if self._has_totals_by_line:
            return np.hstack([pulls, self._between_the_sides()])
        return pulls

    @cached_property
    def _conditioning(self) -> FixedTotals | None:
        """On the fixed totals. It changes the effects alone, and so no coefficient."""
        scaling = self.scaling_moves
        if self.is_partial or not scaling.nnz:
            return None
        information = symmetric_operator(self._information.times, len(self.origin))
        return FixedTotals(scaling, information, self._information.diagonal)

    @property
    def _has_totals_by_line(self) -> bool:
        """Whether the moves by line must show what they do to their own lines' totals."""
        return bool(self.scaling_moves.shape[0] > 1 and not self.is_partial)

    def _between_the_sides(self) -> Floats:
        """(parameters, any): in own units, each side's moves that reach the other's totals."""
        assert self._coupling
        coupled = np.hstack([self._coupling.flat, self._coupling.moves])
        sides = np.vsplit(coupled, [self._information.shared])
        spans = (orth(ratio(side, np.linalg.norm(side, axis=0)), _DEPENDENT) for side in sides)
        return np.asarray(block_diag(*spans))

    def directions(self, filling: Filling | None = None) -> Directions:
        coupling = self._coupling
        assert coupling
        units = self._units
        pulls = self._whole_pulls
        moves = coupling.solved(pulls)
        variance = filling and self._cross_product(*filling)
        if variance:
            moves = coupling.solved(self._in_own_units(variance, moves))
        exact = whole_moves(pulls, moves)
        whole = units.as_moves(exact)
        by_line = whole[:, :0] if self.is_partial else self._by_line(coupling, exact, variance).T
        if fixed := self._conditioning:
            whole = fixed.of_moves(whole)
        if fixed and fixed.are_by_line:  # A line's own move reaches no other line's total.
            pulls = block_product(self._information.by_line(), by_line)
            by_line = by_line - fixed.explaining(self.scaling_moves @ pulls)
        found = np.vstack([whole.T, by_line.T])
        return Directions(found, units.flat_moves(coupling.flat), exact.shape[1], is_by_line=True)

    def unshrinking(self) -> Floats:
        assert self._coupling
        pull = self._units.of_gradients((self.ridge * self.origin)[:, None])
        move = self._coupling.solved(pull)
        # A second step makes up for the directions that were left out.
        move += self._coupling.solved(pull - self._in_own_units(self._information, move))
        return self._units.as_moves(move)[:, 0]

    def _in_own_units(self, product: CrossProduct, vectors: Floats) -> Floats:
        return self._units.of_gradients(product.times(self._units.as_moves(vectors)))

    def _by_line(self, coupling: Coupling, exact: Floats, variance: CrossProduct | None) -> Floats:
        """Moves that give each line what the `exact` ones leave of its own covariance."""
        pairs = [*self._beyond_own_blocks(coupling, variance), (exact, -exact / 2)]
        own_blocks = (variance or self._information).by_line()
        covariances = [
            roots @ own @ roots.mT * coupling.is_apart[parameters, None]
            + blocks_of(pairs, parameters)
            for (parameters, roots), (_, own) in zip(self._units.roots, own_blocks, strict=True)
        ]
        moves = moves_by_line(self._units, covariances)
        moves[:, self._information.common] = 0  # Their directions are whole.
        return moves

    def _beyond_own_blocks(self, coupling: Coupling, variance: CrossProduct | None) -> list[Pair]:
        """The covariance is (P + F F') M (P + F F'), where M is the scores' variance.

        Within a line, P M P is M's own block and a pair in V. The rest is a pair of F with
        P M F + F (F' M F) / 2. If M is the information, it all comes to P + F F'.
        """
        basis = coupling.basis
        moves = coupling.moves
        if not variance:
            return [(moves, moves / 2), (basis, -basis / 2)]
        units = self._units
        of_moves = self._in_own_units(variance, moves)
        of_basis = units.of_gradients(variance.among_shared(units.as_moves(basis)))
        return [
            (moves, coupling.apart(of_moves) + moves @ (moves.T @ of_moves / 2)),
            (basis, basis @ (basis.T @ of_basis / 2) - of_basis),
        ]
