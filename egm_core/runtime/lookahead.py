"""Many small fits, a few abreast: each takes a stage before any takes the next.

A small fit runs much code once, and mostly waits for the processor to fetch it. The next fit's same
stage finds that code at hand. The fits share nothing else, and so keep their digits.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from typing import Generic, NamedTuple, TypeVar

from egm_core.runtime.collection import collector_paused
from egm_core.runtime.monitor import Host, Stages

_T = TypeVar("_T")

_MOST_ABREAST = 24  # More gain nothing, since their own data then fill the cache.
_PLANNED_SECONDS = 0.15  # For a group, at the pace of the works before it.
# A group that takes longer is given up. So it holds little memory, and delays no cancellation.
_MOST_SECONDS = 0.5
_MOST_FOR_A_STAGE = 0.05  # Of one work.
_ALONE_AFTER_THAT = 100  # So many works are then left to the caller, which keeps the waste small.


class Done(NamedTuple, Generic[_T]):
    outcome: _T
    seconds: float


class _SlowError(Exception):
    """A group is taking too long."""


class Lookahead(Generic[_T]):
    """Does the next few of some numbered works abreast, while they prove to be small.

    It leaves to its caller any that is slow or that fails, and so has no errors of its own.
    """

    def __init__(self, works: Mapping[int, Callable[[Host], Stages[_T]]]) -> None:
        self._works = works
        self._untried = deque(works)
        self.done: dict[int, Done[_T]] = {}  # Those that have yet to be taken.
        self._latest_began = -math.inf  # The work before, as if the caller had done it.
        self._deadline = math.inf  # Of the stage that is under way.

    def take(self, number: int) -> Done[_T] | None:
        """Ask for each in order. With None, the caller is to do that one before it asks again."""
        if self._untried and self._untried[0] == number:
            pace = max(time.perf_counter() - self._latest_began, _PLANNED_SECONDS / _MOST_ABREAST)
            group = self._next(max(round(_PLANNED_SECONDS / pace), 1))
            try:
                if len(group) > 1:
                    self._do(group)
            except _SlowError:
                self._next(_ALONE_AFTER_THAT)
        done = self.done.pop(number, None)
        self._latest_began = time.perf_counter() - (done.seconds if done else 0)
        return done

    def _next(self, count: int) -> list[int]:
        return [self._untried.popleft() for _ in range(min(count, len(self._untried)))]

    @collector_paused()
    def _do(self, group: list[int]) -> None:
        host = Host(self._check_in, idle_cores=lambda: 1)
        end = time.perf_counter() + _MOST_SECONDS
        with ExitStack() as stack:  # A paused fit holds BLAS to one thread until it is closed.
            turns = deque(
                (number, stack.enter_context(closing(self._works[number](host))), 0.0)
                for number in group
            )
            while turns:
                number, stages, seconds = turns.popleft()
                began = time.perf_counter()
                self._deadline = min(end, began + _MOST_FOR_A_STAGE)
                try:
                    next(stages)
                    turns.append((number, stages, seconds + time.perf_counter() - began))
                except StopIteration as last:
                    self.done[number] = Done(last.value, seconds + time.perf_counter() - began)
                except Exception:  # The caller will meet it again, and knows what to make of it.
                    pass
                self._check_in(None)  # Also for a stage that this check has just stopped.

    def _check_in(self, _: object) -> None:
        if time.perf_counter() > self._deadline:
            raise _SlowError
