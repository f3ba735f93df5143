"""Conditional maximum likelihood, which needs no law of the rows' points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.model.law import Law
from egm_core.model.points import COLUMNS
from egm_core.model.problem import Problem
from egm_core.runtime.monitor import Monitor
from egm_core.solver.estimators.base import Earlier
from egm_core.solver.estimators.reduced import OfColumns
from egm_core.solver.reduced.base import Reduced
from egm_core.solver.reduced.conditional import Conditional


@dataclass(frozen=True)
class ConditionalLikelihood(OfColumns):
    name = "conditional"

    @property
    def words(self) -> str:
        words = "conditional maximum likelihood, given each row's total score"
        if self.penalty:
            words += f" with a ridge penalty of {self.penalty:.3g}, {self.chosen}"
        return words

    def reduced(self, solved: Problem, law: Law | None) -> Reduced:
        return Conditional(solved)

    def begin(
        self, kernel: Kernel, earlier: Sequence[Earlier], monitor: Monitor
    ) -> tuple[Reduced, Iterator[Floats]]:
        """It is convex, so one start is enough."""
        likelihood = Conditional(kernel.problem)
        known = (likelihood.phi(kernel.layout.pack(fit.points)[0]) for fit in earlier)
        return likelihood, iter(
            [next((phi for phi in known if np.isfinite(phi).all()), likelihood.plain())]
        )

    def parameters(self, likelihood: Reduced) -> int:
        """Less the scale's origin, unless an anchor sets it."""
        floats = likelihood.problem.predictor.effects.margins[COLUMNS].free
        return max(super().parameters(likelihood) - floats, 0)
