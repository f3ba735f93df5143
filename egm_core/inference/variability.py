"""How a fit would vary under the noise that its options name. Errors and tests share the work."""

from functools import cached_property
from typing import NamedTuple

from egm_core.fitted.fit import Fit
from egm_core.fitted.noise import is_a_multiple, model_noise
from egm_core.inference import fillings
from egm_core.inference.by_case import sandwich_by_case
from egm_core.inference.clusters import clustered
from egm_core.inference.lightening import lightened
from egm_core.inference.variation import Variation, variation_of
from egm_core.inference.variation.base import JointVariation
from egm_core.kernels.directions import Directions
from egm_core.schema.uncertainty import Noise


class Spread(NamedTuple):
    directions: Directions  # Their outer products add up to the parameters' covariance.
    noise: Noise  # That which they stand for. It has the df of Student's t.


class Variability:
    """Nothing is computed until it is asked for, and then only once."""

    def __init__(
        self, fit: Fit, noise: Noise, *, only_coefficients: bool = False, by_line: bool = True
    ) -> None:
        self.fit = fit
        self.noise = noise
        self._only_coefficients = only_coefficients
        self._by_line = by_line

    @cached_property
    def variation(self) -> Variation:
        light = lightened(self.fit, self.noise)
        self.fit.monitor.check_in()  # A refit that the time limit cut short must not be kept.
        return variation_of(light, by_line=self._by_line, only_coefficients=self._only_coefficients)

    @cached_property
    def spread(self) -> Spread:
        options = self.fit.design.options
        likelihood = self.fit.design.problem.likelihood
        variation = self.variation
        noise = self.noise
        if self.fit.design.problem.walk:  # Its variation has the noise in it.
            return Spread(variation.directions(), noise)
        if options.clusters:
            assert isinstance(variation, JointVariation)
            found, count = clustered(variation)
            return Spread(found, Noise(df=count - 1))
        if self.fit.design.task.weighted_cases:
            assert isinstance(variation, JointVariation)
            return Spread(sandwich_by_case(variation), noise)
        if options.standard_errors == "robust":
            found = variation.directions(fillings.of_residuals(self.fit))
            return Spread(found, model_noise(likelihood))
        if not is_a_multiple(noise, likelihood):
            return Spread(variation.directions(fillings.of_noise(self.fit, noise)), noise)
        found = variation.directions()
        return Spread(found._replace(sampled=found.sampled * noise.factor**0.5), noise)
