"""Abilities that move. Each tabulation then takes a player at one time for a player of its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.data.meetings import Meetings
from egm_core.families.bradley_terry.by_meeting import ByMeeting, effects_only
from egm_core.families.bradley_terry.by_set import BySet
from egm_core.families.bradley_terry.meeting_design import MeetingDesign
from egm_core.families.bradley_terry.notes import redundancy_notes
from egm_core.families.shared.pairs import empty_placement, task_for_sets
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Lines
from egm_core.model.design import Design
from egm_core.model.points import COLUMNS
from egm_core.model.task import BuildTerm
from egm_core.model.terms import effects, strengths
from egm_core.model.terms.moving_strengths import MovingStrengths
from egm_core.model.timeline import Source, Timeline, timeline_of
from egm_core.schema.base import Note


def _at_last(timeline: Timeline, abilities: Floats) -> Floats:
    """Each player's, from the entries', measured from the newcomers' mean."""
    firsts, lasts = timeline.ends()
    origin = abilities[firsts[firsts >= 0]].mean()
    return np.where(lasts >= 0, abilities[lasts] - origin, np.nan)


def _of_entries(timeline: Timeline, estimates: Estimates) -> Floats:
    """From a fit of any model, by label. A player whom it lacks starts at 0."""
    found = positions(timeline.labels, estimates.rows.labels)[timeline.owners]
    abilities: Floats = np.nan_to_num(np.append(estimates.rows.effects[:, 0], 0))[found]
    if history := estimates.reports.get("history"):
        nearest = timeline.nearest(history.labels, history.times)
        abilities = np.where(nearest >= 0, np.array(history.coordinates)[nearest, 0], abilities)
    return abilities


def _one_league(timeline: Timeline) -> Indices:
    """All newcomers have one law, and that puts every player on one scale."""
    return np.where(timeline.ends()[1] >= 0, 0, -1)


class MovingMeetings(ByMeeting):
    def __init__(
        self, square: Table, drift: float | None, *, order_effect: bool, davidson: bool
    ) -> None:
        meetings = square.meetings
        assert meetings
        assert meetings.times
        self._timeline, entries = timeline_of(
            square.rows,
            np.append(meetings.first, meetings.second),
            meetings.times._replace(of_lines=np.tile(meetings.times.of_lines, 2)),
            Source(strengths.NAME, side=None),
            drift,
        )
        self._first, self._second = entries.reshape(2, -1)
        super().__init__(square, meetings, order_effect=order_effect, davidson=davidson)
        self.task = replace(self.task, timeline=self._timeline)

    def _lay_out(self, square: Table, meetings: Meetings) -> tuple[Indices, MeetingDesign]:
        between_entries = meetings._replace(first=self._first, second=self._second)
        n_entries = len(self._timeline.owners)
        design = MeetingDesign(
            between_entries, n_entries, None, order_effect=self._order_effect, is_held=True
        )
        return _one_league(self._timeline), design

    def _term(self, pairings: strengths.Pairings) -> BuildTerm:
        between_entries = pairings._replace(first=self._first, second=self._second)
        return partial(MovingStrengths.build, between_entries)

    def absent(self) -> Mask:
        return self._timeline.absent

    def notes(self, fit: Fit) -> list[Note]:
        return list(redundancy_notes(self._design.redundant))

    def _reported_abilities(self, parameters: Floats) -> Floats:
        return _at_last(self._timeline, parameters)

    def _abilities_from(self, estimates: Estimates) -> Floats:
        return _of_entries(self._timeline, estimates)


class MovingSets(BySet):
    """Its task's columns are the entries."""

    def __init__(self, sets: Table, drift: float | None) -> None:
        super().__init__(sets)
        assert sets.times
        known = sets.only(~np.isnan(sets.values))
        source = Source(effects.NAMES[COLUMNS], COLUMNS)
        self._timeline, entries = timeline_of(
            sets.columns, known.column_index, sets.times.only(known.row_index), source, drift
        )
        # Padded, to sort as numbers do.
        self._entries = tuple([f"{k:08}" for k in range(len(self._timeline.owners))])
        table = Table(
            sets.rows,
            self._entries,
            known.row_index,
            entries.astype(np.int32),
            known.values,
            "missing",
        )
        by_entry = task_for_sets(table, "player").table
        self.task = replace(self.task, table=by_entry, timeline=self._timeline)

    def abilities(self, fit: Fit) -> Floats:
        return fit.shown.rows.effects[:, 0]

    def leagues(self, fit: Fit) -> Indices:
        return _one_league(self._timeline)

    def absent(self) -> Mask:
        return self._timeline.absent

    def notes(self, fit: Fit) -> list[Note]:
        return []

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        players = Lines("player", self._timeline.labels, np.unique(self._timeline.owners))
        return players, players

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        players = self._timeline.labels
        return design.rows.labels, tuple(players[k] for k in self._timeline.owners.tolist())

    def shown(self, estimates: Estimates) -> Estimates:
        abilities = _at_last(self._timeline, estimates.columns.effects[:, 0])
        rows = effects_only(self._timeline.labels, abilities)
        return Estimates(rows, rows._replace(effects=0 * rows.effects), 0.0, None, {})

    def unshown(self, estimates: Estimates) -> Estimates:
        columns = effects_only(self._entries, _of_entries(self._timeline, estimates))
        return Estimates(empty_placement(), columns, 0.0, None, {})
