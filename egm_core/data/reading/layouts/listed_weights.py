"""The role `case_weight` in a list of contests or rankings."""

from egm_core.arrays import Floats
from egm_core.data.reading.layouts.roles import Roles
from egm_core.schema import limits


def weights_of_lines(roles: Roles) -> Floats | None:
    """One for each of the frame's lines, if a column has the role."""
    if not (columns := roles["case_weight"]):
        return None
    weights: Floats = roles.numbers(columns)[0]
    if (bad := ~((weights >= 0) & (weights <= limits.MAX_COUNT))).any():
        cause = (
            f"is no case weight. Give a number from 0 to {limits.MAX_COUNT:g}; 0 leaves the line "
            "out"
        )
        raise roles.fault(columns[0], int(bad.argmax()), cause)
    return weights
