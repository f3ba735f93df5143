"""Forecast each contest from some time on, from earlier contests alone.

The later contests are cut into a few stretches. All that came before a stretch is fitted, which
gives the drift and every other parameter, and a filter carries the abilities through it.
"""

import math
from itertools import pairwise

import numpy as np
from scipy.special import xlogy

from egm_core.arrays import Floats, Indices, sums
from egm_core.data import Table
from egm_core.data.meetings import TIE, Meetings
from egm_core.data.subsets import with_meetings_before
from egm_core.data.time_scale import on_scale_of
from egm_core.data.times import Time
from egm_core.families.bradley_terry.filtering import Filter, Games
from egm_core.families.bradley_terry.forecasts import (
    averaged_chances,
    coefficients_of,
    order_effects,
)
from egm_core.families.bradley_terry.paths import Paths
from egm_core.fitted.forecasting import Refit, Reported
from egm_core.runtime.monitor import Monitor
from egm_core.schema.errors import InvalidModelError
from egm_core.schema.history import Backtest

_PLACE = ("options", "backtest_from")
_FEWEST_STRETCHES = 3
_MOST_STRETCHES = 10  # Up to here, there is one for each doubling of the data.
_LEAST_CHANCE = 1e-12  # A forecast that underflowed must not make the mean loss infinite.


class ContestBacktester:
    def __init__(self, table: Table, start: Time) -> None:
        meetings = table.meetings
        if table.times:
            raise InvalidModelError(
                "A backtest is of contests between two players, and these are rankings or choices. "
                "Leave `backtest_from` out.",
                _PLACE,
            )
        if not (meetings and meetings.times):
            raise InvalidModelError(
                "A backtest needs the contests' times. Give the table `times` or the role `time`, "
                "or leave `backtest_from` out.",
                _PLACE,
            )
        self._table = table
        self._meetings = meetings
        self._times = times = meetings.times
        self._order = np.argsort(times.of_lines, kind="stable")
        self._moments = times.of_lines[self._order]  # Positions among the distinct times.
        (first_time,) = on_scale_of(times, [start], _PLACE)
        n_earlier = int(times.values[self._moments].searchsorted(first_time))
        if not 0 < n_earlier < len(self._moments):
            earliest, latest = (times.labels[k] for k in self._moments[[0, -1]])
            raise InvalidModelError(
                f"There is no contest {'from' if n_earlier else 'before'} {start!r}"
                f"{' on' if n_earlier else ''}. Set `backtest_from` after {earliest!r}, and no "
                f"later than {latest!r}.",
                _PLACE,
            )
        self._cuts = _cuts(self._moments, n_earlier)

    @property
    def first_table(self) -> Table:
        return self._table_before(self._cuts[0])

    @property
    def n_refits(self) -> int:
        return 2 * (len(self._cuts) - 1)

    def _table_before(self, cut: int) -> Table:
        return with_meetings_before(self._table, self._moments[cut])

    def run(self, refit: Refit, monitor: Monitor) -> Backtest:
        results: dict[bool, Reported | None] = {True: None, False: None}  # By whether they drift.
        chances: dict[bool, list[Floats]] = {True: [], False: []}
        for start, end in pairwise(self._cuts):
            earlier = self._table_before(start)
            for drifts in results:
                results[drifts] = result = refit(earlier, drifts, results[drifts])
                with monitor.limited():
                    chances[drifts].append(self._forecast(result, earlier, start, end, monitor))
        later = self._order[self._cuts[0] :]
        outcomes = self._outcomes(later, result)
        moving = np.hstack(chances[True])
        return Backtest(
            contests=round(self._n_contests(later)),
            log_loss=_log_loss(moving, outcomes),
            accuracy=_accuracy(moving, outcomes),
            static_log_loss=_log_loss(np.hstack(chances[False]), outcomes),
        )

    def _forecast(
        self, result: Reported, earlier: Table, start: int, end: int, monitor: Monitor
    ) -> Floats:
        """The chances of a stretch's meetings, (3, end - start). `result` is of `earlier`."""
        assert result.history
        assert earlier.meetings
        meetings = self._meetings
        chosen = self._order[start:end]
        coefficients = coefficients_of(result, meetings.names)
        slopes = np.array([coefficients.get(name, 0.0) for name in meetings.names])
        neutral = None if meetings.neutral is None else meetings.neutral[chosen]
        # Case weights have a mean of 1 over all the contests, and in a refit over the earlier ones.
        unit = meetings.outcomes[self._order[:start]].sum() / earlier.meetings.outcomes.sum()
        games = Games(
            players=np.array([meetings.first[chosen], meetings.second[chosen]]),
            times=self._times.values[self._moments[start:end]],
            outcomes=self._outcomes(chosen, result) / unit,
            shifts=order_effects(result.details.order_effect, neutral)
            + meetings.values[chosen] @ slopes,
        )
        players = self._table.rows
        time = games.times[0]
        drift = result.drift or 0.0
        tie_parameter = _tie_parameter(result, earlier.meetings)
        now = np.full(len(players), time)
        beliefs = Paths(result.history, drift).at(players, now)
        advantages = Filter(beliefs, time, drift, tie_parameter).through(games, monitor.check_in)
        return averaged_chances(*advantages, tie_parameter)

    def _outcomes(self, chosen: Indices, result: Reported) -> Floats:
        """Of these meetings as the model counts them, (3, meetings)."""
        if result.details.tie_parameter is not None:
            return self._meetings.outcomes[chosen].T
        return np.insert(self._meetings.wins_with_ties_halved()[chosen], TIE, 0, axis=1).T

    def _n_contests(self, chosen: Indices) -> float:
        """In these meetings, whatever their case weights."""
        if not (cases := self._table.weighted_cases):
            return float(self._meetings.outcomes[chosen].sum())
        amounts = cases.frequencies[cases.owners] * cases.shares
        return float(sums(cases.rows, amounts, len(self._order))[chosen].sum())


def _cuts(moments: Indices, n_earlier: int) -> list[int]:
    """Where each stretch begins among the sorted meetings, and where the last ends.

    Each adds the same share to the data, and none divides a time.
    """
    n_meetings = len(moments)
    doublings = math.ceil(math.log2(n_meetings / n_earlier))
    n_stretches = min(max(doublings, _FEWEST_STRETCHES), _MOST_STRETCHES)
    wanted = np.geomspace(n_earlier, n_meetings, n_stretches, endpoint=False).astype(int)
    starts = moments.searchsorted(moments[wanted.clip(n_earlier)])
    return [*np.unique(starts).tolist(), n_meetings]


def _tie_parameter(result: Reported, earlier: Meetings) -> float:
    """If no contest has been tied yet, as if half of one had. A tie is not impossible."""
    if result.details.tie_parameter is None:
        return 0.0
    return float(result.details.tie_parameter or 1 / earlier.outcomes.sum())


def _log_loss(chances: Floats, outcomes: Floats) -> float:
    return float(-xlogy(outcomes, chances.clip(_LEAST_CHANCE)).sum() / outcomes.sum())


def _accuracy(chances: Floats, outcomes: Floats) -> float:
    """Outcomes that share the highest chance share the credit."""
    is_highest = chances == chances.max(axis=0)
    return float((outcomes * is_highest / is_highest.sum(axis=0)).sum() / outcomes.sum())
