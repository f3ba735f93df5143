"""Bradley and Terry's paired comparisons, and Luce's choices from sets."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import Floats, Indices, Mask, listed, sums
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.data.meetings import Meetings
from egm_core.data.rankings import Rankings
from egm_core.families import _halves, _pairs, _standings
from egm_core.families._contests import MeetingView
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.model.task import Outcomes
from egm_core.schema import limits
from egm_core.schema.base import Note, absent_from_older
from egm_core.schema.errors import InvalidModelError, quoted


class BradleyTerryDetails(Details):
    """i beats j with chance 1 / (1 + exp(ability_j - ability_i)). Lists follow rows.labels.

    Its errors also have `quasi_errors`, and their limits have `ranks`.
    """

    model_config = absent_from_older("order_effect", "tie_parameter")
    estimates, centred = ("abilities", "order_effect", "tie_parameter"), ("abilities",)
    listings = {"rows": ("abilities", "ranks", "leagues", "wins", "contests")}

    family: Literal["bradley_terry"] = "bradley_terry"
    abilities: list[float | None]
    """On the log scale, with sum zero in each league."""
    ranks: list[int | None]
    """Within the league; 1 is the best, and equals share a rank."""
    leagues: list[int | None]
    """Players who are linked by contests share a number. Only their abilities compare."""
    wins: list[float]
    """A tie counts as half. Of rankings, the first places."""
    contests: list[float]
    """The contests, choices or rankings that each took part in."""
    order_effect: float | None = None
    """What the first-named player gains, in the units of an ability."""
    tie_parameter: float | None = None
    """Davidson's nu. At an advantage of g, win : tie : loss = e^(g/2) : nu : e^(-g/2)."""

    def from_deviations(
        self, deviations: Callable[[str], Floats], confidence: float
    ) -> tuple[dict[str, Any], ...]:
        abilities, leagues = np.array([self.abilities, self.leagues], dtype=float)
        if len(abilities) > limits.MAX_SQUARE_REPORT:
            return {}, {}, {}
        found, known = np.full((3, len(abilities)), np.nan), np.flatnonzero(~np.isnan(abilities))
        own = deviations("abilities")
        for league in np.unique(leagues[known]):
            if (members := (leagues[known] == league) & ~np.isnan(own).any(axis=0)).sum() > 1:
                who, covariance = known[members], own[:, members].T @ own[:, members]
                found[0, who] = _standings.quasi_errors(covariance)
                found[1:, who] = _standings.rank_limits(abilities[who], covariance, confidence)
        best, worst = ([rank and int(rank) for rank in listed(own)] for own in found[1:])
        return {"quasi_errors": listed(found[0])}, {"ranks": best}, {"ranks": worst}


class BradleyTerry(Family):
    """Abilities from wins of row over column, contests, rankings, or choices among sets."""

    title = "Bradley-Terry"

    family: Literal["bradley_terry"] = "bradley_terry"
    order_effect: StrictBool = False
    """Fit the advantage of being named first: at home, moving first, or shown first."""
    ties: Literal["half", "davidson"] = "half"
    """A tie is half a win each, or an outcome with a chance of its own."""

    @property
    def outcomes(self) -> Hashable:
        return self.ties

    def _translate(self, table: Table) -> Translation:
        listed_covariates = table.meetings and table.meetings.names
        if self.order_effect or self.ties != "half" or listed_covariates or table.row_covariates:
            return self._by_meeting(table)
        self.refuse_covariates(table)
        sets = table if table.form == "choices" else _pairs.pairs_of(self.square(table))
        seen = sets.only(~np.isnan(sets.values))
        wins = sums(seen.column_index, seen.values, len(sets.columns))
        games = sums(seen.row_index, seen.values, len(sets.rows))
        contests = sums(seen.column_index, games[seen.row_index], len(sets.columns))

        def interpret(fit: Fit) -> Interpretation:
            details = _details(_pairs.strengths(fit), fit.parts[1], wins, contests)
            runaway = np.zeros(len(wins), dtype=bool)
            for escape in fit.design.problem.escapes.values():
                runaway[fit.design.columns.kept] |= escape.columns
            notes = _half_known(sets) + _unbounded(fit, sets.columns, details, runaway)
            if isinstance(table, Rankings):  # Only now, for what runs off is a matter of choices.
                details.wins = table.first_places.tolist()
                details.contests = table.appearances.tolist()
            return details, notes

        def of_cells(fit: Fit, i: Indices, j: Indices) -> dict[str, Floats]:
            return {"win": (win := view.predicted(fit, i, j)), "draw": 0 * win, "loss": 1 - win}

        def list_outcomes() -> Outcomes:
            return _pairs.outcomes_of(table.meetings or _meetings_in(sets), sets)

        task = replace(
            _pairs.task_for(sets, "player"),
            samplings=("rows", "poisson"),
            keeps_empty_columns=True,
            halves=None if table.form == "choices" else _halves.of_pairs(table, sets),
            list_outcomes=None if table.form == "choices" else list_outcomes,
            singly=table.form == "choices" or bool(table.meetings),
        )
        view = _pairs.SetView() if table.form == "choices" else _pairs.PairView()
        return Translation(self, task, interpret, of_cells=of_cells, view=view)

    def _by_meeting(self, table: Table) -> Translation:
        davidson, square = self.ties == "davidson", self.square(table)
        if (self.order_effect or davidson) and not table.meetings:
            field = "order_effect" if self.order_effect else "ties"
            raise InvalidModelError(
                f"A matrix of wins has no order and no ties. Give contests, or leave {field} out.",
                ("model", field),
            )
        if table.column_covariates:
            place = ("table", "column_covariates")
            raise InvalidModelError("Give the players' covariates as row_covariates.", place)
        meetings = table.meetings or _meetings_in(_pairs.pairs_of(square))
        (first, second, outcomes, _, _), n = meetings, len(square.rows)
        if self.order_effect and not outcomes[:, 1:].any():
            raise InvalidModelError(
                "The first-named player won every contest, as in a list of winners and losers. "
                "List them by who was first, or give that as a covariate of 1 and -1.",
                ("model", "order_effect"),
            )
        if davidson and not outcomes[:, ::2].any():
            message = "Every contest is a tie, so Davidson's model has nothing to fit."
            raise InvalidModelError(f"{message} Leave ties out.", ("model", "ties"))
        view = MeetingView(square, meetings, order=self.order_effect, davidson=davidson)
        games, both = outcomes.sum(axis=1), np.append(first, second)
        wins = sums(both, (outcomes[:, ::2] + outcomes[:, 1:2] / 2).T.ravel(), n)
        contests = sums(both, np.tile(games, 2), n)

        def estimated(fit: Fit) -> dict[str, Any]:
            shown = fit.shown
            return {"abilities": listed(shown.rows.effects[:, 0]), **dict(shown.reports["sides"])}

        def interpret(fit: Fit) -> Interpretation:
            shown, runaway = fit.shown, np.zeros(n, dtype=bool)
            details = _details(shown.rows.effects[:, 0], view.leagues, wins, contests)
            details = details.model_copy(update=dict(shown.reports["sides"]))
            notes = _unbounded(fit, square.rows, details, runaway) + _leagues(square.rows, details)
            if view.redundant:
                message = (
                    "What the abilities and the covariates before it account for adds nothing, "
                    f"and gets no estimate: {quoted(view.redundant, 20)}."
                )
                notes.append(Note(code="redundant_covariate", message=message))
            return details, notes

        def of_cells(fit: Fit, i: Indices, j: Indices) -> dict[str, Floats]:
            return dict(zip(("win", "draw", "loss"), view.chances(fit, i, j).T, strict=True))

        task = replace(view.task, halves=None if davidson else _halves.of_meetings(table, outcomes))
        return Translation(self, task, interpret, estimated=estimated, of_cells=of_cells, view=view)


