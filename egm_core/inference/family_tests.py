"""Wald tests of the covariates that a family fits in a term of its own, as for contests."""

from collections.abc import Iterator

import numpy as np

from egm_core.inference.quantities import errors_from
from egm_core.inference.unexplained import degrees_of_freedom
from egm_core.inference.variability import Variability
from egm_core.inference.wald import wald_test
from egm_core.schema.term_tests import TermTest


def family_tests(variability: Variability) -> Iterator[TermTest]:
    """They allow for a random effect that the fit leaves out, as the errors do."""
    fit = variability.fit
    unexplained = fit.unexplained
    for name, side, positions in fit.translation.view.tested_terms(fit):
        directions, noise = variability.spread
        deviations = directions.sampled[:, positions]
        noise_df = noise.df
        if unexplained and unexplained.df:
            moves = unexplained.moves[:, positions]
            deviations = np.vstack([deviations, moves * unexplained.variance**0.5])
            exposures = errors_from(moves) ** 2
            variances = errors_from(deviations) ** 2
            noise_df = degrees_of_freedom(unexplained, exposures, variances, noise).min()
        if test := wald_test(name, variability.variation.origin[positions], deviations, noise_df):
            yield test.model_copy(update={"side": side})
