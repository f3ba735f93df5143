"""What a Bradley-Terry fit reports."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from egm_core.arrays import Floats, listed
from egm_core.families.bradley_terry import standings
from egm_core.fitted.translation import Details
from egm_core.schema import limits
from egm_core.schema.base import absent_from_older
from egm_core.schema.parameters import Side
from egm_core.schema.wording import EndWords, Headline, Single, counted

_ENDS = EndWords(
    both="{high} ranks first and {low} last",
    high="{high} ranks first",
    low="{low} ranks last",
    neither="the intervals set no player above or below all the others",
)
_MOST_LOG_ODDS = 10  # More is an estimate on its way to infinity.


def _as_odds(order_effect: float) -> str:
    if abs(order_effect) > _MOST_LOG_ODDS:
        return "being first all but decides a contest"
    return f"being first, or at home, multiplies the odds of winning by {np.exp(order_effect):,.2f}"


def _as_share(tie_parameter: float) -> str:
    return f"equal players tie {tie_parameter / (2 + tie_parameter):.0%} of the time"


class BradleyTerryDetails(Details):
    """i beats j with chance 1 / (1 + exp(ability_j - ability_i)). Lists follow rows.labels.

    Its errors also have `quasi_errors`, and their limits have `ranks`.
    """

    model_config = absent_from_older(
        "order_effect", "tie_parameter", "player_variance", "design_effect", "absent"
    )
    estimates = ("abilities", "order_effect", "tie_parameter")
    centred = ("abilities",)
    listings = {"rows": ("abilities", "ranks", "leagues", "wins", "contests", "absent")}
    pictures = ("ranking",)
    headline = Headline("abilities", _ENDS, ranks="ranks")
    singles = (
        Single("order_effect", "home advantage", _as_odds, is_signed=True),
        Single("tie_parameter", "tie parameter", _as_share),
        Single("player_variance", "unexplained variance of the abilities"),
    )

    family: Literal["bradley_terry"] = "bradley_terry"
    abilities: list[float | None]
    """On the log scale, with sum zero in each league. With time: the last, less a newcomer's."""
    ranks: list[int | None]
    """Within the league; 1 is the best, and equals share a rank."""
    leagues: list[int | None]
    """Players who are linked by contests share a number. Only their abilities compare."""
    wins: list[float]
    """A tie counts as half. Of rankings, the first places."""
    contests: list[float]
    """The contests, choices or rankings that each took part in."""
    absent: list[bool] | None = None
    """With time: those who have been away for unusually long. They have no league and no rank."""
    order_effect: float | None = None
    """What the first-named player gains, in the units of an ability."""
    tie_parameter: float | None = None
    """Davidson's nu. At an advantage of g, win : tie : loss = e^(g/2) : nu : e^(-g/2)."""
    player_variance: float | None = None
    """Of the part of an ability that the players' covariates leave unexplained."""
    design_effect: float | None = None
    """Kish's, of the case weights. `wins` and `contests` are then weighted too."""

    def data_in_words(self, rows: Side, columns: Side) -> str:
        return counted(len(rows.labels), "player")

    def errors_in_words(self, source: str, method: str) -> str:
        if self.design_effect:
            source = f"the sandwich estimator by case ({'HC0' if method == 'robust' else 'HC3'})"
        if self.player_variance is None:
            return source
        return (
            f"{source}, and allow for the variance that the players' covariates leave unexplained"
        )

    def leagues_of_rows(self) -> list[int | None]:
        return self.leagues

    def from_deviations(
        self, deviations: Callable[[str], Floats], confidence: float
    ) -> tuple[dict[str, Any], ...]:
        """Each player's quasi-standard error, best rank and worst rank, league by league."""
        n_players = len(self.abilities)
        if n_players > limits.MAX_SQUARE_REPORT:
            return {}, {}, {}
        abilities = np.array(self.abilities, dtype=float)
        estimated = np.flatnonzero(~np.isnan(abilities))
        leagues = np.array(self.leagues, dtype=float)[estimated]
        vectors = deviations("abilities")  # (any, estimated players)
        has_error = ~np.isnan(vectors).any(axis=0)

        quasi_errors = np.full(n_players, np.nan)
        best = np.full(n_players, np.nan)
        worst = np.full(n_players, np.nan)
        for league in np.unique(leagues):
            members = (leagues == league) & has_error
            if members.sum() < 2:
                continue
            players = estimated[members]
            covariance = vectors[:, members].T @ vectors[:, members]
            quasi_errors[players] = standings.quasi_errors(covariance)
            best[players], worst[players] = standings.rank_limits(
                abilities[players], covariance, confidence
            )
        return (
            {"quasi_errors": listed(quasi_errors)},
            {"ranks": _listed_ranks(best)},
            {"ranks": _listed_ranks(worst)},
        )


def _listed_ranks(ranks: Floats) -> list[int | None]:
    return [None if rank is None else int(rank) for rank in listed(ranks)]
