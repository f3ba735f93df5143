"""Contests as one row for each set of players who met, and one column for each player."""

from dataclasses import replace

import numpy as np

from egm_core.arrays import Floats, Indices, sums
from egm_core.data import Table
from egm_core.data.meetings import Meetings
from egm_core.families.bradley_terry.notes import missing_wins_notes, no_maximum_notes
from egm_core.families.bradley_terry.outcomes import (
    Tally,
    data_in_words,
    halves_of,
    locate_cases,
    locate_outcomes,
    meetings_in,
)
from egm_core.families.bradley_terry.tabulation import Tabulation
from egm_core.families.shared.pairs import (
    PairView,
    SetView,
    centred_category_effects,
    find_pairs,
    pairs_of,
    task_for_sets,
)
from egm_core.fitted.fit import Fit
from egm_core.model.points import COLUMNS
from egm_core.model.task import Halves, Outcomes
from egm_core.schema.base import Note


class BySet(SetView, Tabulation):
    """Choices or rankings. A cell is how often its player was chosen from its set."""

    def __init__(self, sets: Table) -> None:
        self._sets = sets
        known = sets.only(~np.isnan(sets.values))
        self.tally = Tally.of(known.row_index, known.column_index, known.values, len(sets.columns))
        self.task = replace(
            task_for_sets(sets, "player"),
            samplings=("rows", "poisson"),
            keeps_empty_columns=True,
            singly=True,
            weighted_cases=sets.weighted_cases,
            words=data_in_words("choices from sets", sets.weighted_cases),
        )

    def abilities(self, fit: Fit) -> Floats:
        return centred_category_effects(fit)

    def leagues(self, fit: Fit) -> Indices:
        return fit.parts[COLUMNS]

    def notes(self, fit: Fit) -> list[Note]:
        """Leagues need none: they are parts of the table, which any fit's notes point out."""
        players = self._sets.columns
        escaping = np.zeros(len(players), dtype=bool)
        for escape in fit.design.problem.escapes.values():
            escaping[fit.design.columns.kept] |= escape.columns
        return missing_wins_notes(self._sets) + no_maximum_notes(fit, players, self.tally, escaping)


class ByPair(PairView, BySet):
    """Every set is a pair. A cell is its player's wins over the other, with ties as halves."""

    def __init__(self, square: Table) -> None:
        super().__init__(pairs_of(square))
        self._meetings = meetings = square.meetings  # A matrix of wins has none.
        cases = square.weighted_cases
        self.task = replace(
            self.task,
            halves=self._halves(square.evenness),
            list_outcomes=self._list_outcomes,
            singly=meetings is not None,
            weighted_cases=cases and meetings and locate_cases(cases, *self._places(meetings)),
            words=data_in_words("outcomes of contests", cases),
        )

    def _halves(self, evenness: float) -> Halves:
        """Those of each pair's meetings, added up."""
        n_pairs = len(self._sets.rows)
        if not self._meetings:
            return Halves(np.zeros(n_pairs), np.zeros(n_pairs))
        rows = find_pairs(self._sets, self._meetings.first, self._meetings.second)
        halves = halves_of(self._meetings, evenness)
        return Halves(sums(rows, halves.ties, n_pairs), sums(rows, halves.evenness, n_pairs))

    def _list_outcomes(self) -> Outcomes:
        meetings = self._meetings or meetings_in(self._sets)
        return locate_outcomes(meetings, self._sets.columns, *self._places(meetings))

    def _places(self, meetings: Meetings) -> tuple[Indices, Indices]:
        """Each meeting's row, and the columns of its two players' wins."""
        rows = find_pairs(self._sets, meetings.first, meetings.second)
        return rows, np.column_stack([meetings.first, meetings.second])
