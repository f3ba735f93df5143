"""Errors from the information matrix, carried through the normalisation by differences."""

from dataclasses import replace

import numpy as np

from egm_core.analysis.restoring import Restored
from egm_core.arrays import Floats
from egm_core.fitted.normalisation import Towards, normalise
from egm_core.inference import caveats, conditional
from egm_core.inference.information import Directions, directions
from egm_core.inference.quantities import Quantities, no_errors
from egm_core.kernels.base import FINAL_SMOOTHING, Stage
from egm_core.kernels.dense.kernel import DenseProblem
from egm_core.kernels.observed import observed_cells
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.specification import Geometry
from egm_core.schema.uncertainty import StandardErrors

_STEP = 1e-6
_KINK = 1e-4


def asymptotic(fit: Restored) -> tuple[StandardErrors, list[Note]]:
    quantities, result, notes = Quantities(fit), fit.result, []
    found, unidentified = directions(fit), None
    if found:
        errors, covariances = quantities.from_deviations(_deviations(quantities, found.sampled))
        unidentified = moving_freely(quantities, found)
    else:
        errors, covariances = conditional.errors(quantities)
        message = (
            "The table is too large for the whole information matrix. Each point's errors take the "
            "other side's points as known, so they are somewhat too small."
        )
        notes.append(Note(code="conditional_errors", message=message))
    notes += _blank_kinks(quantities, errors) + caveats.blank_out(quantities, errors, unidentified)
    dispersion = 1.0
    if result.options.overdispersion and result.df:
        dispersion = result.pearson / result.df
    elif result.options.overdispersion:
        notes.append(
            no_errors("With no degrees of freedom, there is no dispersion to correct for.")
        )
    scaled = [dispersion * side for side in covariances]
    return quantities.report(
        errors * dispersion**0.5, scaled, conditional=not found, dispersion=dispersion
    ), notes


def moving_freely(quantities: Quantities, found: Directions) -> Floats:
    """1 for each estimate that changes along a direction in which the fit does not."""
    moves = np.random.default_rng(0).normal(size=(2, len(found.flat))) @ found.flat
    if not moves.any():
        return np.zeros(len(quantities.values))
    slopes = _deviations(quantities, moves / np.abs(moves).max(), exact_counts=False)
    return np.where(
        np.abs(slopes).max(axis=0) > 1e-3 * np.maximum(1, np.abs(quantities.values)), 1.0, 0.0
    )


def _deviations(quantities: Quantities, moves: Floats, *, exact_counts: bool = True) -> Floats:
    """The derivative of every estimate along each move."""
    fit = quantities.fit
    design, problem = fit.design, fit.method.problem

    def totals(theta: Floats) -> tuple[Floats, Floats]:
        """The weights are totals, and so are uncertain too."""
        if not (isinstance(problem, DenseProblem) and design.options.weighting == "marginal"):
            return np.zeros(1), np.zeros(1)
        residuals = problem.residuals(theta, Stage(0.0, FINAL_SMOOTHING)) / design.cells.weight
        return residuals.sum(axis=1), residuals.sum(axis=0).reshape(-1, design.cells.shape[1]).sum(
            axis=0
        )

    before = totals(fit.theta)

    def at(theta: Floats, exact: Floats = design.task.exact) -> Floats:
        fit.budget.check_in()  # So that it can be canceled.
        rows, columns = map(np.subtract, totals(theta), before)
        normalised = normalise(
            design, problem, theta, Towards(fit.parameters, False, (rows, columns))
        )
        changed = replace(design, task=replace(design.task, exact=exact))
        solution = fit.solution._replace(design=changed, parameters=normalised.parameters)
        return quantities.of(fit.translation, solution, normalised.association)

    centre = at(fit.theta)
    steps = _STEP / np.maximum(np.abs(moves).max(axis=1, initial=0), 1e-300)
    slopes = [
        (at(fit.theta + step * move) - centre) / step
        for step, move in zip(steps, moves, strict=True)
    ]
    exact = design.task.exact
    for k in np.flatnonzero(exact * exact_counts):  # Each is a Poisson count of its own.
        moved = exact * (1 + _STEP * (np.arange(len(exact)) == k))
        slopes.append((at(fit.theta, moved) - centre) / (_STEP * exact[k] ** 0.5))
    return np.array(slopes).reshape(len(slopes), len(centre))


def _blank_kinks(quantities: Quantities, errors: Floats) -> list[Note]:
    fit, marks = quantities.fit, np.zeros(len(errors))
    parameters, tied = fit.parameters, fit.design.structure.tied_coordinates
    if parameters.geometry is not Geometry.DISTANCE or not fit.design.structure.dimensions:
        return []
    for part in observed_cells(fit.design, parameters):
        gaps = parameters.rows.coordinates[part.i] - parameters.columns.coordinates[part.j]
        touching = part.only(
            (np.linalg.norm(gaps, axis=1) < _KINK) & ((part.i != part.j) | (not tied))
        )
        for side, own, other in ((0, touching.i, touching.j), (1, touching.j, touching.i)):
            quantities.points(marks, side)[np.append(own, other) if tied else own] = 1
    if not marks.any():
        return []
    errors[marks > 0] = np.nan
    names = quoted(caveats.names_with(quantities, marks))
    return [
        no_errors(
            "Points that coincide are on a kink of the distance, and have no asymptotic errors: "
            f"{names}. The bootstrap gives them some."
        )
    ]