def _meetings_in(pairs: Table) -> Meetings:
    known = ~np.isnan(wins := pairs.values.reshape(-1, 2)).any(axis=1)
    first, second = pairs.column_index.reshape(-1, 2)[known].T
    return Meetings(first, second, np.insert(wins[known], 1, 0, axis=1), wins[known, :0])


def _details(abilities: Floats, parts: Indices, wins: Floats, games: Floats) -> BradleyTerryDetails:
    kept, (leagues, ranks) = parts >= 0, np.zeros((2, len(abilities)), dtype=int)
    leagues[kept] = np.unique(parts[kept], return_inverse=True)[1] + 1
    ranks[kept] = _standings.ranks(abilities[kept], leagues[kept])
    return BradleyTerryDetails(
        abilities=listed(abilities),
        ranks=[rank or None for rank in ranks.tolist()],
        leagues=[league or None for league in leagues.tolist()],
        wins=wins.tolist(),
        contests=games.tolist(),
    )


def _leagues(players: Labels, details: BradleyTerryDetails) -> list[Note]:
    if len(leagues := {*details.leagues} - {None}) < 2:
        return []
    firsts = [
        players[details.leagues.index(own)] for own in sorted(map(int, filter(None, leagues)))
    ]
    message = (
        f"The players fall into {len(leagues)} leagues that never met, so abilities compare only "
        f"within one. They are those of {quoted(firsts)}."
    )
    return [Note(code="disconnected", message=message)]


def _half_known(sets: Table) -> list[Note]:
    if not (unknown := np.isnan(sets.values)).any():
        return []
    names = [sets.columns[k] for k in np.unique(sets.column_index[unknown])]
    message = (
        "A pair says nothing when one player's wins are missing. If they are none, write 0 for "
        f"{quoted(names)}."
    )
    return [Note(code="wins_missing", message=message)]


def _unbounded(
    fit: Fit, players: Labels, details: BradleyTerryDetails, runaway: Mask
) -> list[Note]:
    if not fit.design.problem.escapes:
        return []
    wins, contests = np.array([details.wins, details.contests])
    unbeaten, winless = (wins >= contests) & (contests > 0), (wins == 0) & (contests > 0)
    cases: list[tuple[Mask, str]] = [
        (unbeaten, "never lost"),
        (winless, "never won"),
        (runaway & ~unbeaten & ~winless, "won or lost all against another group"),
    ]
    named = ((quoted([players[k] for k in np.flatnonzero(who)]), what) for who, what in cases)
    cause = "; ".join(f"{names} {what}" for names, what in named if names)
    cause = cause or "a group, the order or a covariate decided some contests without exception"
    remedy = (
        f"The abilities are penalised with rho = {fit.penalty:.3g}, which keeps them finite."
        if fit.penalty
        else "These are only where the search stopped; penalty 'auto' gives usable ones."
    )
    return [
        Note(
            code="no_finite_optimum",
            message=f"No abilities maximise the likelihood: {cause}. {remedy}",
        )
    ]
