"""When a search has made enough starts.

The rule: stop once the best basin has stood against seven later starts for each basin that has
been found. Where basins keep turning up that never comes, so patience has a limit, and so has the
whole search. All are counted in starts and in work, and never in time.
"""

from typing import NamedTuple

from egm_core.solver.basins import Basins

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


class StoppingRule:
    """It follows one search, which tells it of each round."""

    def __init__(self, basins: Basins, allowance: Allowance) -> None:
        self._basins = basins
        self._allowance = allowance
        self._work = 0.0
        self._record = float("inf")  # The objective at the latest notable gain,
        self._starts_at_record = 0  # and how many starts had been made by then.

    def note_round(self, count: int, work: float) -> None:
        """The latest `count` starts have been placed, at the cost of this work."""
        self._work += work
        starts = self._basins.starts
        for number in range(max(len(starts) - count, 0), len(starts)):
            objective = starts[number][1].objective
            if objective < self._record * (1 - _NOTABLE_GAIN):
                self._record = objective
                self._starts_at_record = number + 1

    def starts_left(self, round_size: int) -> int:
        """The most that may still be made. It is 0 if the search should stop."""
        allowance = self._allowance
        made = len(self._basins.starts)
        work_for_a_start = self._work / made
        if (made + round_size) * work_for_a_start > allowance.most_work:
            return 0
        if made >= allowance.fewest_starts and self._has_stood(made, work_for_a_start):
            return 0
        return max(allowance.most_starts - made, 0)

    def _has_stood(self, made: int, work_for_a_start: float) -> bool:
        since = made - self._starts_at_record
        return (
            since >= _STARTS_FOR_A_BASIN * len(self._basins.found)
            or since >= self._allowance.patient_starts
            or since * work_for_a_start >= self._allowance.patient_work
        )
