"""How contests are laid out as a table for the solver. There are two ways, for one model.

By set, a row is a pair or a set of players, and a column is a player. The abilities are column
effects, which scale to any number of players and to sets of any size. The deviance is measured
against a free chance for each pair, whoever was named first.

By meeting, a row is an ordered pair with its covariates, and a column is an outcome. Only that has
room for an order effect, Davidson's ties and covariates. It takes pairs alone, and factorises a
players x players matrix. The deviance is measured against free chances for each meeting.
"""

from abc import ABC, abstractmethod

from egm_core.arrays import Floats, Indices, Mask
from egm_core.families.bradley_terry.outcomes import Tally
from egm_core.fitted.fit import Fit
from egm_core.fitted.translation import View
from egm_core.model.task import Task
from egm_core.schema.base import Note
from egm_core.schema.parameters import TermReport


class OrderAndTies(TermReport):
    """The details' fields of the same names. None if the model lacks that parameter."""

    order_effect: float | None = None
    tie_parameter: float | None = None


class Tabulation(View, ABC):
    """A task, and where a fit of it keeps the model's parameters."""

    has_map = False

    task: Task
    tally: Tally

    @abstractmethod
    def abilities(self, fit: Fit) -> Floats:
        """(n_players,), with sum zero in each league. NaN for a player who is in none."""

    @abstractmethod
    def leagues(self, fit: Fit) -> Indices:
        """(n_players,): a number shared by those whose abilities compare, or -1."""

    @abstractmethod
    def notes(self, fit: Fit) -> list[Note]:
        """What users should know of the data and of the fit."""

    def absent(self) -> Mask | None:
        """With time: the players who have not played for long."""
        return None

    def order_and_ties(self, fit: Fit) -> OrderAndTies:
        return OrderAndTies()
