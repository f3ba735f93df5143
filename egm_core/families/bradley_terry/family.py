"""The Bradley-Terry model: its options, and how a fit is read.

At an advantage of g = ability_first - ability_second + order effect + covariates . coefficients,

    win : tie : loss = exp(g / 2) : nu : exp(-g / 2),

where nu is 0 unless ties are Davidson's. From a larger set, each is chosen in proportion to
exp(ability). `tabulation.py` tells how the data are laid out for the solver.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import StrictBool

from egm_core.arrays import listed
from egm_core.data import Table
from egm_core.data.forms import without_neutral
from egm_core.data.rankings import Rankings
from egm_core.data.reading.hints import Hints
from egm_core.families.base import Family
from egm_core.families.bradley_terry import standings
from egm_core.families.bradley_terry.backtest import ContestBacktester
from egm_core.families.bradley_terry.by_meeting import ByMeeting
from egm_core.families.bradley_terry.by_set import ByPair, BySet
from egm_core.families.bradley_terry.details import BradleyTerryDetails
from egm_core.families.bradley_terry.moving import MovingMeetings, MovingSets
from egm_core.families.bradley_terry.outcomes import meetings_in
from egm_core.families.bradley_terry.scoring import Forecaster, for_scoring
from egm_core.families.bradley_terry.tabulation import Tabulation
from egm_core.families.shared.pairs import pairs_of
from egm_core.families.shared.periods import Drifting
from egm_core.fitted.estimates import Estimates
from egm_core.fitted.fit import Fit
from egm_core.fitted.forecasting import Reported
from egm_core.fitted.prediction.scorer import Scorer
from egm_core.fitted.translation import Interpretation, Translation
from egm_core.schema.errors import InvalidModelError


class BradleyTerry(Drifting, Family):
    """Abilities from wins of row over column, contests, rankings, or choices among sets."""

    title = "Bradley-Terry"
    hints = Hints(expected="contests", is_default=True)
    takes_weighted_cases = True
    takes_time = True

    family: Literal["bradley_terry"] = "bradley_terry"
    order_effect: StrictBool = False
    """Fit the advantage of being named first: at home, moving first, or shown first."""
    ties: Literal["half", "davidson"] = "half"
    """A tie is half a win each, or an outcome with a chance of its own."""

    @property
    def outcomes(self) -> Hashable:
        return self.ties

    def scorer(self, result: Reported, estimates: Estimates) -> Scorer:
        return Forecaster(result)

    def _translate(self, table: Table) -> Translation:
        table = table if self.order_effect else without_neutral(table)
        tabulation = self._tabulate(table)
        return Translation(
            self,
            tabulation.task,
            partial(_interpret, table, tabulation),
            estimated=partial(_estimated, tabulation),
            for_scoring=lambda _: for_scoring(table),
            backtester=partial(ContestBacktester, table),
            view=tabulation,
        )

    def _tabulate(self, table: Table) -> Tabulation:
        """By set or by pair if the abilities are the only parameters, and else by meeting."""
        davidson = self.ties == "davidson"
        self.check_has_time(table)
        if table.has_time:
            return self._over_time(table)
        has_covariates = table.row_covariates or (table.meetings and table.meetings.names)
        if not (self.order_effect or davidson or has_covariates):
            self.refuse_covariates(table)
            if table.form == "choices":
                return BySet(table)
            return ByPair(self.square(table))
        square = self.square(table)
        self._check_meetings(table)
        meetings = table.meetings or meetings_in(pairs_of(square))
        return ByMeeting(square, meetings, order_effect=self.order_effect, davidson=davidson)

    def _over_time(self, table: Table) -> Tabulation:
        if table.owners:
            message = "Give each contest its time in `times`. `periods` are for counts and answers."
            raise InvalidModelError(message, ("table", "periods"))
        if table.row_covariates or table.column_covariates:
            raise InvalidModelError(
                "Abilities that move do not follow players' covariates. Leave those out, or give "
                "their differences as covariates of the contests.",
                ("table", "row_covariates" if table.row_covariates else "column_covariates"),
            )
        self._check_meetings(table)
        if not table.meetings:
            return MovingSets(table, self.given_drift)
        davidson = self.ties == "davidson"
        return MovingMeetings(
            table, self.given_drift, order_effect=self.order_effect, davidson=davidson
        )

    def _check_meetings(self, table: Table) -> None:
        """Refuse a table that cannot give the order effect, the ties or the covariates."""
        davidson = self.ties == "davidson"
        if (self.order_effect or davidson) and not table.meetings:
            field = "order_effect" if self.order_effect else "ties"
            raise InvalidModelError(
                f"A matrix of wins has no order and no ties. Give contests, or leave `{field}` "
                "out.",
                ("model", field),
            )
        if table.column_covariates:
            raise InvalidModelError(
                "Give the players' covariates as `row_covariates`.", ("table", "column_covariates")
            )
        if not table.meetings:
            return
        wins, ties, losses = table.meetings.outcomes.T
        if self.order_effect and not (ties.any() or losses.any()):
            raise InvalidModelError(
                "The first-named player won every contest, as in a list of winners and losers. "
                "List them by who was first, or give that as a covariate of 1 and -1.",
                ("model", "order_effect"),
            )
        if davidson and not (wins.any() or losses.any()):
            raise InvalidModelError(
                "Every contest is a tie, so Davidson's model has nothing to fit. Leave `ties` out.",
                ("model", "ties"),
            )


def _estimated(tabulation: Tabulation, fit: Fit) -> dict[str, Any]:
    """The fields of the details that get standard errors."""
    return {"abilities": listed(tabulation.abilities(fit)), **dict(tabulation.order_and_ties(fit))}


def _interpret(table: Table, tabulation: Tabulation, fit: Fit) -> Interpretation:
    absent = tabulation.absent()
    leagues = tabulation.leagues(fit)
    leagues = standings.league_numbers(leagues if absent is None else np.where(absent, -1, leagues))
    ranks = standings.ranks(tabulation.abilities(fit), leagues)
    if isinstance(table, Rankings):  # The tabulation counts the choices that they are made of.
        wins = table.first_places
        contests = table.appearances
    else:
        wins, contests = tabulation.tally
    unexplained = fit.unexplained
    cases = table.weighted_cases
    details = BradleyTerryDetails(
        ranks=[rank or None for rank in ranks.tolist()],
        leagues=[league or None for league in leagues.tolist()],
        absent=None if absent is None else absent.tolist(),
        wins=wins.tolist(),
        contests=contests.tolist(),
        player_variance=unexplained.unflattened_variance if unexplained else None,
        design_effect=cases.design_effect if cases else None,
        **_estimated(tabulation, fit),
    )
    return details, tabulation.notes(fit)
