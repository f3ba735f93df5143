"""Maximum likelihood where a maximum exists, and otherwise a penalised fit."""

from dataclasses import dataclass

from egm_core.schema.progress import Status
from egm_core.solver.estimators.base import Estimate
from egm_core.solver.estimators.joint import Attempt, Joint
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood, ceiling
from egm_core.solver.estimators.penalised import Penalised
from egm_core.solver.runs import Run

_LIGHT_STARTS = 4  # Beside the escape's own basin, which nearly always wins.


@dataclass(frozen=True)
class Automatic(Joint):
    """Its estimate names the estimator that it settled on."""

    words = "whichever the data allow"

    def carry_out(self, attempt: Attempt) -> Estimate:
        method, penalised = attempt.method, Penalised(self.options)
        if method.predictor.held:
            return penalised.carry_out(attempt)
        plain = MaximumLikelihood(self.options).search(attempt, follow_escapes=False)
        lowest, given = plain.best(), attempt.firsts
        assert lowest
        if lowest.status is not Status.UNBOUNDED:
            return attempt.estimate(plain)
        if method.basins_are_dear and not plain.best(bounded=True):
            # Its basin was found under the light penalty.
            return penalised.at_its_best(attempt, plain.origin(lowest))
        attempt.firsts = [plain.origin(lowest)]
        light = attempt.search(
            penalised.light(attempt, 1 if method.basins_are_dear else _LIGHT_STARTS)
        ).best()
        attempt.firsts = given
        assert light

        def finite() -> Run | None:
            run, to_match = plain.best(bounded=True), min(light.half_deviance, ceiling(attempt))
            return run if run and run.half_deviance <= to_match else None

        if not (finite() or method.basins_are_dear):
            # Its basin is better than any finite one so far, and may yet hold a maximum.
            plain.add(light.theta)
        if finite():
            return attempt.estimate(plain, finite())
        return penalised.at_its_best(attempt, light.theta)
