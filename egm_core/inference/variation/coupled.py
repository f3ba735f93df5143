"""The variation of a large map whose rows cannot be eliminated: a network's, or an ordination's.

In the lines' own units the information is I + W, and `kernels/coupling.py` finds the few directions
in which W is large. It has nothing within a line, so the others add only its square to a variance.
"""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.inference.variation.base import linearised
from egm_core.inference.variation.line_by_line import MOST_ENTRIES, LineByLine
from egm_core.kernels.by_line import Pair
from egm_core.kernels.coupling import WEAK, Coupling, Tolerances, coupling_of
from egm_core.kernels.cross_product import CrossProduct, block_product
from egm_core.kernels.jacobian import Jacobian
from egm_core.kernels.shared_cross_product import SharedCrossProduct
from egm_core.model.points import COLUMNS

_TOLERANCES = Tolerances(weak=WEAK**0.5, residual=WEAK**0.5)
_FEWEST = 75  # Parameters. With fewer, the whole matrix is as quick.
_LEAST_WORK = 1e7  # So it is with fewer cells times parameters.
# Of directions. With more, the whole matrix or probes would be quicker.
_MOST_OF_ALL = 0.3
_MOST_OF_EXPECTED = 6


def coupled_variation(
    fit: Fit, jacobian: Jacobian, only_coefficients: bool
) -> "CoupledVariation | None":
    """If it suits the fit. An ordination's rows' effects are then parameters like any other."""
    layout = fit.kernel.layout
    effects = layout.predictor.effects
    has_covariates = any(side.basis is not None for side in layout.predictor.map.restrictions)
    if not (layout.predictor.tied or has_covariates):
        return None
    if layout.size < _FEWEST or layout.size * fit.kernel.cells.n_observed < _LEAST_WORK:
        return None
    if effects.profiled:
        has_blocks = effects.margins[COLUMNS].blocks is not None
        if has_blocks or effects.held or not fit.design.problem.can_clump:
            return None
        fit = fit.with_effects_as_parameters()
        jacobian = linearised(fit)
    variation = CoupledVariation(fit, jacobian, only_coefficients)
    return variation if variation.is_suited else None


class CoupledVariation(LineByLine):
    _kind_of_product = SharedCrossProduct

    @property
    def is_suited(self) -> bool:
        """Clusters, a matrix of pairs and each line's fixed total need more than its own block."""
        details = self.fit.interpretation[0]
        if self.fit.design.options.clusters or (details and details.pair_matrix):
            return False
        if self.scaling_moves.shape[0] > 1 or not self.has_plain_lines or self._is_patchy:
            return False
        return self._expected_directions <= self._most_directions and self._coupling is not None

    @cached_property
    def _coupling(self) -> Coupling | None:
        most = self._most_directions
        return coupling_of(self._information, self._units, self._guesses(), most, _TOLERANCES)

    @property
    def _expected_directions(self) -> int:
        """Each parameter that lines share needs one."""
        layout = self.fit.kernel.layout
        n_common = layout.size - sum(kind.parameters.size for kind in layout.line_blocks)
        return self._usual_directions + n_common

    @property
    def _most_directions(self) -> int:
        size = len(self.origin)
        by_work = _MOST_OF_EXPECTED * self._expected_directions
        return int(min(by_work, _MOST_OF_ALL * size, MOST_ENTRIES / size))

    def _guesses(self) -> Floats:
        """The sums that are seen, and the lines' linear moves, of which the flat are some."""
        layout = self.fit.kernel.layout
        points = layout.predictor.coordinates(layout.view(self.origin[None]).at(0))
        moves = []
        for parameters, feeds in layout.line_blocks:
            features = [np.ones(parameters.shape[1]), *points[min(feeds)]]
            for slot, feature in np.ndindex(len(parameters), len(features)):
                moves.append(move := np.zeros(layout.size))
                move[parameters[slot]] = features[feature]
        pulls = block_product(self._information.by_line(), np.array(moves).T)
        return np.hstack([pulls, self._seen.T])

    def _beyond_own_blocks(self, coupling: Coupling, variance: CrossProduct | None) -> list[Pair]:
        """Within a line, W along the directions that were left out is minus W along the others."""
        basis = coupling.basis
        of_basis = basis * (coupling.values - 1)
        pairs = super()._beyond_own_blocks(coupling, variance)
        if not variance:
            return [*pairs, (basis, of_basis / 2)]
        units = self._units
        own = units.of_gradients(block_product(variance.by_line(), units.as_moves(of_basis)))
        return [*pairs, (basis, own)]
