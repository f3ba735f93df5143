"""Part of a list of contests, as a table of its own."""

import numpy as np

from egm_core.arrays import Floats
from egm_core.data.forms import Contests
from egm_core.data.table import Table
from egm_core.data.times import Times

_SHARES = np.array([1, 0.5, 0])  # The first player's, for each column of `Meetings.outcomes`.


def with_meetings_before(table: Table, moment: int) -> Table:
    """The contests before one of the distinct times, with only their own players and times."""
    meetings = table.meetings
    assert meetings
    assert meetings.times
    times = meetings.times
    is_earlier = times.of_lines < moment
    if cases := table.weighted_cases:
        kept = is_earlier[cases.rows]
        lines = cases.rows[kept]
        kinds = cases.columns[kept]
        frequencies: Floats = (cases.frequencies[cases.owners] * cases.shares)[kept]
        weights = cases.weights[cases.owners[kept]]
    else:
        lines, kinds = np.nonzero(meetings.outcomes * is_earlier[:, None])
        frequencies = meetings.outcomes[lines, kinds]
        weights = None
    seats = np.append(meetings.first[lines], meetings.second[lines])
    players, seats = np.unique(seats, return_inverse=True)
    first, second = seats.reshape(2, -1)
    covariates = meetings.names, meetings.values[lines], meetings.variables, meetings.baselines
    return Contests(
        tuple(table.rows[k] for k in players.tolist()),
        first,
        second,
        shares=_SHARES[kinds],
        frequencies=frequencies,
        covariates=covariates if meetings.names else None,
        case_weights=weights,
        times=Times(times.labels[:moment], times.values[:moment], times.of_lines[lines]),
        neutral=None if meetings.neutral is None else meetings.neutral[lines],
    ).table()
