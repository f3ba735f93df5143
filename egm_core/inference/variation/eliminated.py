"""The variation of a long table, with the rows eliminated along the directions that couple them."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from egm_core.arrays import Floats
from egm_core.inference.variation.line_by_line import MOST_ENTRIES, LineByLine
from egm_core.kernels.coupling import Coupling, Tolerances, coupling_of, whole_coupling
from egm_core.kernels.cross_product import CrossProduct
from egm_core.kernels.line_cross_product import LineCrossProduct

_FEWEST_PRIVATE = 150  # Of the rows' parameters. With fewer, the whole matrix is as quick.
_WIDE = 0.3  # The rows' parameters for each shared one.
_MOST_WORK = 3e11  # Directions times the two sides' parameters: about twenty seconds.
_COPIES_FOR_TOTALS = 5  # Following each line's total takes so many times the room.
_LITTLE_WORK = 5e7  # If all the directions take less, none is left out.
_WEAK_IF_SMALL = 0.001


class EliminatedVariation(LineByLine):
    _kind_of_product: ClassVar[type[CrossProduct]] = LineCrossProduct

    @property
    def is_suited(self) -> bool:
        """Clusters and constrained maps need directions that span every line."""
        layout = self.fit.kernel.layout
        options = self.fit.design.options
        if options.clusters or not self.has_plain_lines:
            return False
        if self.scaling_moves.nnz and self.jacobian.is_small:  # The whole matrix is then as quick.
            return False
        if any(side.basis is not None for side in layout.predictor.map.restrictions):
            return False
        if not (layout.rows_are_private and layout.shared) or self._private < _FEWEST_PRIVATE:
            return False
        return self._has_coupling

    @property
    def _has_coupling(self) -> bool:
        """Whether the directions that it needs are few enough to be found."""
        shared = self.fit.kernel.layout.shared
        every = self._private if self._is_wide else shared
        expected = every if self._is_patchy else min(self._usual_directions, shared)
        return expected <= self._most_directions and self._coupling is not None

    @property
    def _private(self) -> int:
        """How many parameters the rows have."""
        return self.fit.kernel.layout.size - self.fit.kernel.layout.shared

    @property
    def _is_wide(self) -> bool:
        """Whether the rows are so few, as voters are, that only their pulls need be followed."""
        return self._private < _WIDE * self.fit.kernel.layout.shared

    @property
    def _takes_every_direction(self) -> bool:
        """Missing cells, and terms given by cell, couple the sides a little along every one."""
        kernel = self.fit.kernel
        is_smooth = kernel.cells.complete and not kernel.predictor.further
        return self._is_quick or self._is_patchy or (self.jacobian.is_small and not is_smooth)

    @property
    def _is_quick(self) -> bool:
        """To take every direction."""
        return self._private * self.fit.kernel.layout.shared**2 <= _LITTLE_WORK

    @property
    def _tolerances(self) -> Tolerances:
        """A fit of few lines has more weak directions for its size, and can afford to find them."""
        return Tolerances(weak=_WEAK_IF_SMALL) if self.jacobian.is_small else Tolerances()

    @property
    def _most_directions(self) -> int:
        layout = self.fit.kernel.layout
        by_work = _MOST_WORK / (self._private * layout.shared)
        room = MOST_ENTRIES / (_COPIES_FOR_TOTALS if self._has_totals_by_line else 1)
        return int(min(by_work, max(room / layout.size, self._usual_directions)))

    @cached_property
    def _coupling(self) -> Coupling | None:
        information = self._information
        if not self._takes_every_direction:
            guesses = self._guesses()
        elif self._is_wide:
            guesses = np.hstack([information.between().T, self._guesses()])
        else:
            return whole_coupling(information, self._units)
        tolerances = self._tolerances
        return coupling_of(information, self._units, guesses, self._most_directions, tolerances)

    def _guesses(self) -> Floats:
        """The sums that are seen, and the columns' linear moves, of which the flat are some."""
        layout = self.fit.kernel.layout
        own = layout.columns.own_parameters
        points = layout.predictor.coordinates(layout.view(self.origin[None]).at(0)).columns
        features = np.vstack([np.ones(points.shape[1]), points]).T
        moves = np.zeros((layout.shared, len(own), features.shape[1]))
        for slot, parameters in enumerate(own):
            moves[parameters, slot] = features
        pulls = self._information.among_shared(moves.reshape(layout.shared, -1))
        return np.hstack([pulls, self._seen[:, : layout.shared].T])
