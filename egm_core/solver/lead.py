"""Whether an optimum's weakest axis is so far ahead of what it leaves that no other can be better.

If the cells' information were a product of its margins, the fit would be a weighted PCA, which has
no local optimum. The more it departs from that, the larger the lead has to be. With covariates on
the lines, it would be a PCA of the part that they span.
"""

import math
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Kernel
from egm_core.model.likelihoods import Counts
from egm_core.model.pairs import Grid
from egm_core.model.problem import Problem
from egm_core.solver.pattern_lead import Unfolded

# Of 1,093 simulated tables, another start won on 81, and on none below 0.7.
# Of 1,531 with covariates, another won on 6, and on none below 0.9.
_CLEAR_LEAD = 0.6
_POWER_STEPS = 15  # They find the strength of a pattern, and come within a twentieth of noise's.
_MOST_CELLS = 1_500_000  # A larger table has one start in any case.


def can_be_judged(kernel: Kernel) -> bool:
    is_of_counts = kernel.problem.likelihood.ceiling == np.inf
    if not is_of_counts or math.prod(kernel.cells.shape) > _MOST_CELLS:
        return False
    return _without_covariates(kernel.problem).is_plain_map or bool(Unfolded.of(kernel.problem))


def _without_covariates(problem: Problem) -> Problem:
    term = problem.predictor.map
    rows, columns = (
        side if side.scores else side._replace(basis=None) for side in term.restrictions
    )
    free = replace(term, restrictions=(rows, columns))
    return replace(problem, predictor=problem.predictor.replacing(term, free))


def leads_clearly(kernel: Kernel, theta: Floats) -> bool:
    cells = kernel.cells
    likelihood = kernel.problem.likelihood
    points = kernel.layout.view(theta[None]).at(0)
    logs = kernel.predictor.log_rates(points, Grid(*(slice(0, size) for size in cells.shape)))
    if kernel.predictor.effects.profiled:
        logs += kernel.profiled_effects(points.at(None))
    counts = cells.dense_counts(slice(0, cells.shape[0]))
    if unfolded := Unfolded.of(kernel.problem):
        logs = logs[unfolded.places]
        counts = counts[unfolded.places]
    information = likelihood.information(logs)
    rows = information.sum(axis=1)
    columns = information.sum(axis=0) / rows.sum()
    product = np.outer(rows, columns)
    spread = np.log(information / product).std()

    slopes = likelihood.at(logs, Counts(counts)).slopes
    residuals = slopes / np.sqrt(product)
    if unfolded:
        weakest = unfolded.strength(points, rows, columns)
    else:
        x, y = map(_factor, kernel.predictor.coordinates(points), (rows, columns))
        weakest = np.linalg.svdvals(x @ y.T)[-1]
        for side, weights in zip(kernel.predictor.map.restrictions, (rows, columns), strict=True):
            residuals = _within(side.basis, weights, residuals).T
    return bool(_largest_singular_value(residuals) * np.exp(spread) < _CLEAR_LEAD * weakest)


def _within(basis: Floats | None, weights: Floats, residuals: Floats) -> Floats:
    """The part that a map can follow, if its lines along the first axis are held to a basis."""
    if basis is None:
        return residuals
    return np.asarray(np.linalg.qr(basis * np.sqrt(weights)[:, None]).Q.T @ residuals)


def _factor(points: Floats, weights: Floats) -> Floats:
    """A triangular root of their weighted sums of squares and products about their mean."""
    centred = points.T - np.average(points, axis=1, weights=weights)
    return np.asarray(np.linalg.qr(centred * np.sqrt(weights)[:, None], mode="r"))


def _largest_singular_value(matrix: Floats) -> float:
    vector = np.random.default_rng(0).normal(size=matrix.shape[1])
    for _ in range(_POWER_STEPS):
        vector = matrix @ (vector / np.linalg.norm(vector)) @ matrix
    return float(np.linalg.norm(vector) ** 0.5)
