"""Take a model with more parameters in the place of the one asked for, if the data plainly do."""

from dataclasses import replace

from scipy.special import chdtrc

from egm_core.data.row_data import design_effect
from egm_core.fitted.translation import Translation
from egm_core.model.design import Design, prepare
from egm_core.runtime.monitor import Monitor
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Estimate, estimator_for

_LEVEL = 0.01  # It was not asked for, so the evidence must be strong.


def enriched(
    translation: Translation, design: Design, found: Estimate, monitor: Monitor
) -> tuple[Translation, Design, Estimate]:
    """By a likelihood ratio test. Only a fit whose rows have a law has a richer one."""
    plain = translation, design, found
    if not (translation.richer and found.law and found.status is Status.CONVERGED):
        return plain
    if not (richer := translation.richer(translation)):
        return plain
    options = design.options.model_copy(update={"starts": 1})
    richer_design = prepare(richer.task, design.options, monitor.crew)
    estimator = replace(estimator_for(richer_design), options=options)
    better = estimator.estimate(richer_design.problem, monitor, [found.as_start])
    gain = (better.log_likelihood or 0) - (found.log_likelihood or 0)
    df = (better.parameters or 0) - (found.parameters or 0)
    statistic = 2 * gain / design_effect(design.task.table.case_weights)  # As Rao and Scott's.
    if better.status is Status.CONVERGED and chdtrc(df, statistic) < _LEVEL:
        return richer, richer_design, replace(better, smaller=found.smaller)
    return plain
