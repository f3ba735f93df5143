"""The ways from a problem to its estimates, one to a file."""

from egm_core.model.problem import Problem
from egm_core.schema.options import Options
from egm_core.solver.estimators.automatic import Automatic
from egm_core.solver.estimators.base import Criteria, Earlier, Estimate, Estimator, Totals
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood
from egm_core.solver.estimators.penalised import Penalised


def estimator_for(options: Options, problem: Problem) -> Estimator:
    if options.penalty == "auto":
        return Automatic(options)
    if not options.penalty:
        return MaximumLikelihood(options)
    # With no map to fall on, the penalty holds the effects, which are the first term.
    return Penalised(options, options.penalty, () if problem.predictor.map.present else (0,))


def estimator_behind(options: Options, problem: Problem, penalty: float) -> Estimator:
    """The one that gave a stored result."""
    if options.penalty != "auto":
        return estimator_for(options, problem)
    return Penalised(options, penalty) if penalty else MaximumLikelihood(options)


__all__ = [
    "Criteria",
    "Earlier",
    "Estimate",
    "Estimator",
    "Totals",
    "estimator_behind",
    "estimator_for",
]
