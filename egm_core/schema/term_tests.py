"""Whether a covariate or the groups matter."""

from typing import Literal

from egm_core.schema.base import Report

Whose = Literal["rows", "columns", "cells"] | None

ALL = "all"  # The term of a side's covariates together.
LEVEL = 0.05  # A term whose p-value is no higher is said to matter.


class TermTest(Report):
    """Of one term, given all the others. A small p-value says that it matters."""

    term: str
    """A covariate's name; `groups`, that their means are equal; or `all` of a side's covariates."""
    statistic: float
    df: int
    """How many parameters the term has."""
    p_value: float
    method: str
    """Such as `wald`, `two_step` or `permutation`."""
    side: Whose = None
    """Whose covariate it is, in a map or a model of cells. A name that two share ends in it."""

    @property
    def is_joint(self) -> bool:
        return self.term in (ALL, f"{ALL} ({self.side})") and self.side != "cells"

    @property
    def is_of_groups(self) -> bool:
        return self.term == "groups" and self.side is None
