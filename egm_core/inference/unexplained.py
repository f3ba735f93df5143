"""Errors and intervals that allow for a random effect which the fit leaves out."""

import numpy as np
from scipy.special import stdtrit

from egm_core.arrays import Floats, ratio
from egm_core.fitted.noise import quantile
from egm_core.fitted.unexplained import Unexplained
from egm_core.inference.quantities import Intervals, Quantities, errors_from
from egm_core.inference.variation import Variation
from egm_core.schema.uncertainty import Noise

_MOST_DF = 1e6  # Student's t is then the normal.


def allowing_for_unexplained(
    quantities: Quantities,
    variation: Variation,
    errors: Floats,
    deviations: Floats,
    noise: Noise,
    intervals: Intervals,
) -> tuple[Floats, Floats, Intervals]:
    """The errors, deviations and intervals, whichever way the counts' own errors were found."""
    fit = quantities.fit
    unexplained = fit.unexplained
    if not (unexplained and unexplained.df):
        return errors, deviations, intervals
    # The estimates that these moves reach are linear in them.
    moved = np.array([quantities.of(variation.at(move)) for move in unexplained.moves])
    slopes = np.nan_to_num(moved - quantities.of(variation.unmoved))
    exposures = errors_from(slopes) ** 2
    added = unexplained.variance * exposures
    variances = errors**2 + added

    confidence = fit.design.options.confidence
    df = degrees_of_freedom(unexplained, exposures, variances, noise)
    centres = intervals.centres
    arms = (np.array([intervals.lower, intervals.upper]) - centres) / quantile(noise, confidence)
    below, above = np.sqrt(arms**2 + added) * stdtrit(df, (1 + confidence) / 2)
    averaged = Intervals(centres, centres - below, centres + above)
    factors = np.where(exposures > 0, unexplained.attenuation, 1)
    unflattened = Intervals(*(factors * figures for figures in averaged))
    deviations = np.vstack([deviations, slopes * unexplained.variance**0.5])
    return np.sqrt(variances), deviations, averaged.holding(unflattened)


def degrees_of_freedom(
    unexplained: Unexplained, exposures: Floats, variances: Floats, noise: Noise
) -> Floats:
    """Satterthwaite's, for estimates that have these variances in all.

    `exposures` are what each variance gains from a unit of the unexplained one.
    """
    doubts = exposures * unexplained.variance_error
    df = ratio(2 * variances**2, doubts**2, _MOST_DF).clip(unexplained.df, _MOST_DF)
    return np.asarray(np.minimum(df, noise.df or _MOST_DF))
