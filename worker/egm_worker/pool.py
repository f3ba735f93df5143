"""Celery's pool of processes, mended so that it outlives a reconnection."""

from typing import Any

from celery.concurrency import asynpool, prefork


class _Processes(asynpool.AsynPool):  # type: ignore[misc]
    def _track_child_process(self, proc: Any, hub: Any) -> None:
        """A process that has ended but is not yet reaped has None for its descriptor.

        Celery watches the whole pool afresh when Redis comes back, and that None would end the
        worker. Its timer reaps and replaces the process in any case.
        """
        if getattr(proc, "_sentinel_poll", 0) is not None:
            super()._track_child_process(proc, hub)


class Pool(prefork.TaskPool):  # type: ignore[misc]
    Pool = _Processes
