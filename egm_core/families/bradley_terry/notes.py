"""The notes on a Bradley-Terry fit. Each function gives one, or none if there is nothing to say."""

import numpy as np

from egm_core.arrays import Indices, Mask
from egm_core.data import Table
from egm_core.data.checks import Labels
from egm_core.families.bradley_terry.outcomes import Tally
from egm_core.fitted.fit import Fit
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted


def league_notes(players: Labels, leagues: Indices) -> list[Note]:
    """If there are several leagues, name the first player of each. -1 is no league."""
    numbers, first_members = np.unique(leagues, return_index=True)
    names = [players[k] for k in first_members[numbers >= 0]]
    if len(names) < 2:
        return []
    message = (
        f"The players fall into {len(names)} leagues that never met, so abilities compare only "
        f"within one. They are those of {quoted(names)}."
    )
    return [Note(code="disconnected", message=message)]


def missing_wins_notes(sets: Table) -> list[Note]:
    missing = np.isnan(sets.values)
    if not missing.any():
        return []
    names = [sets.columns[k] for k in np.unique(sets.column_index[missing])]
    message = (
        "A pair says nothing when one player's wins are missing. If they are none, write 0 for "
        f"{quoted(names)}."
    )
    return [Note(code="wins_missing", message=message)]


def redundancy_notes(regressors: list[str]) -> list[Note]:
    if not regressors:
        return []
    message = (
        "What the abilities and the covariates before it account for adds nothing, "
        f"and gets no estimate: {quoted(regressors, 20)}."
    )
    return [Note(code="redundant_covariate", message=message)]


def variance_notes(fit: Fit) -> list[Note]:
    if not fit.unexplained or fit.unexplained.df:
        return []
    message = (
        "The players' covariates can give each player any ability, so nothing shows how much they "
        "leave unexplained. They have no tests, and their errors hold for these players alone. Use "
        "fewer covariates, or more players."
    )
    return [Note(code="no_player_variance", message=message)]


def no_maximum_notes(fit: Fit, players: Labels, tally: Tally, escaping: Mask) -> list[Note]:
    """Say who keeps the likelihood from a maximum. `escaping` are those known to run off."""
    if not fit.design.problem.escapes:
        return []
    played = tally.contests > 0
    unbeaten = played & (tally.wins >= tally.contests)
    winless = played & (tally.wins == 0)
    players_who = {
        "never lost": unbeaten,
        "never won": winless,
        "won or lost all against another group": escaping & ~unbeaten & ~winless,
    }
    causes = [
        f"{quoted([players[k] for k in np.flatnonzero(who)])} {deed}"
        for deed, who in players_who.items()
        if who.any()
    ]
    if not causes:
        causes = ["a group, the order or a covariate decided some contests without exception"]
    if fit.penalty:
        remedy = (
            f"The abilities are penalised with rho = {fit.penalty:.3g}, which keeps them finite."
        )
    else:
        remedy = (
            "These are only where the search stopped; `penalty` set to 'auto' gives usable ones."
        )
    message = f"No abilities maximise the likelihood: {'; '.join(causes)}. {remedy}"
    return [Note(code="no_finite_optimum", message=message)]
