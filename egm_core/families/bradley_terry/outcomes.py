"""Counting wins, ties and losses, whichever way they are tabulated."""

from typing import NamedTuple, Self

import numpy as np

from egm_core.arrays import Floats, Indices, ratio, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.meetings import FIRST_WINS, SECOND_WINS, TIE, Meetings
from egm_core.data.weighted_cases import WeightedCases
from egm_core.families.shared.pairs import members_of
from egm_core.model.task import Halves, Outcomes

# The multiple of the first player's advantage in the log chance of a win, a tie and a loss.
SCORES = np.array([0.5, 0.0, -0.5])


def data_in_words(outcomes: str, cases: WeightedCases | None) -> str:
    """For a methods section."""
    return f"{outcomes} with logit chances{', each with its case weight' if cases else ''}"


class Tally(NamedTuple):
    """Each player's record. A tie is half a win."""

    wins: Floats  # (n_players,)
    contests: Floats  # (n_players,)

    @classmethod
    def of(cls, sets: Indices, players: Indices, wins: Floats, n_players: int) -> Self:
        """players[k] won wins[k] of the contests among the set that is numbered sets[k]."""
        contests_of_set = sums(sets, wins, sets.max(initial=0) + 1)
        return cls(sums(players, wins, n_players), sums(players, contests_of_set[sets], n_players))


def meetings_in(pairs: Table) -> Meetings:
    """A table of pairs as meetings with no ties. A pair that has a missing count is left out."""
    wins = pairs.values.reshape(-1, 2)
    known = ~np.isnan(wins).any(axis=1)
    first, second = members_of(pairs)[known].T
    outcomes = np.insert(wins[known], TIE, 0, axis=1)
    return Meetings(first, second, outcomes, values=np.zeros((len(outcomes), 0)))


def halves_of(meetings: Meetings, evenness: float) -> Halves:
    """By meeting, the shared wins, which vary less than their counts suggest.

    `evenness` is the sum over all contests of share * (1 - share). Each tie accounts for 1/4. Of
    uneven shares only the total is known, so it is spread as the meetings have room for it.
    """
    wins, ties, losses = meetings.outcomes.T
    room = ratio(wins * losses, wins + losses)
    of_uneven_shares = max(evenness - ties.sum() / 4, 0)
    return Halves(ties, ties / 4 + of_uneven_shares * room / (room.sum() or 1))


def locate_outcomes(
    meetings: Meetings,
    players: Labels,
    rows: Indices,
    win_columns: Indices,
    tie_column: int | None = None,
) -> Outcomes:
    """Where the task's table counts each contest, so that it can be held out.

    `rows` is each meeting's row, and `win_columns`, (n_meetings, 2), are the columns of its first
    player's wins and its second's. Without a `tie_column`, a tie is split between those two.
    """
    chosen, kinds = meetings.outcomes_in_order(players)
    columns = _columns_of(kinds, win_columns[chosen], tie_column)
    return Outcomes(meetings.outcomes[chosen, kinds], rows[chosen], columns)


def locate_cases(
    cases: WeightedCases, rows: Indices, win_columns: Indices, tie_column: int | None = None
) -> WeightedCases:
    """From the meetings' outcomes to the task's cells. The arguments are `locate_outcomes`'s."""
    return cases._replace(
        owners=np.tile(cases.owners, 2),
        rows=np.tile(rows[cases.rows], 2),
        columns=_columns_of(cases.columns, win_columns[cases.rows], tie_column).ravel(),
        shares=np.tile(cases.shares / 2, 2),
    )


def _columns_of(kinds: Indices, win_columns: Indices, tie_column: int | None) -> Indices:
    """(2, outcomes): the columns that each get half of an outcome."""
    first, second = win_columns.T
    columns = np.array(
        [
            np.where(kinds == SECOND_WINS, second, first),
            np.where(kinds == FIRST_WINS, first, second),
        ]
    )
    if tie_column is not None:
        columns[:, kinds == TIE] = tie_column
    return columns
