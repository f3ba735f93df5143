"""The work done, the clock, cancellation, progress and the journal, in one object."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from egm_core.runtime.journal import Journal
from egm_core.runtime.machine import all_cores
from egm_core.runtime.threads import Crew
from egm_core.schema.options import Options
from egm_core.schema.progress import Progress

_T = TypeVar("_T")

Stages = Generator[None, None, _T]  # Work that pauses now and then, and returns its outcome.

_REPORT_EVERY_SECONDS = 0.1
# What a result takes, in sweeps of the whole table: a last gradient and the summary, and before
# them, for a start that is still being prepared, its effects and its deviance.
_SUMMARY_SWEEPS = 5
_PLACING_SWEEPS = 3


class Host(NamedTuple):
    """What a fit needs of the program that runs it."""

    # Called about ten times a second. It may raise, to cancel.
    monitor: Callable[[Progress], None] | None = None
    # How many cores the fit may use just now, when the options leave that open.
    idle_cores: Callable[[], int] = all_cores
    # A long search hands `save` a page now and then. Given those pages, another goes on from there.
    save: Callable[[bytes], None] | None = None
    saved: Sequence[bytes] = ()
    # Nested fits that differ only in their dimensions leave their steps here for each other.
    ladder: dict[Any, Any] | None = None


def finished(stages: Stages[_T]) -> _T:
    while True:
        try:
            next(stages)
        except StopIteration as end:
            outcome: _T = end.value
            return outcome


class OutOfTimeError(Exception):
    """Raised only inside `Monitor.limited`, whose caller makes do with what it has."""


class Monitor:
    """The search is steered by `work` alone. The clock only ever stops it, by raising."""

    def __init__(self, options: Options, host: Host | None = None) -> None:
        self._host = host = host or Host()
        self.journal = Journal(host.saved, host.save)
        self.ladder = host.ladder
        self.work = 0.0
        self.starts_done = 0
        self.starts_planned = 1
        self._began = time.perf_counter()
        self._time_limit = options.time_limit
        self._threads = options.threads
        self._iterations = 0
        self._lowest = math.inf
        self._next_report = 0.0
        self._pace: float | None = None  # Seconds for a unit of work, at the quickest.
        self._sweep: float | None = None  # The work of one, while the limit applies.
        self._has_point = False

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def counters(self) -> list[float]:
        return [self.work, self._iterations, self._lowest, self.seconds]

    def restore(self, counters: list[float]) -> None:
        self.work, iterations, self._lowest, seconds = counters
        self._iterations = int(iterations)
        self._began = time.perf_counter() - seconds

    def end_of_stage(self) -> Stages[None]:
        """The clock stands still until the next."""
        seconds = self.seconds
        yield
        self._began = time.perf_counter() - seconds

    @property
    def crew(self) -> Crew:
        wanted = self._host.idle_cores() if self._threads == "auto" else self._threads
        return Crew(max(1, min(wanted, all_cores())), self.check_in)

    def aside(self, options: Options) -> "Monitor":
        """For another fit that this one needs. It has this one's clock, and is canceled with it."""
        other = Monitor(options, Host(lambda _: self.check_in(), self._host.idle_cores))
        other._began = self._began
        other._time_limit = self._time_limit
        return other

    def beside(self, options: Options) -> "Monitor":
        """For another fit that stops when this one would, but has its own clock and no journal."""
        return Monitor(options, Host(lambda _: self.check_in(), lambda: self.crew.threads))

    @contextmanager
    def limited(self, sweep: float = 0.0) -> Iterator[None]:
        """Apply the time limit, early enough for a result of a table whose sweep is this work."""
        self._sweep = sweep
        self._has_point = False
        try:
            yield
        finally:
            self._sweep = None

    @contextmanager
    def timing(self, work: float) -> Iterator[None]:
        """Learn from some work how long a result will take."""
        self.check_in()
        began = time.thread_time()  # On the wall clock, a pause would pass for a slow pace.
        yield
        self._pace = min(self._pace or math.inf, (time.thread_time() - began) / work)

    def spend(self, iterations: int, work: float, lowest_deviance: float = math.inf) -> None:
        """Record one step of a batch, and check in."""
        self._iterations += iterations
        self.work += work
        self._lowest = min(self._lowest, lowest_deviance)
        self._has_point |= lowest_deviance < math.inf
        self.check_in()

    def check_in(self) -> None:
        """Look at the clock. The host may raise, to cancel."""
        seconds = self.seconds
        if self._host.monitor and seconds >= self._next_report:
            self._next_report = seconds + _REPORT_EVERY_SECONDS
            self._host.monitor(
                Progress(
                    starts_done=self.starts_done,
                    starts_planned=self.starts_planned,
                    iterations=self._iterations,
                    deviance=max(self._lowest, 0) if self._lowest < math.inf else None,
                    seconds=seconds,
                )
            )
        if self._time_limit is not None and self._sweep is not None:
            sweeps = _SUMMARY_SWEEPS + _PLACING_SWEEPS * (not self._has_point)
            if seconds + (self._pace or 0) * self._sweep * sweeps >= self._time_limit:
                raise OutOfTimeError
