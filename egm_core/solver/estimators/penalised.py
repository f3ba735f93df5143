"""Half the deviance plus a ridge of a known strength."""

from dataclasses import dataclass

from egm_core.solver.estimators.base import Attempt, Estimate, Estimator


@dataclass(frozen=True)
class Penalised(Estimator):
    """Its df are not what the penalty leaves free, so it has no test and no criteria."""

    name = "penalized"

    def carry_out(self, attempt: Attempt) -> Estimate:
        return attempt.estimate(attempt.search(self))
