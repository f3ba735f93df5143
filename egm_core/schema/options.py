"""How to fit, whatever the family."""

from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from egm_core.schema import limits
from egm_core.schema.base import Label, Strict, one_message

Sampling = Literal["poisson", "multinomial", "rows", "columns"]
EstimatorName = Literal["maximum_likelihood", "penalized"]


class Options(Strict):
    """How to search for the optimum, and how to report it."""

    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)] = 0
    """Seeds the random starts. The same request gives the same digits."""
    starts: Annotated[
        Literal["auto"] | Annotated[int, Field(strict=True, ge=1, le=limits.MAX_STARTS)],
        one_message(f"Give 'auto' or a whole number from 1 to {limits.MAX_STARTS}"),
    ] = "auto"
    """The number of starts. 'auto' goes on until they agree or the work allowed is spent."""
    penalty: Annotated[
        Literal["auto"] | Annotated[float, Field(strict=True, ge=0, le=limits.MAX_COUNT)],
        one_message(f"Give 'auto' or a number from 0 to {limits.MAX_COUNT:g}"),
    ] = "auto"
    """Ridge on the coordinates; 0 is maximum likelihood. 'auto' adds one if no maximum exists."""
    max_iterations: Annotated[int, Field(strict=True, ge=1, le=limits.MAX_ITERATIONS)] = 2_000
    """The most iterations for any one start."""
    time_limit: Annotated[float, Field(strict=True, gt=0)] | None = None
    """Seconds after which the best point so far is returned. A large fit stops in time for it."""
    threads: Annotated[
        Literal["auto"] | Annotated[int, Field(strict=True, ge=1, le=1_024)],
        one_message("Give 'auto' or a whole number from 1 to 1024"),
    ] = "auto"
    """Threads for a large table; 'auto' takes the idle cores. The digits do not depend on it."""
    weighting: Literal["marginal", "uniform"] = "marginal"
    """The weights that centre and scale the map. They never change the fitted values."""
    sampling: Sampling | None = None
    """Which totals were fixed by design; by default the family's own scheme, else 'poisson'."""
    standard_errors: Literal["asymptotic", "jackknife", "bootstrap"] | None = None
    """From the information matrix, from leaving out each count, or from simulated tables."""
    replicates: Annotated[int, Field(strict=True, ge=20, le=limits.MAX_REPLICATES)] = 200
    """The number of tables that the bootstrap simulates."""
    confidence: Annotated[float, Field(strict=True, ge=0.5, le=0.9999)] = 0.95
    """The level of the intervals."""
    overdispersion: StrictBool = False
    """Multiply asymptotic variances by Pearson's chi-square over its df."""
    folds: Annotated[int, Field(strict=True, ge=2, le=100)] | None = None
    """Report the held-out deviance of a cross-validation with this many folds."""
    nested: StrictBool = False
    """Fit each smaller number of dimensions first, so that the deviance is no worse."""
    positive_labels: list[Label | None] = []
    """For each axis in turn, a row (else a column) to put on its positive side."""

    @model_validator(mode="after")
    def _overdispersion_applies(self) -> Self:
        if self.overdispersion and self.standard_errors != "asymptotic":
            raise ValueError("overdispersion needs standard_errors to be 'asymptotic'")
        return self

    @property
    def resamples(self) -> bool:
        return self.standard_errors in ("jackknife", "bootstrap")
