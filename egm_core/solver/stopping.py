"""When a search has made enough starts.

The rule: stop once the best basin has stood against seven later starts for each basin that has
been found. Where basins keep turning up that never comes, so patience has a limit, and so has the
whole search. All are counted in starts and in work, and never in time.
"""

import math
from typing import NamedTuple

# By Boender and Rinnooy Kan's estimate, under 2% of further starts would then find a new basin.
_STARTS_FOR_A_BASIN = 7
_NOTABLE_GAIN = 1e-3  # A basin that is better by a smaller share is the same map, a point apart.


class Allowance(NamedTuple):
    """Work is in the units of `Kernel.step_work`, of which a million take about a second."""

    fewest_starts: int
    # The best basin need stand against no more than so many starts, or so much work.
    patient_starts: int
    patient_work: float
    most_starts: int
    most_work: float


# A better optimum may draw one start in twenty, which 72 miss once in forty times.
USUAL = Allowance(1, 72, 3e5, 120, 1.4e6)
# Untied distances have hundreds of basins, of which the best may draw one start in a hundred. Round
# kinks can also lead a whole round to the same wrong one.
RUGGED = Allowance(24, 216, 1e6, 600, 4e6)
# Among escapes, each start needs a verdict too, at several times the cost.
AMONG_ESCAPES = Allowance(12, 48, 5e5, 144, 1.5e6)
# Whether any finite maximum is found decides the estimator, so few basins are no reason to stop.
FOR_ANY_FINITE = Allowance(288, 288, 7e5, 288, 7e5)


class StoppingRule:
    """It follows one search, which tells it of each round. `record` is the loss to be bettered."""

    def __init__(self, allowance: Allowance, record: float = math.inf) -> None:
        self._allowance = allowance
        self._record = record
        self._starts = 0
        self._starts_since_record = 0
        self._work = 0.0

    def note_round(self, losses: list[float], work: float) -> None:
        """What each of its starts came to, and what they cost together."""
        self._work += work
        for loss in losses:
            self._starts += 1
            self._starts_since_record += 1
            if loss < self._record * (1 - _NOTABLE_GAIN):
                self._record = loss
                self._starts_since_record = 0

    def starts_left(self, basins_found: int, round_size: int) -> int:
        """The most that may still be made. It is 0 if the search should stop."""
        allowance = self._allowance
        if (self._starts + round_size) * self._work_for_a_start > allowance.most_work:
            return 0
        if self._starts >= allowance.fewest_starts and self._has_stood(basins_found):
            return 0
        return max(allowance.most_starts - self._starts, 0)

    def _has_stood(self, basins_found: int) -> bool:
        since = self._starts_since_record
        return (
            since >= _STARTS_FOR_A_BASIN * basins_found
            or since >= self._allowance.patient_starts
            or since * self._work_for_a_start >= self._allowance.patient_work
        )

    @property
    def _work_for_a_start(self) -> float:
        return self._work / max(self._starts, 1)
