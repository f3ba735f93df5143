"""The options that leave out lines which would otherwise be refused."""

import numpy as np

from egm_core.arrays import Mask
from egm_core.data import checks
from egm_core.data.reading.frame import Column, joined
from egm_core.data.reading.layouts.covariates import gaps_in
from egm_core.data.reading.layouts.roles import Roles

INCOMPLETE = "lacks a covariate, a weight or a group"


def incomplete_lines(roles: Roles) -> Mask:
    """Those that `skip_incomplete` leaves out."""
    gaps = np.zeros(len(roles.frame.lines), dtype=bool)
    if roles.options.skip_incomplete:
        for column in roles["covariates"] + roles["case_weight"] + roles["group"]:
            gaps |= gaps_in(roles, column)
    return gaps


def skip_incomplete(roles: Roles) -> None:
    roles.skip_lines(incomplete_lines(roles), INCOMPLETE, "incomplete_skipped")


def skip_self_pairs(roles: Roles, first: list[Column], second: list[Column]) -> None:
    if roles.options.skip_self_pairs:
        (firsts, i), (seconds, j) = joined(first), joined(second)
        is_same = checks.positions(firsts, seconds)[i] == j
        roles.skip_lines(is_same, "pairs a label with itself", "self_pairs_skipped")
