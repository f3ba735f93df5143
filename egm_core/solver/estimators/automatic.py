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
        origin, plainly = plain.origin(lowest), plain.runs_off_plainly
        if method.basins_are_dear and not plain.best(bounded=True):
            return penalised.at_its_best(attempt, origin)  # Its basin is the light penalty's.
        # An escape that was not judged may be lower, and then so is the light fit beside it.
        attempt.firsts = [origin, plain.basins.ranked[0].theta]
        attempt.firsts = attempt.firsts[: 1 + (attempt.firsts[1] is not origin)]
        starts = 1 if method.basins_are_dear or plainly else _LIGHT_STARTS
        light = attempt.search(penalised.light(attempt, starts)).best()
        attempt.firsts = given
        assert light
        if plainly:
            return penalised.at_its_best(attempt, light.theta)
        plain.go_on(bar := min(light.half_deviance, ceiling(attempt)))

        def finite() -> Run | None:
            run = plain.best(bounded=True)
            return run if run and run.half_deviance <= bar else None

        if not (finite() or method.basins_are_dear):
            # Its basin is better than any finite one so far, and may yet hold a maximum.
            plain.add(light.theta)
        if finite():
            return attempt.estimate(plain, finite())
        return penalised.at_its_best(attempt, light.theta)
