"""Bradley and Terry's paired comparisons, and Luce's choices from sets."""

from dataclasses import replace
from typing import Literal

import numpy as np

from egm_core.arrays import Floats, Mask, listed, sums
from egm_core.data import Table
from egm_core.families import _pairs
from egm_core.families.base import Family
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import Details, Interpretation, Translation
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

_TIE = 1e-6  # Convergence leaves equal abilities closer than this.
_LEAST_SPREAD = 0.05  # A season of nothing but ties does not fix the abilities exactly.


class BradleyTerryDetails(Details):
    """i beats j with chance 1 / (1 + exp(ability_j - ability_i)). Lists follow rows.labels."""

    estimates = centred = ("abilities",)
    listings = {"rows": ("abilities", "ranks", "leagues", "wins", "contests")}

    family: Literal["bradley_terry"] = "bradley_terry"
    abilities: list[float | None]
    """On the log scale, with sum zero in each league."""
    ranks: list[int | None]
    """Within the league; 1 is the best, and equals share a rank."""
    leagues: list[int | None]
    """Players who are linked by contests share a number. Only their abilities compare."""
    wins: list[float]
    contests: list[float]


class BradleyTerry(Family):
    """Abilities from wins of row over column, from contests, or from choices among sets."""

    title = "Bradley-Terry"

    family: Literal["bradley_terry"] = "bradley_terry"

    def _translate(self, table: Table) -> Translation:
        self.refuse_covariates(table)
        sets = table if table.form == "choices" else _pairs.pairs_of(self.square(table))
        seen = sets.only(~np.isnan(sets.values))
        wins = sums(seen.column_index, seen.values, len(sets.columns))
        games = sums(seen.row_index, seen.values, len(sets.rows))
        contests = sums(seen.column_index, games[seen.row_index], len(sets.columns))

        def interpret(fit: Fit) -> Interpretation:
            abilities, kept = _pairs.strengths(fit), fit.design.columns.kept
            leagues, ranks = np.zeros((2, len(abilities)), dtype=int)
            leagues[kept] = np.unique(fit.parts[1][kept], return_inverse=True)[1] + 1
            ranks[kept] = _ranks(abilities[kept], leagues[kept])
            details = BradleyTerryDetails(
                abilities=listed(abilities),
                ranks=[rank or None for rank in ranks.tolist()],
                leagues=[league or None for league in leagues.tolist()],
                wins=wins.tolist(),
                contests=contests.tolist(),
            )
            return details, _half_known(sets) + _unbounded(fit, wins[kept], contests[kept])

        def spread(fit: Fit) -> float:
            """A tie, as half a win, varies less than a game that is won or lost."""
            if not table.evenness:
                return 1.0
            parts = ((np.exp(part.logs), games[part.i]) for part in fit.observed())
            variance = sum(wins @ (1 - wins / played) for wins, played in parts) / 2
            return float(max(1 - table.evenness / variance, _LEAST_SPREAD))

        task = replace(
            _pairs.task_for(sets, "player"), samplings=("rows", "poisson"), keeps_empty_columns=True
        )
        view = _pairs.SetView() if table.form == "choices" else _pairs.PairView()
        return Translation(self, task, interpret, spread=spread, view=view)


def _ranks(abilities: Floats, leagues: np.ndarray) -> np.ndarray:
    order = np.lexsort((-abilities, leagues))
    new_league = np.diff(leagues[order], prepend=0) != 0
    new_rank = new_league | (np.diff(abilities[order], prepend=np.inf) < -_TIE)
    places, ranks = np.arange(len(order)), np.empty(len(order), dtype=int)
    ranks[order] = np.maximum.accumulate(places * new_rank) - np.maximum.accumulate(
        places * new_league
    )
    return ranks + 1


def _half_known(sets: Table) -> list[Note]:
    if not (unknown := np.isnan(sets.values)).any():
        return []
    names = [sets.columns[k] for k in np.unique(sets.column_index[unknown])]
    message = (
        "A pair says nothing when one player's wins are missing. If they are none, write 0 for "
        f"{quoted(names)}."
    )
    return [Note(code="wins_missing", message=message)]


def _unbounded(fit: Fit, wins: Floats, contests: Floats) -> list[Note]:
    if not (escapes := list(fit.design.problem.escapes.values())):
        return []
    unbeaten, winless = wins >= contests, wins == 0
    cases: list[tuple[Mask, str]] = [
        (unbeaten, "never lost"),
        (winless, "never won"),
        (escapes[0].columns & ~unbeaten & ~winless, "won or lost all against another group"),
    ]
    cause = "; ".join(
        f"{quoted(fit.design.columns.names(who))} {what}" for who, what in cases if who.any()
    )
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
