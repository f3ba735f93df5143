"""Errors of each point on its own, with the other side's points held fixed."""

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.fitted.fit import Fit
from egm_core.inference.quantities import Quantities
from egm_core.kernels.base import FINAL_SMOOTHING
from egm_core.kernels.observed import observed_cells
from egm_core.model.cells import Places
from egm_core.model.likelihoods import Counts
from egm_core.model.pairs import Listed
from egm_core.model.points import COLUMNS, ROWS, Points

_SINGULAR = 1e-10  # Of a point's largest precision.


class _Information:
    """Of one side: each point's with itself, with each of its effects, and those effects' own."""

    def __init__(self, effects: Floats, dimensions: int) -> None:
        self.points = np.zeros((len(effects), dimensions, dimensions))
        self.cross = np.zeros((*effects.shape, dimensions))
        self.effects = np.zeros(effects.shape)

    def add(self, index: Indices, groups: Indices, weights: Floats, slopes: Floats) -> None:
        shape, size = self.effects.shape, self.effects.size
        self.effects += sums(groups, weights, size).reshape(shape)
        for k, slope in enumerate(slopes):
            self.cross[..., k] += sums(groups, weights * slope, size).reshape(shape)
            for h in range(k + 1):
                self.points[:, k, h] += sums(index, weights * slope * slopes[h], len(self.points))
                self.points[:, h, k] = self.points[:, k, h]


def _information(fit: Fit) -> list[_Information]:
    cells, parameters, predictor = fit.design.cells, fit.parameters, fit.parameters.predictor
    sides = [_Information(effects, fit.dimensions) for effects in parameters.effects]
    for i, j, counts, logs in observed_cells(cells, parameters):
        slopes = predictor.slopes(parameters.points, Listed(i, j), FINAL_SMOOTHING)[0]
        x, y = predictor.coordinates(Points(slopes.rows[:, 0], slopes.columns[:, 0]))
        weights = cells.weight * fit.design.problem.likelihood.at(logs, Counts(counts)).curvatures
        sides[ROWS].add(i, groups := cells.groups(Places(i, j)), weights, x)
        if predictor.effects.profiled:  # Those effects are not held fixed: they follow.
            weights = weights * (1 - ratio(weights, sides[ROWS].effects.ravel()[groups]))
        sides[COLUMNS].add(j, cells.transposed.groups(Places(j, i)), weights, y)
    return sides


def errors(quantities: Quantities) -> tuple[Floats, list[Floats]]:
    fit = quantities.fit
    design, own, effects = (
        fit.design,
        fit.parameters.predictor.map,
        fit.parameters.predictor.effects,
    )
    sides = _information(fit)
    pulls = [
        ratio(side.cross, side.effects[..., None]) * margin.on
        for side, margin in zip(sides, effects.margins, strict=True)
    ]
    precisions = [
        side.points - pull.mT @ side.cross + fit.penalty * np.eye(own.dimensions)
        for side, pull in zip(sides, pulls, strict=True)
    ]
    if own.tied:
        precisions = [precisions[0] + precisions[1]] * 2
    placements, covariances = [], {}
    for k, placement in zip(design.order, fit.estimates.sides, strict=True):
        covariance = _inverses(precisions[k]) * (1 if own.restrictions[k].basis is None else np.nan)
        if own.restrictions[k].known:
            covariance = np.zeros_like(covariance)
        weights = sides[k].effects + sides[1 - k].effects if effects.tied else sides[k].effects
        variances = ratio(np.ones(1), weights, np.nan) + np.vecdot(pulls[k] @ covariance, pulls[k])
        covariances[k], variances = (
            np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[
                design.axes[k].positions
            ]
            for values in (covariance, variances)
        )
        spreads = (
            np.sqrt(np.einsum("ikk->ik", covariances[k])),
            np.sqrt(variances) * effects.margins[k].on,
        )
        placements.append(placement._replace(coordinates=spreads[0], effects=spreads[1]))
    unknown = None if fit.association is None else np.nan * fit.association
    found = fit.estimates._replace(
        rows=placements[0], columns=placements[1], main_effect=np.nan, association=unknown
    )
    details, view = fit.translation.conditional, fit.translation.view
    vector = quantities.of_points(view.shown(found), details and details(fit, found))
    return vector, [covariances[side] for side in view.sides(design)]


def _inverses(matrices: Floats) -> Floats:
    """NaN for one that is singular."""
    values, vectors = np.linalg.eigh(matrices)
    real = values > _SINGULAR * np.maximum(values[:, -1:], np.finfo(float).tiny ** 0.5)
    inverses: Floats = (vectors / np.where(real, values, np.nan)[:, None]) @ vectors.mT
    return inverses
