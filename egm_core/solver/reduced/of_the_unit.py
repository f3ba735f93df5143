"""A marginal likelihood in which the items keep their places and their slopes' proportions."""

from itertools import product

import numpy as np

from egm_core.arrays import Floats
from egm_core.model.points import COLUMNS
from egm_core.solver.reduced.marginal import Marginal


class OfTheUnit(Marginal):
    """Its steps stretch all the slopes together, and move the law's own parameters."""

    def whitening(self, phi: Floats, strength: float) -> Floats:
        """(steps, phi)"""
        predictor = self.problem.predictor
        slopes = self.columns(phi)[0, 1:]
        axes_may_turn = predictor.map.restrictions[COLUMNS].fixed is None
        stretches = []
        for one, other in product(range(len(slopes)), repeat=2):
            if axes_may_turn or one == other:
                change = predictor.blank()
                change.columns[0, 1 + one] = slopes[other]
                stretches.append(self.phi(self.layout.pack(change, change=True)[0]))
        of_law = np.eye(len(phi) - self.shared, len(phi), self.shared) * self.scales
        return np.vstack([np.array(stretches) / np.sqrt(2 * self._n_rows), of_law])
