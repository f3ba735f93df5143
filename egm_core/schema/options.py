"""How to fit, whatever the family."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, model_validator

from egm_core.schema import limits
from egm_core.schema.base import GivenTime, Label, Strict, one_message

Sampling = Literal["poisson", "multinomial", "rows", "columns"]
Cluster = Literal["pair", "unordered_pair", "row", "column", "layer"]
EstimatorName = Literal["maximum_likelihood", "penalized", "marginal", "conditional"]


class Options(Strict):
    """How to search for the optimum, and how to report it."""

    seed: Annotated[int, Field(strict=True, ge=0, lt=2**63)] = 0
    """Seeds the random starts. The same request gives the same digits."""
    starts: Annotated[
        Literal["auto"] | Annotated[int, Field(strict=True, ge=1, le=limits.MAX_STARTS)],
        one_message(f"Give 'auto' or a whole number from 1 to {limits.MAX_STARTS}"),
    ] = "auto"
    """The number of starts. 'auto' goes on until they agree or the work allowed is spent."""
    estimator: Literal["auto", "maximum_likelihood", "penalized", "marginal"] = "auto"
    """'auto' suits it to the data, unless a number in penalty decides it."""
    penalty: Annotated[
        Literal["auto"] | Annotated[float, Field(strict=True, ge=0, le=limits.MAX_COUNT)],
        one_message(f"Give 'auto' or a number from 0 to {limits.MAX_COUNT:g}"),
    ] = "auto"
    """Ridge on the coordinates; 0 is maximum likelihood. 'auto' chooses one if needed."""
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
    standard_errors: Literal["asymptotic", "robust", "jackknife", "bootstrap"] | None = None
    """From the information matrix or its sandwich, from leaving counts out, or by simulation."""
    clusters: Annotated[
        list[Cluster],
        Field(max_length=3),
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    ] = []
    """For robust errors of cell covariates: what the cells that may be dependent have in common."""
    replicates: Annotated[int, Field(strict=True, ge=20, le=limits.MAX_REPLICATES)] = 200
    """The number of tables that the bootstrap simulates."""
    confidence: Annotated[float, Field(strict=True, ge=0.5, le=0.9999)] = 0.95
    """The level of the intervals."""
    overdispersion: Annotated[
        Literal["auto"] | StrictBool, one_message("Give 'auto', true or false")
    ] = "auto"
    """'auto' estimates the noise if need be. True scales it by Pearson's chi-square over df."""
    folds: Annotated[int, Field(strict=True, ge=2, le=100)] | None = None
    """Report the held-out deviance of a cross-validation with this many folds."""
    backtest_from: GivenTime | None = None
    """Forecast each contest from this time on, from earlier ones alone, and report how well."""
    permutations: Annotated[int, Field(strict=True, ge=0, le=limits.MAX_PERMUTATIONS)] = 999
    """For the tests of covariates that a map's points follow exactly. 0 turns those off."""
    plausible_values: Annotated[int, Field(strict=True, ge=0, le=limits.MAX_PLAUSIBLE_VALUES)] = 0
    """So many draws from each row's posterior, under the marginal estimator."""
    nested: StrictBool = False
    """Fit each smaller number of dimensions first, and test the last axis against noise."""
    positive_labels: list[Label | None] = []
    """For each axis in turn, a row (else a column) to put on its positive side."""

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.overdispersion is True and self.standard_errors == "robust":
            raise ValueError("Robust errors allow for overdispersion already. Leave that out")
        if self.clusters and self.standard_errors != "robust":
            raise ValueError("`clusters` needs `standard_errors` to be 'robust'")
        if 0 < self.permutations < limits.MIN_PERMUTATIONS:
            raise ValueError(
                f"No test can reach 5% with under {limits.MIN_PERMUTATIONS} `permutations`. Give "
                "more, or 0 for no tests"
            )
        if self.estimator == "maximum_likelihood" and self.penalty not in ("auto", 0):
            raise ValueError(
                "Maximum likelihood has no penalty. Leave `penalty` or `estimator` out"
            )
        if self.estimator == "penalized" and self.penalty == 0:
            raise ValueError(
                "A penalized fit needs a penalty above 0. Leave `penalty` or `estimator` out"
            )
        return self

    @property
    def resamples(self) -> bool:
        return self.standard_errors in ("jackknife", "bootstrap")
