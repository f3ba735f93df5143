"""Counts the work done, watches the limits and reports progress."""

import time
from collections.abc import Callable

from egm_core.result import Progress

Monitor = Callable[[Progress], None]

_REPORT_EVERY_SECONDS = 0.1


class Budget:
    """The search is steered by `work` alone. The clock only ever stops it."""

    def __init__(
        self, max_iterations: int, time_limit: float | None, monitor: Monitor | None
    ) -> None:
        self.max_iterations = max_iterations
        self.work = 0.0
        self.starts_done = 0
        self.starts_planned = 0
        self.timed_out = False
        self._began = time.perf_counter()
        self._time_limit = time_limit
        self._monitor = monitor
        self._iterations = 0
        self._lowest = float("inf")
        self._next_report = 0.0

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def spend(self, iterations: int, work: float, lowest_deviance: float) -> float:
        """Record one step of a batch and return the time. The monitor may raise, to cancel."""
        self._iterations += iterations
        self.work += work
        self._lowest = min(self._lowest, lowest_deviance)
        seconds = self.seconds
        if self._time_limit is not None and seconds >= self._time_limit:
            self.timed_out = True
        if self._monitor and seconds >= self._next_report:
            self._next_report = seconds + _REPORT_EVERY_SECONDS
            self._monitor(
                Progress(
                    starts_done=self.starts_done,
                    starts_planned=self.starts_planned,
                    iterations=self._iterations,
                    deviance=max(self._lowest, 0),
                    seconds=seconds,
                )
            )
        return seconds
