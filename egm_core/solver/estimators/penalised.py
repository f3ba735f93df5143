"""Half the deviance plus a ridge, whose strength is given or is chosen from the data."""

from dataclasses import dataclass, replace

from egm_core.arrays import Floats
from egm_core.solver import penalties
from egm_core.solver.estimators.base import Estimate
from egm_core.solver.estimators.joint import Attempt, Joint

# Where each point has one basin, a penalty that predicts well leaves the map few, and so many
# starts find the best.
_FEW_STARTS = 7
_FEW_DEAR_STARTS = 2  # Where each takes long: the path's own fit, and the spectral one.


@dataclass(frozen=True)
class Penalised(Joint):
    """Its df are not what the penalty leaves free, so it has no test and no criteria."""

    name = "penalized"

    @property
    def words(self) -> str:
        return f"maximum likelihood with a ridge penalty of {self.penalty:.3g}, {self.chosen}"

    def carry_out(self, attempt: Attempt) -> Estimate:
        if self.penalty:
            return attempt.estimate(attempt.search(self))
        light = attempt.search(self.light(attempt, 1)).best()
        assert light
        return self.at_its_best(attempt, light.theta)

    def light(self, attempt: Attempt, starts: int) -> "Penalised":
        options = self.options.model_copy(update={"starts": starts})
        penalty = penalties.first_guess(attempt.method.kernel)
        return replace(self, options=options, penalty=penalty, chosen="a standard normal prior")

    def at_its_best(self, attempt: Attempt, light: Floats) -> Estimate:
        """Choose the penalty, from the fit under a light one."""
        method = attempt.method
        choice = penalties.chosen(method, light)
        found = self._under(attempt, choice)
        # Near the penalty at which the axes turn, another start can still reach the turned map.
        while choice.lowered and choice.penalty > choice.light.penalty:
            if not penalties.is_turned(method.kernel, found.run.theta, choice.start):
                break
            choice = penalties.a_step_lower(method, choice)
            found = self._under(attempt, choice)
        return found

    def _under(self, attempt: Attempt, choice: penalties.Choice) -> Estimate:
        method = attempt.method
        estimator = replace(self, penalty=choice.penalty, chosen=choice.words, path=choice.path)
        if method.basins_are_dear:
            attempt.firsts = [choice.start]
            few_starts = _FEW_DEAR_STARTS
        else:
            attempt.firsts = [*attempt.firsts, choice.start]
            few_starts = _FEW_STARTS
        most_starts = few_starts if method.escapes_alike else None
        return attempt.estimate(attempt.search(estimator, most_starts=most_starts))
