"""Whether a covariate or the groups matter."""

from egm_core.schema.base import Report


class TermTest(Report):
    """Of one term, given all the others. A small p-value says that it matters."""

    term: str
    """A covariate's name; `groups`, that their means are equal; or `all` of a side's covariates."""
    statistic: float
    df: int
    """How many parameters the term has."""
    p_value: float
    method: str
    """Such as `wald` or `permutation`."""
