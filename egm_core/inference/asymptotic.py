"""Errors from the information matrix, carried through the normalisation by differences."""

from dataclasses import replace
from functools import partial

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.normalisation import Towards
from egm_core.fitted.overdispersion import Spread
from egm_core.inference import caveats
from egm_core.inference.information import Sandwich, Variation, variation_of
from egm_core.inference.passing import passed_through
from egm_core.inference.quantities import Quantities, errors_from, no_errors
from egm_core.inference.scores import are_trials
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.uncertainty import StandardErrors

_STEP = 1e-6  # It leaves a derivative about six digits.
_MOVING = 1e-3  # Far above that error, and far below any real slope.
_KINK = 1e-4  # Smoothing leaves points that coincide closer than this.
# A coefficient's error depends on which cells vary most. With fewer df, a sandwich is too noisy.
_DF_FOR_A_SANDWICH = 200
_BY_LEVERAGE = Note(
    code="sandwich_errors",
    message="The counts are overdispersed and have cell covariates, so the errors are those of a "
    "sandwich corrected for leverage (HC3).",
)
_CLUSTERED = "Only the coefficients have clustered errors. Their intervals are t's, on {} clusters."
_TOO_LARGE = (
    "In so large a layered fit, only the coefficients of cell covariates have errors from the "
    "information matrix. The bootstrap gives the others."
)


def asymptotic(fit: Fit, spread: Spread) -> tuple[StandardErrors, list[Note]]:
    quantities, variation, options = Quantities(fit), variation_of(fit), fit.design.options
    sandwich, notes = None, []
    if options.standard_errors == "robust":
        sandwich, spread = Sandwich(by_leverage=False), Spread()
    elif (
        options.overdispersion == "auto"
        and fit.parameters.predictor.covariates
        and not are_trials(fit.design)  # Their sandwich cannot see that a row's trials clump.
        and (spread.df or 0) >= _DF_FOR_A_SANDWICH
    ):
        sandwich, spread, notes = (
            Sandwich(by_leverage=True),
            spread._replace(factor=1.0),
            [_BY_LEVERAGE],
        )
    if options.clusters:
        found, count = variation.clustered()
        spread = Spread(df=count - 1)
    else:
        found = variation.directions(sandwich)
    along = partial(_along, quantities, variation)
    slopes = passed_through(variation, found.sampled, along)
    slopes = along(found.sampled) if slopes is None else slopes
    deviations = np.vstack([slopes, _of_exact_counts(quantities)])
    errors = errors_from(deviations := deviations * spread.factor**0.5)
    if variation.is_partial:
        errors[~quantities.coefficients] = np.nan
        notes.append(no_errors(_CLUSTERED.format(count) if options.clusters else _TOO_LARGE))
    unidentified = moving_freely(quantities, variation, found.flat)
    notes += _blank_kinks(quantities, errors) + caveats.blank_out(quantities, errors, unidentified)
    return quantities.report(errors, deviations, spread), notes


def moving_freely(quantities: Quantities, variation: Variation, flat: Floats) -> Floats:
    """1 for each estimate that changes along a direction in which the fit does not."""
    moves = np.random.default_rng(0).normal(size=(2, len(flat))) @ flat
    if not moves.any():
        return np.zeros(len(quantities.values))
    slopes = _along(quantities, variation, moves / np.abs(moves).max())
    least = variation.blur * _MOVING * np.maximum(1, np.abs(quantities.values))
    return np.where(np.abs(slopes).max(axis=0) > least, 1.0, 0.0)


def _along(quantities: Quantities, variation: Variation, moves: Floats) -> Floats:
    """The derivative of every estimate along each move."""
    centre = quantities.of(variation.at(0.0))
    centre[np.isinf(centre)], slopes = np.nan, np.empty((len(moves), len(centre)))
    for slope, move in zip(slopes, moves, strict=True):
        quantities.fit.monitor.check_in()  # So that it can be canceled.
        step = _STEP / (np.abs(move).max() or 1)
        slope[:] = (quantities.of(variation.at(step * move)) - centre) / step
    return slopes


def _of_exact_counts(quantities: Quantities) -> Floats:
    """Each count that is fitted exactly varies on its own."""
    fit, exact = quantities.fit, quantities.fit.design.task.exact

    def at(counts: Floats) -> Floats:
        design = replace(fit.design, task=replace(fit.design.task, exact=counts))
        return quantities.of(fit.at(fit.theta, Towards(fit.estimates, False), design=design))

    if not len(counted := np.flatnonzero(exact)):
        return np.zeros((0, len(quantities.values)))
    slopes = np.array(
        [at(exact * (1 + _STEP * (np.arange(len(exact)) == k))) for k in counted]
    ) - at(exact)
    spreads = fit.design.problem.likelihood.variances(np.log(exact[counted])) ** 0.5
    return np.asarray(slopes * (spreads / (_STEP * exact[counted]))[:, None])


def _blank_kinks(quantities: Quantities, errors: Floats) -> list[Note]:
    fit, marks = quantities.fit, np.zeros(len(errors))
    tied = fit.parameters.predictor.map.tied
    for part in fit.observed() if fit.parameters.predictor.kinked and not fit.law else ():
        gaps = fit.rows.coordinates[part.i] - fit.columns.coordinates[part.j]
        touching = part.only(
            (np.linalg.norm(gaps, axis=1) < _KINK) & ((part.i != part.j) | (not tied))
        )
        for side, own, other in ((0, touching.i, touching.j), (1, touching.j, touching.i)):
            points = quantities.points(marks, side)  # Layers may share them, each in turn.
            points[(np.append(own, other) if tied else own) % len(points)] = 1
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
