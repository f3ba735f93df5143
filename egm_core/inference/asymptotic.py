"""Errors from the information matrix, carried through the normalisation by differences."""

import copy
from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats
from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import dispersions, quantile
from egm_core.inference import caveats
from egm_core.inference.bias import allowing_for_bias
from egm_core.inference.line_jackknife import jackknife_moves, resting_on_one_line
from egm_core.inference.ordination import jackknifed_sides
from egm_core.inference.own_effects import of_own_effects
from egm_core.inference.pair_matrix import add_matrix_figures
from egm_core.inference.quantities import Quantities, errors_from, no_errors
from egm_core.inference.shortcut import passed_through
from egm_core.inference.slopes import STEP, slopes_along
from egm_core.inference.unexplained import allowing_for_unexplained
from egm_core.inference.unidentified import unidentified_estimates
from egm_core.inference.variability import Variability
from egm_core.inference.variation import Variation
from egm_core.inference.variation.base import JointVariation
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted
from egm_core.schema.uncertainty import Noise, StandardErrors

_KINK = 1e-4  # Smoothing leaves points that coincide closer than this.
_CLUSTERED = "Only the coefficients have clustered errors. Their intervals are t's, on {} clusters."
_TOO_LARGE = (
    "In so large a layered fit, only the coefficients of cell covariates have errors from the "
    "information matrix. The bootstrap gives the others."
)


def asymptotic(fit: Fit, noise: Noise) -> tuple[StandardErrors, list[Note]]:
    """The errors and intervals of every estimate, and notes on those that have none."""
    return errors_under(Variability(fit, noise))


def errors_under(variability: Variability) -> tuple[StandardErrors, list[Note]]:
    """As `asymptotic`, with whatever the tests have computed already."""
    quantities = Quantities(variability.fit, with_matrix=False)
    variation = variability.variation
    options = variability.fit.design.options
    found, noise = variability.spread
    notes = []
    slopes = passed_through(quantities, variation, found)
    if slopes is None and found.is_by_line and not variation.is_partial:
        return errors_under(Variability(variability.fit, variability.noise, by_line=False))
    if slopes is None:
        slopes = slopes_along(quantities, variation, found.sampled)
    # A total that is fitted exactly has no residual, so even robust errors take the noise's word.
    of_exact = _of_exact_counts(quantities, variability.noise)
    of_effects = of_own_effects(quantities, variation, variability.noise)
    deviations = np.vstack([slopes, of_exact, of_effects, of_own_answers(quantities, variation)])
    errors = errors_from(deviations)
    if variation.is_partial:
        errors[~quantities.coefficients] = np.nan
        n_clusters = int(noise.df or 0) + 1
        notes.append(no_errors(_CLUSTERED.format(n_clusters) if options.clusters else _TOO_LARGE))
    widening, of_weights = _by_whole_lines(quantities, variation, errors, noise)
    notes += of_weights
    unidentified = unidentified_estimates(quantities, variation, found.flat)
    notes += _blank_kinks(quantities, errors) + caveats.blank_out(quantities, errors, unidentified)
    by_line = slice(found.whole, len(slopes)) if found.is_by_line else slice(0)
    intervals = allowing_for_bias(
        quantities, variation, errors * widening, deviations, noise, by_line
    )
    errors, deviations, intervals = allowing_for_unexplained(
        quantities, variation, errors, deviations, noise, intervals
    )
    reported = quantities.report(errors, deviations, noise, intervals)
    add_matrix_figures(reported, variability)
    return reported, notes


def _by_whole_lines(
    quantities: Quantities, variation: Variation, errors: Floats, noise: Noise
) -> tuple[Floats, list[Note]]:
    """Give a constrained map's weights their jackknife's errors, in place.

    It returns what to widen each interval by, for Student's t on the lines' df, and any notes.
    """
    fit = quantities.fit
    options = fit.design.options
    widening = np.ones(len(errors))
    notes = []
    for side in jackknifed_sides(fit):
        assert isinstance(variation, JointVariation)
        assert side.axis.covariates
        weights = quantities.weights(side.name)
        deviations = slopes_along(quantities, variation, jackknife_moves(variation, side))
        errors[weights] = errors_from(deviations[:, weights])
        student = quantile(Noise(df=side.spare_lines), options.confidence)
        widening[weights] = student / quantile(noise, options.confidence)

        is_lost = np.zeros(len(side.axis.covariates.names), dtype=bool)
        is_lost[side.axis.independent] = resting_on_one_line(side)
        if is_lost.any():
            errors[quantities.weights(side.name, is_lost)] = np.nan
            names = quoted([side.axis.covariates.names[k] for k in np.flatnonzero(is_lost)])
            message = f"A weight that rests on a single {side.axis.noun} has no error: {names}."
            notes.append(no_errors(message))
    return widening, notes


def of_own_answers(quantities: Quantities, variation: Variation) -> Floats:
    """What its own answers leave unknown of each row's point, if the directions lack that."""
    own = variation.own_deviations()
    deviations = np.zeros((len(own), len(quantities.values)))
    if len(own):
        quantities.points(deviations, 0)[:, quantities.fit.design.rows.kept] = own
    return deviations


def _of_exact_counts(quantities: Quantities, noise: Noise) -> Floats:
    """Each count that is fitted exactly varies on its own."""
    fit = quantities.fit
    exact = fit.design.task.exact

    def at(counts: Floats) -> Floats:
        recounted = copy.copy(fit)
        recounted.design = replace(fit.design, task=replace(fit.design.task, exact=counts))
        return quantities.of(recounted)

    if not len(counted := np.flatnonzero(exact)):
        return np.zeros((0, len(quantities.values)))
    slopes = np.array(
        [at(exact * (1 + STEP * (np.arange(len(exact)) == k))) for k in counted]
    ) - at(exact)
    likelihood = fit.design.problem.likelihood
    variances = likelihood.variances(np.log(exact[counted]))
    spreads = np.sqrt(variances * dispersions(noise, likelihood, exact[counted]))
    return np.asarray(slopes * (spreads / (STEP * exact[counted]))[:, None])


def _blank_kinks(quantities: Quantities, errors: Floats) -> list[Note]:
    """Set to NaN, in place, the errors of points that coincide under a distance."""
    fit = quantities.fit
    marks = np.zeros(len(errors))
    tied = fit.parameters.predictor.map.tied
    for part in fit.observed() if fit.parameters.predictor.kinked and not fit.law else ():
        gaps = fit.rows.coordinates[part.i] - fit.columns.coordinates[part.j]
        touching = part.only(
            (np.linalg.norm(gaps, axis=1) < _KINK) & ((part.i != part.j) | (not tied))
        )
        for side, lines, other in ((0, touching.i, touching.j), (1, touching.j, touching.i)):
            points = quantities.points(marks, side)  # Layers may share them, each in turn.
            points[(np.append(lines, other) if tied else lines) % len(points)] = 1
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
