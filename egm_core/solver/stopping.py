"""When a search has made enough starts.

The rule: stop once the best basin has stood against seven later starts for each basin that has
been found, or against twenty times the fresh starts that it takes to reach it once. Where basins
keep turning up and the best is rare, neither comes. So patience has a limit, and so has the whole
search. All are counted in starts and in work, and never in time.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

# By Boender and Rinnooy Kan's estimate, under 2% of further starts would then find a new basin.
_STARTS_FOR_A_BASIN = 7
# On 66 tables under a distance, ten would have missed two better basins that twenty found.
_HARDER_TO_REACH = 20
_SAME_MAP = 1e-3  # Two basins that differ by a smaller share are the same map, a point apart.
_NOTABLE_GAIN = 3e-3  # A smaller one is no reason for patience to begin again.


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
RUGGED = Allowance(24, 168, 7e5, 600, 4e6)
# Among escapes, each start needs a verdict too, at several times the cost.
AMONG_ESCAPES = Allowance(12, 48, 5e5, 144, 1.5e6)
# Whether any finite maximum is found decides the estimator, so few basins do not stop it soon.
FOR_ANY_FINITE = Allowance(96, 288, 7e5, 288, 7e5)


class Arrival(NamedTuple):
    """What one start came to."""

    loss: float
    basin: Hashable  # None for any that is out of play.
    is_fresh: bool  # It did not vary an earlier optimum.


class StoppingRule:
    """It follows one search, which tells it of each round. `record` is the loss to be bettered."""

    def __init__(self, allowance: Allowance, record: float = math.inf) -> None:
        self._allowance = allowance
        self._record = record
        self._lowest = record
        self._basins: set[Hashable] = set()
        self._fresh_losses: list[float] = []
        self._starts = 0
        self._starts_since_record = 0
        self._work = 0.0

    def note_round(self, arrivals: list[Arrival], work: float) -> None:
        """`work` is what they cost together."""
        self._work += work
        for loss, basin, is_fresh in arrivals:
            self._basins.add(basin)
            if is_fresh:
                self._fresh_losses.append(loss)
            self._lowest = min(self._lowest, loss)
            self._starts += 1
            self._starts_since_record += 1
            if loss < self._record * (1 - _NOTABLE_GAIN):
                self._record = loss
                self._starts_since_record = 0

    def starts_left(self, round_size: int) -> int:
        """How many more it asks for, if none of them sets a record. With 0 the search stops."""
        allowance = self._allowance
        if (self._starts + round_size) * self._work_for_a_start > allowance.most_work:
            return 0
        to_stand = self._patience - self._starts_since_record
        wanted = max(to_stand, allowance.fewest_starts - self._starts, 0)
        all_agree = len(self._basins) == 1 and None not in self._basins
        if not all_agree:  # Then there is more to find, and a whole round is worth making.
            wanted = math.ceil(wanted / round_size) * round_size
        return max(min(math.ceil(wanted), allowance.most_starts - self._starts), 0)

    @property
    def _patience(self) -> float:
        """How many later starts the record must stand against."""
        allowance = self._allowance
        limits = [allowance.patient_starts, _STARTS_FOR_A_BASIN * float(len(self._basins))]
        if self._work:
            limits.append(allowance.patient_work / self._work_for_a_start)
        if hits := sum(loss < self._lowest * (1 + _SAME_MAP) for loss in self._fresh_losses):
            limits.append(_HARDER_TO_REACH * len(self._fresh_losses) / hits)
        return min(limits)

    @property
    def _work_for_a_start(self) -> float:
        return self._work / max(self._starts, 1)
