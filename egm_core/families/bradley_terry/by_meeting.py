"""Contests as one row for each meeting and one column for each outcome.

A meeting is all the contests that have the same first player, second player and covariates.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from egm_core.arrays import Floats, Indices, listed, sums
from egm_core.data import Table
from egm_core.data.checks import Labels, positions
from egm_core.data.meetings import FIRST_WINS, SECOND_WINS, TIE, Meetings
from egm_core.data.weighted_cases import WeightedCases
from egm_core.families.bradley_terry.meeting_design import MeetingDesign
from egm_core.families.bradley_terry.notes import (
    league_notes,
    no_maximum_notes,
    redundancy_notes,
    variance_notes,
)
from egm_core.families.bradley_terry.outcomes import (
    SCORES,
    Tally,
    data_in_words,
    halves_of,
    locate_cases,
    locate_outcomes,
)
from egm_core.families.bradley_terry.player_variance import player_variance
from egm_core.families.bradley_terry.tabulation import OrderAndTies, Tabulation
from egm_core.families.shared.pairs import centred, empty_placement
from egm_core.fitted.estimates import Estimates, Placement
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Lines, TestedTerm
from egm_core.fitted.unexplained import Unexplained
from egm_core.model.design import Design
from egm_core.model.task import BuildTerm, Outcomes, Task
from egm_core.model.terms import strengths
from egm_core.model.terms.strengths import Pairings, Strengths
from egm_core.schema import limits
from egm_core.schema.base import Note, Report
from egm_core.schema.errors import TableTooLargeError
from egm_core.schema.parameters import Coefficients
from egm_core.schema.specification import FixedEffects, Specification

_OUTCOME_LABELS = ("first wins", "tie", "second wins")  # As the columns of `Meetings.outcomes`.
_ORDER_AND_TIES = "order_and_ties"  # Their key among the reports of the shown estimates.


class ByMeeting(Tabulation):
    """The result has the players, whom the task's table does not name."""

    def __init__(
        self,
        square: Table,
        meetings: Meetings,
        *,
        order_effect: bool,
        davidson: bool,
    ) -> None:
        """`square` is the user's table, with the players and their covariates."""
        n_players = len(square.rows)
        self._players = square.rows
        self._meetings = meetings
        self._order_effect = order_effect
        self._davidson = davidson
        self._leagues, self._design = self._lay_out(square, meetings)
        self._kinds = [FIRST_WINS, TIE, SECOND_WINS] if davidson else [FIRST_WINS, SECOND_WINS]
        self.task = self._task(square.evenness, square.weighted_cases)
        self.tally = Tally.of(
            sets=np.tile(np.arange(len(meetings.first)), 2),
            players=np.append(meetings.first, meetings.second),
            wins=meetings.wins_with_ties_halved().T.ravel(),
            n_players=n_players,
        )

    def _lay_out(self, square: Table, meetings: Meetings) -> tuple[Indices, MeetingDesign]:
        """Each player's league, and the design."""
        n_players = len(square.rows)
        if n_players > limits.MAX_SQUARE_REPORT:
            raise TableTooLargeError(
                f"An order effect, Davidson's ties and covariates are limited to "
                f"{limits.MAX_SQUARE_REPORT:,} players, and there are {n_players:,}. "
                "Drop the rarest.",
                ("table",),
            )
        traits = square.row_covariates
        # Covariates put every player on one scale, even one who never played.
        leagues = np.zeros(n_players, int) if traits else _leagues_in(meetings, n_players)
        return leagues, MeetingDesign(meetings, n_players, traits, order_effect=self._order_effect)

    def _term(self, pairings: Pairings) -> BuildTerm:
        return partial(Strengths.build, pairings)

    def _task(self, evenness: float, cases: WeightedCases | None) -> Task:
        meetings = self._meetings
        if self._davidson:
            counts = meetings.outcomes
            halves = None
            # With the other two fixed at 0, the effect of the ties' column is log nu.
            fixed = {_OUTCOME_LABELS[FIRST_WINS]: 0.0, _OUTCOME_LABELS[SECOND_WINS]: 0.0}
            model = Specification(
                dimensions=0, column_effects=True, fixed_effects=FixedEffects(columns=fixed)
            )
        else:
            counts = meetings.wins_with_ties_halved()
            halves = halves_of(meetings, evenness)
            model = Specification(dimensions=0, column_effects=False, fixed_effects=None)
        i, j = np.nonzero(counts)
        table = Table(
            rows=tuple([f"{k:08}" for k in range(len(counts))]),  # Padded, to sort as numbers do.
            columns=tuple(_OUTCOME_LABELS[kind] for kind in self._kinds),
            row_index=i.astype(np.int32),
            column_index=j.astype(np.int32),
            values=counts[i, j],
            column_blocks=("all",) * len(self._kinds),
        )
        pairings = Pairings(
            first=meetings.first,
            second=meetings.second,
            design=self._design.matrix,
            scores=SCORES[self._kinds],
            players=self._design.n_abilities,
        )
        return Task(
            table,
            model,
            nouns=(None, "outcome"),
            samplings=("rows",),
            terms=(self._term(pairings),),
            halves=halves,
            list_outcomes=self._list_outcomes,
            singly=True,
            weighted_cases=cases and locate_cases(cases, *self._places()),
            words=data_in_words("outcomes of contests", cases),
        )

    def _list_outcomes(self) -> Outcomes:
        return locate_outcomes(self._meetings, self._players, *self._places())

    def _places(self) -> tuple[Indices, Indices, int | None]:
        """Each meeting's row, the columns of its two players' wins, and the column of ties."""
        n_meetings = len(self._meetings.first)
        win_columns = np.tile([0, len(self._kinds) - 1], (n_meetings, 1))
        return np.arange(n_meetings), win_columns, TIE if self._davidson else None

    def unexplained(self, fit: Fit) -> Unexplained | None:
        design = self._design
        if design.n_abilities:
            return None
        return player_variance(fit, design.matrix, design.incidence, SCORES[self._kinds])

    def tested_terms(self, fit: Fit) -> list[TestedTerm]:
        """With no df between the players, their covariates cannot be told from chance."""
        of_players = self._design.terms_of_players if fit.unexplained and fit.unexplained.df else []
        of_contests = self._design.terms_of_contests
        start = fit.kernel.layout.slices[strengths.NAME].start
        return [
            *(TestedTerm(name, "rows", start + positions) for name, positions in of_players),
            *(TestedTerm(name, "cells", start + positions) for name, positions in of_contests),
        ]

    def abilities(self, fit: Fit) -> Floats:
        return fit.shown.rows.effects[:, 0]

    def leagues(self, fit: Fit) -> Indices:
        return self._leagues

    def order_and_ties(self, fit: Fit) -> OrderAndTies:
        report: OrderAndTies = fit.shown.reports[_ORDER_AND_TIES]
        return report

    def notes(self, fit: Fit) -> list[Note]:
        escaping = np.zeros(len(self._players), dtype=bool)  # An escape here names only meetings.
        return [
            *no_maximum_notes(fit, self._players, self.tally, escaping),
            *league_notes(self._players, self._leagues),
            *redundancy_notes(self._design.redundant),
            *variance_notes(fit),
        ]

    def lines(self, design: Design) -> tuple[Lines, Lines]:
        players = Lines("player", self._players, np.flatnonzero(self._leagues >= 0))
        return players, players

    def cell_labels(self, design: Design) -> tuple[Labels, Labels]:
        pairs = zip(self._meetings.first.tolist(), self._meetings.second.tolist(), strict=True)
        names = tuple(f"{self._players[i]} v {self._players[j]}" for i, j in pairs)
        return names, design.columns.labels

    def shown(self, estimates: Estimates) -> Estimates:
        parameters = np.array(estimates.reports[strengths.NAME].values)
        return self._by_player(parameters, estimates.columns.effects[:, 0])

    def shown_at(self, fit: Fit, theta: Floats, column_weights: Callable[[], Floats]) -> Estimates:
        layout = fit.kernel.layout
        outcome_effects = np.full(len(fit.design.columns.labels), np.nan)
        outcome_effects[fit.design.columns.kept] = layout.columns.expand(theta[None])[0, 0]
        return self._by_player(theta[layout.slices[strengths.NAME]], outcome_effects)

    def _by_player(self, parameters: Floats, outcome_effects: Floats) -> Estimates:
        """The result's estimates, from the design's parameters and the columns' effects."""
        uncentred, coefficients = self._design.unpack(parameters)
        rows = effects_only(self._players, self._reported_abilities(uncentred))
        columns = rows._replace(effects=0 * rows.effects)

        is_order = self._design.is_order
        order_and_ties = OrderAndTies(
            order_effect=listed(coefficients[is_order])[0] if self._order_effect else None,
            # If no contest was tied, that column is set aside and has no effect: nu is 0.
            tie_parameter=np.nan_to_num(np.exp(outcome_effects[TIE])) if self._davidson else None,
        )
        reports: dict[str, Report] = {_ORDER_AND_TIES: order_and_ties}
        if self._design.covariate_names:
            reports["coefficients"] = Coefficients(
                names=list(self._design.covariate_names), values=listed(coefficients[~is_order])
            )
        return Estimates(rows, columns, 0.0, None, reports)

    def unshown(self, estimates: Estimates) -> Estimates:
        """From a fit of any model, by label. What that fit lacks starts at no effect."""
        reports = estimates.reports
        order_and_ties = reports.get(_ORDER_AND_TIES) or reports.get("details")
        order_effect = getattr(order_and_ties, "order_effect", None) or 0.0
        tie_parameter = getattr(order_and_ties, "tie_parameter", None) or 1.0

        abilities = self._abilities_from(estimates)
        parameters = self._design.pack(abilities, self._coefficients_in(reports, order_effect))
        solution = strengths.Solution(values=parameters.tolist())
        columns = effects_only(_OUTCOME_LABELS, np.log([1, tie_parameter, 1]))
        return Estimates(empty_placement(), columns, 0.0, None, {strengths.NAME: solution})

    def _reported_abilities(self, parameters: Floats) -> Floats:
        """With sum zero in each league."""
        in_league = self._leagues >= 0
        abilities = np.full(len(self._players), np.nan)
        abilities[in_league] = centred(parameters[in_league], self._leagues[in_league])
        return abilities

    def _abilities_from(self, estimates: Estimates) -> Floats:
        # A player who is not found has position -1, and so gets the 0 at the end.
        found = positions(self._players, estimates.rows.labels)
        return np.append(estimates.rows.effects[:, 0], 0)[found]

    def _coefficients_in(self, reports: Mapping[str, Any], order_effect: float) -> Floats:
        """One for each of the design's regressors."""
        given = reports.get("coefficients")
        by_name = dict(zip(given.names, given.values, strict=True)) if given else {}
        is_order = self._design.is_order
        coefficients = np.full(len(is_order), order_effect)
        coefficients[~is_order] = [
            by_name.get(name) or 0.0 for name in self._design.covariate_names
        ]
        return coefficients


def _leagues_in(meetings: Meetings, n_players: int) -> Indices:
    """Each player's connected component in the graph of meetings, or -1 if they never played."""
    links = np.ones(len(meetings.first))
    graph = sparse.csr_array((links, (meetings.first, meetings.second)), (n_players, n_players))
    _, components = connected_components(graph, directed=False)
    played = sums(np.append(meetings.first, meetings.second), None, n_players) > 0
    return np.where(played, components, -1)


def effects_only(labels: Labels, effects: Floats) -> Placement:
    """A side with one effect for each label, and no points or blocks."""
    size = len(labels)
    return Placement(labels, np.zeros((size, 0)), effects[:, None], np.zeros(size, dtype=int))
