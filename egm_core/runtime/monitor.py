"""Counts the work done, watches the limits and reports progress."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from egm_core.runtime.journal import Journal
from egm_core.runtime.threads import Crew
from egm_core.schema.options import Options
from egm_core.schema.progress import Progress

_REPORT_EVERY_SECONDS = 0.1


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Host(NamedTuple):
    """What a fit needs of the program that runs it."""

    # Called about ten times a second. It may raise, to cancel.
    monitor: Callable[[Progress], None] | None = None
    # How many cores the fit may use just now, when the options leave that open.
    idle_cores: Callable[[], int] = all_cores
    # A long search hands `save` a page now and then. Given those pages, another goes on from there.
    save: Callable[[bytes], None] | None = None
    saved: Sequence[bytes] = ()


class Budget:
    """The search is steered by `work` alone. The clock only ever stops it."""

    def __init__(self, options: Options, host: Host) -> None:
        self.max_iterations = options.max_iterations
        self.journal = Journal(host.saved, host.save)
        self.work = 0.0
        self.starts_done = 0
        self.starts_planned = 1
        self.timed_out = False
        self.results_owed = 1  # The most that may have to be made if the search stops soon.
        self._began = time.perf_counter()
        self._time_limit = options.time_limit
        self._threads = options.threads
        self._monitor = host.monitor
        self._idle_cores = host.idle_cores
        self._iterations = 0
        self._lowest = float("inf")
        self._next_report = 0.0
        self._pace = float("inf")  # Seconds for a unit of work, at the quickest.
        self._reserve = 0.0  # The seconds that one result would take from here.

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def counters(self) -> list[float]:
        return [self.work, self._iterations, self._lowest, self.seconds]

    def restore(self, counters: list[float]) -> None:
        self.work, iterations, self._lowest, seconds = counters
        self._iterations, self._began = int(iterations), time.perf_counter() - seconds

    @property
    def crew(self) -> Crew:
        wanted = self._idle_cores() if self._threads == "auto" else self._threads
        return Crew(max(1, min(wanted, all_cores())), self.check_in)

    @contextmanager
    def timing(self, work: float, *, to_finish: float) -> Iterator[None]:
        """Time some work, and have the limit allow for that between stopping and a result."""
        began = time.thread_time()  # On the wall clock, a pause would pass for a slow pace.
        yield
        self._pace = min(self._pace, (time.thread_time() - began) / work)
        self._reserve = self._pace * to_finish
        self.check_in()

    def spend(self, iterations: int, work: float, lowest_deviance: float) -> float:
        """Record one step of a batch, and check in."""
        self._iterations += iterations
        self.work += work
        self._lowest = min(self._lowest, lowest_deviance)
        return self.check_in()

    def check_in(self) -> float:
        """Look at the clock and return the time. The monitor may raise, to cancel."""
        seconds = self.seconds
        ready = seconds + self._reserve * self.results_owed
        if self._time_limit is not None and ready >= self._time_limit:
            self.timed_out = True
        if self._monitor and seconds >= self._next_report:
            self._next_report = seconds + _REPORT_EVERY_SECONDS
            self._monitor(
                Progress(
                    starts_done=self.starts_done,
                    starts_planned=self.starts_planned,
                    iterations=self._iterations,
                    deviance=max(self._lowest, 0) if self._lowest < float("inf") else None,
                    seconds=seconds,
                )
            )
        return seconds
