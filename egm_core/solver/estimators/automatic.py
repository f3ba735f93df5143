"""Maximum likelihood where a maximum exists, and otherwise a penalised fit."""

from dataclasses import dataclass

from egm_core.schema.progress import Status
from egm_core.solver.estimators.base import Estimate
from egm_core.solver.estimators.joint import Attempt, Joint
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood, ceiling
from egm_core.solver.estimators.penalised import Penalised
from egm_core.solver.runs import Run
from egm_core.solver.search import Search

_LIGHT_STARTS = 4  # Beside the escape's own basin, which nearly always wins.


@dataclass(frozen=True)
class Automatic(Joint):
    """Its estimate names the estimator that it settled on."""

    words = "whichever the data allow"

    def carry_out(self, attempt: Attempt) -> Estimate:
        """A finite maximum is kept unless both an escape and a lightly penalised fit are lower."""
        method = attempt.method
        penalised = Penalised(self.options)
        if method.predictor.held:
            return penalised.carry_out(attempt)
        plain = MaximumLikelihood(self.options).search(attempt, follow_escapes=False)
        lowest = plain.best()
        assert lowest
        if lowest.status is not Status.UNBOUNDED:
            return attempt.estimate(plain)
        if method.basins_are_dear and not plain.best(bounded=True):
            # The escape's basin was found under the light penalty.
            return penalised.at_its_best(attempt, plain.origin(lowest))
        light = self._light_fit(attempt, plain, lowest)
        if not plain.runs_off_plainly and (finite := _finite_maximum(attempt, plain, light)):
            return attempt.estimate(plain, finite)
        return penalised.at_its_best(attempt, light.theta)

    def _light_fit(self, attempt: Attempt, plain: Search, escape: Run) -> Run:
        """From the escape's basin, and from a lower one that has had no verdict."""
        given = attempt.firsts
        origin = plain.origin(escape)
        deepest = plain.basins.ranked[0].theta
        attempt.firsts = [origin] if deepest is origin else [origin, deepest]
        starts = 1 if attempt.method.basins_are_dear or plain.runs_off_plainly else _LIGHT_STARTS
        light = attempt.search(Penalised(self.options).light(attempt, starts)).best()
        attempt.firsts = given
        assert light
        return light


def _finite_maximum(attempt: Attempt, plain: Search, light: Run) -> Run | None:
    """The best one, if it fits as well as the light fit and as any in fewer dimensions."""
    bar = min(light.half_deviance, ceiling(attempt))

    def good_enough() -> Run | None:
        run = plain.best(bounded=True)
        return run if run and run.half_deviance <= bar else None

    plain.go_on(bar)
    if not (good_enough() or attempt.method.basins_are_dear):
        # The light fit's basin is better than any finite one so far, and may yet hold a maximum.
        plain.add(light.theta)
    return good_enough()
