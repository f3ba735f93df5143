"""Whether the counts vary more than the model says, and what that does to the variances."""

from typing import NamedTuple

from scipy.special import chdtrc, ndtri, stdtrit

from egm_core.fitted.fit import Fit
from egm_core.schema.base import Note
from egm_core.schema.uncertainty import Overdispersion

LEVEL = 0.01  # A test that rejects at 5% would widen one interval in twenty for nothing.


class Spread(NamedTuple):
    factor: float = 1.0  # On the variances.
    df: int | None = None  # If it is Pearson's, and so is uncertain itself.

    def widening(self, tail: float) -> float:
        """Student's quantile over the normal one."""
        return float(stdtrit(self.df, tail) / ndtri(tail)) if self.df else 1.0


def measure(fit: Fit, pearson: float, df: int) -> Overdispersion | None:
    if not (df and fit.design.problem.can_clump):
        return None
    # A penalty leaves some of its parameters' df in the residuals, so the test allows for them all.
    held = int((fit.kernel.layout.ridge > 0).sum()) if fit.penalty else 0
    p_value = chdtrc(df + held, pearson / fit.translation.spread(fit))
    return Overdispersion(ratio=pearson / df, p_value=p_value)


def spread(fit: Fit, measured: Overdispersion | None, df: int) -> Spread:
    if not (wanted := fit.design.options.overdispersion):
        return Spread()
    if measured and (wanted is True or is_found(fit, measured)):
        return Spread(measured.ratio, df)
    return Spread(fit.translation.spread(fit))


def is_found(fit: Fit, measured: Overdispersion) -> bool:
    return measured.p_value < LEVEL and not fit.design.problem.likelihood.estimated


def notes(fit: Fit, measured: Overdispersion | None) -> list[Note]:
    likelihood = fit.design.problem.likelihood
    if likelihood.estimated and not likelihood.dispersion:
        message = "The counts vary no more than Poisson counts do, so this is the Poisson fit."
        return [Note(code="no_overdispersion", message=message)]
    if not (measured and is_found(fit, measured)):
        return []
    outcome = (
        "Standard errors and comparisons allow for that."
        if fit.design.options.overdispersion
        else "With overdispersion off, standard errors do not allow for that."
    )
    message = (
        f"Pearson's chi-square is {measured.ratio:.3g} times its df: the counts are clumped, or "
        f"the model lacks something. {outcome}"
    )
    return [Note(code="overdispersed", message=message)]
