"""Maximum likelihood where a maximum exists, and otherwise a penalised fit."""

from dataclasses import dataclass

from egm_core.schema.progress import Status
from egm_core.solver.estimators.base import Attempt, Estimate, Estimator
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood, ceiling
from egm_core.solver.estimators.penalised import Penalised
from egm_core.solver.held_out import held_out
from egm_core.solver.runs import Run
from egm_core.solver.search import WORK_ALLOWED, Search

# The first is a standard normal prior. Held-out deviance chooses, where that takes seconds.
_PENALTIES = (1.0, 0.3, 0.1)
_FOLDS = 5
_STEPS_FOR_A_FOLD = 20  # At one penalty, from the fit at the last.


@dataclass(frozen=True)
class Automatic(Estimator):
    """Its estimate names the estimator that it settled on."""

    def carry_out(self, attempt: Attempt) -> Estimate:
        method = attempt.method
        if method.predictor.held:
            return attempt.estimate(self._penalised(attempt))
        plain = MaximumLikelihood(self.options).search(attempt, follow_escapes=False)
        lowest = plain.best()
        assert lowest
        if lowest.status is not Status.UNBOUNDED:
            return attempt.estimate(plain)
        if method.basins_are_dear:
            attempt.firsts = [plain.origin(lowest)]
        penalised = self._penalised(attempt)
        shrunk = penalised.best()
        assert shrunk

        def finite() -> Run | None:
            run, to_match = plain.best(bounded=True), min(shrunk.half_deviance, ceiling(attempt))
            return run if run and run.half_deviance <= to_match else None

        if not (finite() or method.basins_are_dear):
            # Its basin is better than any finite one so far, and may yet hold a maximum.
            plain.add(shrunk.theta)
        return attempt.estimate(plain, finite()) if finite() else attempt.estimate(penalised)

    def _penalised(self, attempt: Attempt) -> Search:
        options, kernel = self.options, attempt.method.kernel
        # On proportions a standard normal prior would flatten the map, so it shrinks with them.
        penalties = [penalty * min(1.0, kernel.unit) for penalty in _PENALTIES]
        if _STEPS_FOR_A_FOLD * _FOLDS * len(penalties) * kernel.step_work(1) > WORK_ALLOWED:
            return attempt.search(Penalised(options, penalties[0]))
        pilot = attempt.search(Penalised(options.model_copy(update={"starts": 1}), penalties[0]))
        theta = pilot.basins[0].run.theta
        deviances = held_out(attempt.method, theta, penalties, _FOLDS, options.seed).sum(axis=1)
        return attempt.search(Penalised(options, penalties[deviances.argmin()]))
