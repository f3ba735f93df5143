"""Plain maximum likelihood. If the best start runs off, that is what it reports."""

from dataclasses import dataclass

import numpy as np

from egm_core.model.points import Points
from egm_core.solver.estimators.base import Criteria, Estimate, Totals
from egm_core.solver.estimators.joint import Attempt, Joint
from egm_core.solver.search import Search

_CONVERGENCE = 1e-9  # The share by which two runs to one maximum may differ.


@dataclass(frozen=True)
class MaximumLikelihood(Joint):
    name = "maximum_likelihood"
    words = "maximum likelihood"
    has_test_of_fit = True

    def carry_out(self, attempt: Attempt) -> Estimate:
        return attempt.estimate(self.search(attempt, follow_escapes=True))

    def search(self, attempt: Attempt, *, follow_escapes: bool) -> Search:
        """No worse than an earlier maximum in fewer dimensions, which is a point of this model."""
        search = attempt.search(self, follow_escapes=follow_escapes)
        for earlier in attempt.earlier:
            lowest = search.best()
            if earlier.ceiling < np.inf and lowest and lowest.half_deviance > ceiling(attempt):
                search.keep(
                    search.kernel.layout.pack(Points(*map(np.nan_to_num, earlier.points)))[0]
                )
        return search

    def criteria(self, totals: Totals) -> Criteria:
        prices = totals.prices(totals.observations)
        return Criteria(
            *(totals.deviance - totals.df * price for price in prices),
            *(-2 * totals.log_likelihood + totals.parameters * price for price in prices),
        )


def ceiling(attempt: Attempt) -> float:
    """Half the deviance that an earlier fit shows to be within reach."""
    lowest = min((earlier.ceiling for earlier in attempt.earlier), default=np.inf)
    return float(lowest + _CONVERGENCE * (lowest + attempt.method.kernel.unit))
