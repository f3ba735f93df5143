"""Ties that are counted as half a win each, and so vary less than the counts suggest."""

import numpy as np

from egm_core.arrays import Floats, ratio, sums
from egm_core.data import Table
from egm_core.model.task import Halves


def of_meetings(table: Table, outcomes: Floats) -> Halves:
    """Of uneven shares only the total is kept. It is spread as the meetings have room for it."""
    won, ties, lost = outcomes.T
    room, rest = ratio(won * lost, won + lost), max(table.evenness - ties.sum() / 4, 0)
    return Halves(ties, ties / 4 + rest * room / (room.sum() or 1))


def of_pairs(table: Table, pairs: Table) -> Halves:
    """The same for each pair, whoever was named first."""
    size, n = len(pairs.rows), np.int64(len(pairs.columns))
    if not table.meetings:
        return Halves(np.zeros(size), np.zeros(size))
    first, second, outcomes, _, _ = table.meetings
    keys = pairs.column_index[::2] * n + pairs.column_index[1::2]
    rows = keys.searchsorted(np.minimum(first, second) * n + np.maximum(first, second))
    return Halves(*(sums(rows, own, size) for own in of_meetings(table, outcomes)))
