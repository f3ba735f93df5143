"""Errors of each point on its own, with the other side's points held fixed."""

from dataclasses import replace

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.inference.quantities import Quantities
from egm_core.kernels.observed import observed_cells
from egm_core.model.geometry import slopes_at
from egm_core.model.parameters import Placement


class _Information:
    """Of one side: each point's with itself, with each of its effects, and those effects' own."""

    def __init__(self, side: Placement) -> None:
        (size, p), self._groups = side.coordinates.shape, side.effects.shape[1]
        self.points = np.zeros((size, p, p))
        self.cross = np.zeros((size, self._groups, p))
        self.effects = np.zeros((size, self._groups))

    def add(self, index: Indices, blocks: Indices, weights: Floats, slopes: Floats) -> None:
        groups, size = index * self._groups + blocks, self.effects.size
        self.effects += sums(groups, weights, size).reshape(self.effects.shape)
        for k, slope in enumerate(slopes.T):
            self.cross[..., k] += sums(groups, weights * slope, size).reshape(self.effects.shape)
            for h in range(k + 1):
                self.points[:, k, h] += sums(
                    index, weights * slope * slopes[:, h], len(self.points)
                )
                self.points[:, h, k] = self.points[:, k, h]


def _information(fit: Restored) -> tuple[_Information, _Information]:
    design, parameters = fit.design, fit.parameters
    rows, columns = parameters.rows, parameters.columns
    sides = _Information(rows), _Information(columns)
    totals = np.zeros((len(design.axes[0].labels), design.cells.totals.shape[1]))
    totals[design.axes[0].kept] = design.cells.totals
    for part in observed_cells(design, parameters):
        slopes = slopes_at(
            parameters.geometry, rows.coordinates[part.i], columns.coordinates[part.j]
        )
        places, blocks = (part.i, part.j), (columns.blocks[part.j], rows.blocks[part.i])
        own = int(design.transposed)
        for k, side in enumerate(sides):
            weights = design.cells.weight * part.variances
            if k != own and fit.method.problem.layout.profiled:
                # Those effects are not held fixed: they follow, to keep their totals.
                weights *= 1 - part.fitted / totals[places[own], blocks[own]]
            side.add(places[k], blocks[k], weights, slopes[k])
    return sides


def errors(quantities: Quantities) -> tuple[Floats, list[Floats]]:
    fit = quantities.fit
    design, parameters, structure = fit.design, fit.parameters, fit.design.structure
    margins = (
        (structure.columns, structure.rows)
        if design.transposed
        else (structure.rows, structure.columns)
    )
    sides, p = _information(fit), structure.dimensions
    pulls = [
        ratio(side.cross, side.effects[..., None]) * margin.effects
        for side, margin in zip(sides, margins, strict=True)
    ]
    precisions = [
        side.points - pull.mT @ side.cross + fit.result.penalty * np.eye(p)
        for side, pull in zip(sides, pulls, strict=True)
    ]
    if structure.tied_coordinates:
        precisions = [precisions[0] + precisions[1]] * 2
    placements, covariances = [], []
    for k, placement in enumerate((parameters.rows, parameters.columns)):
        covariance = _inverses(precisions[k]) * (np.nan if margins[k].basis is not None else 1)
        if margins[k].fixes_all_points:
            covariance = np.zeros_like(covariance)
        own = (
            sides[k].effects + sides[1 - k].effects if structure.tied_effects else sides[k].effects
        )
        variances = ratio(np.ones(1), own, np.nan) + np.vecdot(pulls[k] @ covariance, pulls[k])
        spreads = np.sqrt(np.einsum("ikk->ik", covariance))
        placements.append(
            placement._replace(coordinates=spreads, effects=np.sqrt(variances) * margins[k].effects)
        )
        covariances.append(covariance)
    found = replace(parameters, main_effect=np.nan, rows=placements[0], columns=placements[1])
    details = fit.translation.conditional and fit.translation.conditional(fit.solution, found)
    return quantities.of_points(found, details), covariances[
        1:
    ] * 2 if design.task.internal_rows else covariances


def _inverses(matrices: Floats) -> Floats:
    """NaN for one that is singular."""
    values, vectors = np.linalg.eigh(matrices)
    real = values > 1e-10 * np.maximum(values[:, -1:], 1e-100)
    inverses: Floats = (vectors / np.where(real, values, np.nan)[:, None]) @ vectors.mT
    return inverses
