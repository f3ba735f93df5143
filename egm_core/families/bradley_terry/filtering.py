"""A Gaussian filter that goes forward through contests, with a mean and a variance for each player.

As in Glickman's Glicko, the players' errors are taken as independent. Here the means move to the
mode of the joint posterior, so that two players who meet often in one period do not overshoot.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices
from egm_core.families.bradley_terry.forecasts import chances_at
from egm_core.families.bradley_terry.outcomes import SCORES
from egm_core.families.bradley_terry.paths import Beliefs

_MOST_STEPS = 30  # Single games need one or two. Hundreds in a period need about five.
_LONGEST_STEP = 1.0  # In log odds. Further off, the loss is far from its quadratic.
_SETTLED = 0.5  # A step of this many standard deviations leaves little for another.
_LEAST_VARIANCE = 1e-12  # A spread of 0 would have no precision.


class Games(NamedTuple):
    """Meetings in the order of their times."""

    players: Indices  # (2, meetings): the first and the second.
    times: Floats
    outcomes: Floats  # (3, meetings)
    shifts: Floats  # What the order and the covariates add to the advantage.


class Filter:
    def __init__(self, beliefs: Beliefs, time: float, drift: float, tie_parameter: float) -> None:
        """`beliefs` are of every player at `time`. A newcomer's holds until its first game."""
        self._means = beliefs.means.copy()
        self._variances = beliefs.variances.clip(_LEAST_VARIANCE)
        self._last_times = np.where(beliefs.is_known, time, np.inf)
        self._drift = drift
        self._tie_parameter = tie_parameter

    def through(self, games: Games, check_in: Callable[[], None]) -> tuple[Floats, Floats]:
        """The mean and the variance of each meeting's advantage, given only earlier times."""
        advantages = np.empty(len(games.times))
        variances = np.empty(len(games.times))
        for part in _independent_runs(games):
            check_in()
            run = Games._make(field[..., part] for field in games)
            elapsed = np.maximum(run.times - self._last_times[run.players], 0)
            self._variances[run.players] = self._variances[run.players] + self._drift**2 * elapsed
            self._last_times[run.players] = run.times
            first, second = self._means[run.players]
            advantages[part] = first - second + run.shifts
            variances[part] = self._variances[run.players].sum(axis=0)
            self._learn(run, advantages[part])
        return advantages, variances

    def _learn(self, run: Games, advantages: Floats) -> None:
        """Update those who played, by scaled gradient steps of the best length."""
        players, seats = np.unique(run.players.ravel(), return_inverse=True)
        first, second = seats.reshape(2, -1)
        n_games = run.outcomes.sum(axis=0)
        scored = SCORES @ run.outcomes
        prior_precisions = 1 / self._variances[players]
        opponents_variances = self._variances[run.players[::-1]]
        moves = np.zeros(len(players))
        for _ in range(_MOST_STEPS):
            chances = chances_at(advantages + moves[first] - moves[second], self._tie_parameter)
            expected = SCORES @ chances
            surprises = scored - n_games * expected
            information = n_games * (SCORES**2 @ chances - expected**2)
            # A game says less of a player, the less is known of the opponent.
            of_seats = information / (1 + information * opponents_variances)
            precisions = prior_precisions + np.bincount(seats, of_seats.ravel())
            gradient = np.bincount(seats, np.append(surprises, -surprises))
            gradient -= prior_precisions * moves
            step = gradient / precisions
            curvature = prior_precisions @ step**2 + information @ (step[first] - step[second]) ** 2
            if not curvature > 0:
                break
            step *= min(gradient @ step / curvature, _LONGEST_STEP / np.abs(step).max())
            moves += step
            if (step**2 * precisions).max() < _SETTLED**2:
                break
        self._means[players] += moves
        self._variances[players] = 1 / precisions


def _independent_runs(games: Games) -> Iterator[slice]:
    """Whole times in a row, in which no player has two different times.

    No game of a run bears on the forecast of another, so a run can be taken at once.
    """
    n_meetings = len(games.times)
    is_new_time = np.append(True, np.diff(games.times) > 0)
    starts = np.flatnonzero(is_new_time)
    players = games.players.T.ravel()
    by_player = np.argsort(players, kind="stable")
    moments = (np.cumsum(is_new_time) - 1)[by_player // 2]  # Positions among the distinct times.
    returns = (np.diff(players[by_player]) == 0) & (np.diff(moments) > 0)
    # For each time, the latest earlier one at which any of its players played.
    needed = np.full(len(starts), -1)
    np.maximum.at(needed, moments[1:][returns], moments[:-1][returns])
    opening = 0
    for moment, latest in enumerate(needed.tolist()):
        if latest >= opening:
            yield slice(starts[opening], starts[moment])
            opening = moment
    yield slice(starts[opening], n_meetings)
