"""The estimates that a model adds to its points, such as a home advantage or a group's gap."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from egm_core.analysis.result import Result
from egm_core.output.listings import Listing, value_at
from egm_core.schema.wording import Single

Path = Sequence[str | int]  # From the result, and alike from its errors and their limits.

_SKEW = Single("skew_association", "strength of the skew")
_THETA = Single("dispersion", "negative binomial's theta")


class Estimate(NamedTuple):
    """Beside an error or another limit, a limit that is None is infinite."""

    name: str
    value: float
    error: float | None = None
    lower: float | None = None
    upper: float | None = None


def estimate_at(result: Result, name: str, path: Path) -> Estimate | None:
    errors = result.standard_errors
    sources = (errors, errors.lower, errors.upper) if errors else ()
    if (value := value_at(result, path)) is None:
        return None
    return Estimate(name, value, *(value_at(source, path) for source in sources))


def singles(result: Result) -> Iterator[tuple[Single, Estimate]]:
    """Those that are one number, but for the drift."""
    for single in result.details.singles if result.details else ():
        if estimate := estimate_at(result, single.name, ("details", single.field)):
            yield single, estimate
    if estimate := estimate_at(result, _SKEW.name, ("skew", "association")):
        yield _SKEW, estimate
    if result.dispersion:
        yield _THETA, Estimate(_THETA.name, result.dispersion)


def drift(result: Result) -> Estimate | None:
    if not result.history or result.drift is None:
        return None
    return Estimate("drift", result.drift, None, *result.history.drift_limits or ())


def by_field(result: Result) -> list[tuple[str, Estimate]]:
    """All that are one number, each with the name of its field in the result."""
    found = [(single.field, estimate) for single, estimate in singles(result)]
    return found + [("drift", estimate) for estimate in filter(None, [drift(result)])]


def single_listings(result: Result) -> Iterator[Listing]:
    """One, if the fit has any estimate that is one number."""
    estimates = [estimate for _, estimate in by_field(result)]
    if not estimates:
        return
    names, *figures = map(list, zip(*estimates, strict=True))
    headings = "estimate", "estimate se", "estimate lower", "estimate upper"
    columns = {
        heading: values
        for heading, values in zip(headings, figures, strict=True)
        if any(value is not None for value in values)
    }
    yield Listing("terms", names, columns, has_own_units=True)
