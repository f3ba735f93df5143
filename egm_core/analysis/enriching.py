"""Give the rows laws of their own that nobody asked for, if the data plainly need them."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from egm_core.fitted.translation import Translation
from egm_core.kernels.directions import Directions
from egm_core.model.design import Design
from egm_core.model.law import Populations
from egm_core.schema.progress import Status
from egm_core.solver.estimators import Estimate
from egm_core.solver.reduced.base import FLAT
from egm_core.solver.reduced.marginal import Marginal

_LEVEL = 0.01  # They were not asked for, so the evidence must be strong.


def enriched(
    translation: Translation, design: Design, found: Estimate
) -> tuple[Translation, Design] | None:
    """The richer translation, if the fit has one and a score test rejects the fit beside it."""
    if not (translation.richer and found.law and found.status is Status.CONVERGED):
        return None
    if design.cells.shape[0] <= (found.parameters or 0):  # No row's worth of variance is spared.
        return None
    if not (richer := translation.richer(translation)):
        return None
    assert richer.task.background
    background = richer.task.background.of_rows(design.rows.kept)
    alike = Populations.alike(background, len(found.law.mean))
    if found.law.populations:
        alike = alike._replace(slopes=found.law.populations.slopes)
    problem = replace(found.kernel.problem, background=background)
    likelihood = Marginal(problem, found.law._replace(populations=alike))
    p = len(found.law.mean)
    df = (len(background.labels) - 1) * (p + p * (p + 1) // 2)  # A mean and a covariance each.
    if chdtrc(df, _score_statistic(likelihood, found)) >= _LEVEL:
        return None
    problem = replace(design.problem, background=background)
    return richer, replace(design, task=richer.task, problem=problem)


def _score_statistic(likelihood: Marginal, found: Estimate) -> float:
    """With the scores' own variance, which allows for case weights."""
    phi = likelihood.phi(found.run.theta)
    gradient = likelihood.objective(phi, found.estimator.penalty)[1]
    moves = Directions.of(likelihood.score_variance(phi), likelihood.free, FLAT).sampled
    # Each parameter has taken up one row's worth of that variance.
    spared = 1 - len(moves) / likelihood.problem.cells.shape[0]
    return float(np.sum((moves @ gradient) ** 2) * spared)
