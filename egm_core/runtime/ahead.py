"""Many small fits, a few abreast: each takes a stage before any takes the next.

A small fit runs much code once, and mostly waits for the processor to fetch it. The next fit's same
stage finds that code at hand. The fits share nothing else, and so keep their digits.
"""

import time
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from egm_core.runtime.collection import collector_paused
from egm_core.runtime.monitor import Host, Stages

_T = TypeVar("_T")

_ABREAST = 24  # More gain nothing, since their own data then fill the cache.
_SMALL_SECONDS = 0.03  # Work that takes longer has next to nothing to gain.
_SLOW_SECONDS = 0.1  # For one stage. Such work is given up, so that it holds up no other.
_ALONE_AFTER_SLOW = 100  # So many are then left to the caller, which keeps the waste small.


class Done(NamedTuple, Generic[_T]):
    outcome: _T
    seconds: float


class _SlowError(Exception):
    """A stage is taking too long."""


class Ahead(Generic[_T]):
    """Does the next few of some works abreast, while they prove to be small.

    It leaves to its caller any that is slow or that fails, and so has no errors of its own.
    """

    def __init__(self, works: Sequence[Callable[[Host], Stages[_T]]]) -> None:
        self._works = works
        self._done: dict[int, Done[_T]] = {}
        self._tried = 0  # So many of the first works are not to be tried, or not again.
        self._asked_at = -float("inf")
        self._began = 0.0  # The stage that is under way.

    def take(self, number: int) -> Done[_T] | None:
        """Ask for each in order. With None, the caller is to do that one before it asks again."""
        if number >= self._tried and time.perf_counter() - self._asked_at < _SMALL_SECONDS:
            self._tried = min(number + _ABREAST, len(self._works))
            try:
                self._do(range(number, self._tried))
            except _SlowError:
                self._tried += _ALONE_AFTER_SLOW
        self._asked_at = time.perf_counter()
        return self._done.pop(number, None)

    @collector_paused()
    def _do(self, numbers: range) -> None:
        host = Host(self._check_in, idle_cores=lambda: 1)
        under_way = {number: self._works[number](host) for number in numbers}
        seconds = dict.fromkeys(numbers, 0.0)
        while under_way:
            for number in list(under_way):
                stages = under_way.pop(number)
                self._began = time.perf_counter()
                try:
                    next(stages)
                    under_way[number] = stages
                except StopIteration as end:
                    self._done[number] = Done(end.value, seconds[number] + self._seconds)
                except Exception:  # The caller will meet it again, and knows what to make of it.
                    pass
                seconds[number] += self._seconds
                self._check_in(None)

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._began

    def _check_in(self, _: object) -> None:
        if self._seconds > _SLOW_SECONDS:
            raise _SlowError
