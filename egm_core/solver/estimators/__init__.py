"""The ways from a problem to its estimates, one to a file, and which one a fit gets."""

from dataclasses import replace

from egm_core.data.row_data import design_effect
from egm_core.model.design import Design
from egm_core.model.problem import Problem
from egm_core.model.walk import Scales
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.options import EstimatorName
from egm_core.solver.estimators import marginal
from egm_core.solver.estimators.automatic import Automatic
from egm_core.solver.estimators.base import Criteria, Earlier, Estimate, Estimator, Totals
from egm_core.solver.estimators.conditional import ConditionalLikelihood
from egm_core.solver.estimators.marginal import MarginalLikelihood
from egm_core.solver.estimators.maximum_likelihood import MaximumLikelihood
from egm_core.solver.estimators.moving import Moving
from egm_core.solver.estimators.penalised import Penalised
from egm_core.solver.estimators.reduced import WEAK_RIDGE
from egm_core.solver.moving.kernel import Strengths

_KINDS: dict[EstimatorName, type[Estimator]] = {
    kind.name: kind
    for kind in (MaximumLikelihood, Penalised, MarginalLikelihood, ConditionalLikelihood)
}


def estimator_for(design: Design, problem: Problem | None = None) -> Estimator:
    """For the design's own problem, or for that in fewer dimensions."""
    options = design.options
    problem = problem or design.problem
    if problem.walk:
        return _moving(design)
    method = design.task.method
    name = options.estimator if method is None or method == "joint" else method
    has_map = problem.predictor.map.present
    given = None if options.penalty == "auto" else options.penalty
    may_integrate = has_map and not (method or design.transposed)
    if problem.background and has_map:
        if name not in ("auto", "marginal"):
            raise InvalidModelError(
                "Groups and covariates need the marginal estimator here. Leave `estimator` out.",
                ("options", "estimator"),
            )
        name = "marginal"
    if name == "auto" and given is not None:
        name = "penalized" if given else "maximum_likelihood"
    elif name == "auto" and may_integrate and marginal.is_wanted(problem):
        name = "marginal"
    elif name == "marginal" and not has_map:
        name = "auto"
        given = None
    elif name == "marginal" and (cause := marginal.obstacle(problem)):
        raise InvalidModelError(
            f"The marginal estimator is for rows of answers, and here {cause}. Leave `estimator` "
            "out.",
            ("options", "estimator"),
        )
    if name == "auto":
        return Automatic(options)
    # With no map to fall on, a penalty holds the effects, which are the first term.
    held = (0,) * (name == "penalized" and not (has_map or problem.predictor.shrunk))
    if name == "marginal" and not method and given is None:
        return MarginalLikelihood(options).with_own_ridge(problem)
    return _KINDS[name](options, given or 0.0, held)


def _moving(design: Design) -> Moving:
    """Under case weights the data vary by the design effect more than their likelihood says."""
    options = design.options
    has_map = design.problem.predictor.map.present
    ridge = WEAK_RIDGE * has_map if options.penalty == "auto" else options.penalty
    cases = design.task.weighted_cases
    dispersion = cases.design_effect if cases else design_effect(design.task.table.case_weights)
    return Moving(options, ridge, strengths=Strengths(Scales(0.0, 1.0), dispersion))


def estimator_behind(design: Design, name: EstimatorName, penalty: float) -> Estimator:
    """The one that gave a stored result."""
    if design.problem.walk:
        return _moving(design)
    asked = design.options.penalty != "auto" or design.options.estimator == "penalized"
    predictor = design.problem.predictor
    held = (0,) * (
        name == "penalized" and asked and not (predictor.map.present or predictor.shrunk)
    )
    estimator = _KINDS[name](design.options)
    if penalty and not asked and isinstance(estimator, MarginalLikelihood):
        estimator = estimator.with_own_ridge(design.problem)
    return replace(estimator, penalty=penalty, held=held)


__all__ = [
    "Criteria",
    "Earlier",
    "Estimate",
    "Estimator",
    "MarginalLikelihood",
    "Penalised",
    "Totals",
    "estimator_behind",
    "estimator_for",
]
