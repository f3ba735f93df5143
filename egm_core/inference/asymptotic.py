"""Errors from the information matrix, carried through the normalisation by differences."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.inference import caveats, conditional
from egm_core.inference.information import Directions, directions, shared_directions
from egm_core.inference.quantities import Quantities, no_errors
from egm_core.kernels.dense.kernel import DenseKernel
from egm_core.model.points import Points
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.uncertainty import StandardErrors

_STEP = 1e-6  # It leaves a derivative about six digits.
_MOVING = 1e-3  # Far above that error, and far below any real slope.
_KINK = 1e-4  # Smoothing leaves points that coincide closer than this.
_CONDITIONAL = Note(
    code="conditional_errors",
    message="The table is too large for the whole information matrix. Each point's errors take the "
    "other side's points as known, so they are somewhat too small.",
)


def asymptotic(fit: Fit, pearson: float, df: int) -> tuple[StandardErrors, list[Note]]:
    quantities, notes, unidentified = Quantities(fit), [], None
    if found := directions(fit):
        errors, covariances = quantities.from_deviations(_deviations(quantities, found.sampled))
        unidentified = moving_freely(quantities, found)
    else:
        errors, covariances = conditional.errors(quantities)
        if len(shared := shared_directions(fit)):
            exact = quantities.from_deviations(_deviations(quantities, shared))[0]
            errors[quantities.of_terms] = exact[quantities.of_terms]
        notes.append(_CONDITIONAL)
    notes += _blank_kinks(quantities, errors) + caveats.blank_out(quantities, errors, unidentified)
    dispersion = 1.0
    if fit.design.options.overdispersion and df:
        dispersion = pearson / df
    elif fit.design.options.overdispersion:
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
    moving = np.abs(slopes).max(axis=0) > _MOVING * np.maximum(1, np.abs(quantities.values))
    return np.where(moving, 1.0, 0.0)


def _deviations(quantities: Quantities, moves: Floats, *, exact_counts: bool = True) -> Floats:
    """The derivative of every estimate along each move."""
    fit = quantities.fit
    design, kernel = fit.design, fit.kernel

    def totals(theta: Floats) -> Points:
        """The weights are totals, and so are uncertain too."""
        if not (isinstance(kernel, DenseKernel) and design.options.weighting == "marginal"):
            return Points(np.zeros(1), np.zeros(1))
        means = design.problem.likelihood.means(kernel.log_rates(kernel.layout.view(theta[None])))[
            0
        ]
        return Points(means.sum(axis=1), means.reshape(-1, design.cells.shape[1]).sum(axis=0))

    before = totals(fit.theta)

    def at(theta: Floats, exact: Floats | None = None) -> Floats:
        fit.monitor.check_in()  # So that it can be canceled.
        towards = Towards(fit.estimates, False, Points(*map(np.subtract, totals(theta), before)))
        changed = None if exact is None else replace(design, task=replace(design.task, exact=exact))
        return quantities.of(fit.at(theta, towards, design=changed))

    centre = at(fit.theta)
    steps = _STEP / np.maximum(np.abs(moves).max(axis=1, initial=0), np.finfo(float).tiny)
    slopes = [
        (at(fit.theta + step * move) - centre) / step
        for step, move in zip(steps, moves, strict=True)
    ]
    exact = design.task.exact
    for k in np.flatnonzero(exact * exact_counts):  # Each is a count of its own.
        moved = exact * (1 + _STEP * (np.arange(len(exact)) == k))
        spread = design.problem.likelihood.variances(np.log(exact[k])) ** 0.5
        slopes.append((at(fit.theta, moved) - centre) * (spread / (_STEP * exact[k])))
    return np.array(slopes).reshape(len(slopes), len(centre))


def _blank_kinks(quantities: Quantities, errors: Floats) -> list[Note]:
    fit, marks = quantities.fit, np.zeros(len(errors))
    tied = fit.parameters.predictor.map.tied
    for part in fit.observed() if fit.parameters.predictor.kinked else ():
        gaps = fit.rows.coordinates[part.i] - fit.columns.coordinates[part.j]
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
