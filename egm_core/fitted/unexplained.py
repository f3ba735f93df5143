"""What covariates leave unexplained of each line, if all of that line's observations share it."""

from typing import NamedTuple

from egm_core.arrays import Floats
from egm_core.schema.uncertainty import Noise


class Unexplained(NamedTuple):
    """A random effect that the fit leaves out, and that its errors must allow for."""

    # (any, parameters). Their outer products are what a variance of 1 adds to the covariance.
    moves: Floats
    variance: float  # On the scale of the fit's own parameters.
    variance_error: float
    df: int  # The lines, less what their covariates take. With none, the variance is unknown.
    # Averaging over the effect flattens the chances, and so divides the parameters by this.
    attenuation: float
    noise: Noise  # That of the counts, once the effect is taken out.

    @property
    def unflattened_variance(self) -> float | None:
        """On the scale of one line's own chances."""
        return self.variance * self.attenuation**2 if self.df else None
