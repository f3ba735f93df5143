"""The groups' gaps and the covariates' slopes, on a map that was fitted without them.

An axis that the answers do not need can be turned to fit chance differences between the groups,
and then seems to part them widely. The points of a map that never saw the groups cannot.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.kernels.directions import root_of
from egm_core.model.background import Background
from egm_core.model.points import COLUMNS
from egm_core.solver.estimators.reduced import WEAK_RIDGE
from egm_core.solver.reduced.marginal import Marginal

_EMPTY = 1e-10  # The rows' points have less variance on an axis that the ridge has emptied.
_STRETCHED = 0.1  # The share by which the ridge raises the rows' variance, and so a Wald statistic.


class Regression(NamedTuple):
    """Its terms are each later group's gap from the first, and then the covariates."""

    estimates: Floats  # (terms, axes)
    deviations: Floats  # (any, terms, axes): their outer products add up to the covariance.
    df: float | None = None  # Of the residuals, if their variance was estimated.


def may_have_a_spare_axis(fit: Fit) -> bool:
    """Unless each was asked for by its items, as a test's one axis is."""
    restriction = fit.design.problem.predictor.map.restrictions[COLUMNS]
    return restriction.fixed is None and (fit.dimensions > 1 or not restriction.scores)


def is_stretched(fit: Fit) -> bool:
    """Whether the items were fitted to rows that a ridge had spread out beyond their law."""
    likelihood = fit.reduced
    assert isinstance(likelihood, Marginal)
    return likelihood.stretch(likelihood.phi(fit.theta), fit.penalty) > _STRETCHED


def two_step_regression(fit: Fit, background: Background) -> Regression:
    """By least squares. A covariate that adds nothing to the others has 0 throughout."""
    points = _points_without_background(fit)
    weights = fit.design.cells.case_weights
    n_groups = len(background.sizes)
    in_later_groups = background.groups[:, None] == np.arange(1, n_groups)
    white = background.covariates @ background.whitening
    design = np.column_stack([np.ones(len(points)), in_later_groups, white])
    solver = np.linalg.pinv((design.T * weights) @ design, hermitian=True) @ design.T * weights
    coefficients = solver @ points
    residuals = points - design @ coefficients
    df = max(len(points) - design.shape[1], 1)
    of_axes = root_of(residuals.T @ residuals / df)
    of_terms = root_of(solver @ solver.T)
    by_pair = np.einsum("at,bk->abtk", of_terms, of_axes)
    deviations = by_pair.reshape(len(of_terms) * len(of_axes), *coefficients.shape)

    def as_terms(values: Floats) -> Floats:
        slopes = background.whitening @ values[..., n_groups:, :]
        return np.concatenate([values[..., 1:n_groups, :], slopes], axis=-2)

    return Regression(as_terms(coefficients), as_terms(deviations), df)


def _points_without_background(fit: Fit) -> Floats:
    """(rows, axes): posterior means, on the principal axes that are not empty."""
    problem = replace(fit.design.problem, background=None)
    estimator = replace(fit.estimator, penalty=WEAK_RIDGE).for_replicates(problem)
    found = estimator.estimate(problem, fit.monitor.beside(estimator.options))
    slots = found.kernel.layout.view(found.run.theta[None]).at(0)
    points = found.kernel.predictor.coordinates(slots).rows
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points)))
    return np.asarray(points.T @ axes[:, variances > _EMPTY])
