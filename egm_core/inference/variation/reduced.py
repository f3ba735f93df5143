"""The variation of a fit that maximised a likelihood of the columns alone."""

from functools import cached_property

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.inference.variation import seen_by_reduced
from egm_core.inference.variation.base import Filling, Variation
from egm_core.inference.variation.stand_ins import StandIns, stand_ins_for
from egm_core.kernels.directions import Directions
from egm_core.solver.reduced.base import Reduced


class ReducedVariation(Variation):
    """The rows follow each move. An observation is a whole row, so a filling is that of rows."""

    def __init__(self, fit: Fit, likelihood: Reduced) -> None:
        self.fit = fit
        self.origin = likelihood.phi(fit.theta)
        self.blur = likelihood.blur
        self._likelihood = likelihood

    def directions(self, filling: Filling | None = None) -> Directions:
        return self._likelihood.directions(self.origin, self.fit.penalty, robust=bool(filling))

    def unshrinking(self) -> Floats:
        robust = self.fit.design.options.standard_errors == "robust"
        root = self._likelihood.inverse_root(self.origin, self.fit.penalty, robust=robust)
        return np.asarray(root @ self._pull @ root)

    @property
    def _pull(self) -> Floats:
        """The penalty's, which the likelihood's own slope balances."""
        return -self._likelihood.objective(self.origin, strength=0.0)[1]

    @cached_property
    def stand_ins(self) -> StandIns:
        return stand_ins_for(self.fit, self._likelihood)

    @cached_property
    def seen_gradients(self) -> Floats:
        return seen_by_reduced.gradients(self.stand_ins, self.unmoved)

    def at(self, move: Floats | float) -> Fit:
        return self.stand_ins.at(move + np.zeros(len(self.origin)))
