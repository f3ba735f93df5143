"""The thread in a worker's main process that renews leases and sweeps for lost jobs.

It cannot live in the pool's processes: LAPACK may hold their interpreter lock for longer than
a lease. Nor can it use Celery's timer, which stops while the worker reconnects or drains.
"""

import contextlib
import logging
import os
import signal
import threading
import time
from collections import deque

from celery.worker import state
from redis import RedisError

from egm_worker.settings import Settings
from egm_worker.store import Leases, Worker

log = logging.getLogger("egm.worker")


class Keeper(threading.Thread):
    """A job's owner is the id of the Celery message that claimed it, which is never reused."""

    def __init__(self, leases: Leases, settings: Settings, name: str, processes: int) -> None:
        super().__init__(name="keeper", daemon=True)
        self._settings = settings
        self._leases = leases
        self._worker = Worker(name, processes)
        self._crashes: deque[tuple[str, str]] = deque()
        self._disowned_since: dict[str, float] = {}
        self._draining = False

    def note_crash(self, job_id: str, owner: str) -> None:
        self._crashes.append((job_id, owner))

    def drain(self) -> None:
        """Stop counting as a live worker, but go on renewing what is still running."""
        self._draining = True

    def retire(self) -> None:
        self.drain()
        with contextlib.suppress(RedisError):
            self._leases.retire(self._worker)

    def run(self) -> None:
        while True:
            try:
                self._tick()
            except RedisError as error:
                self._disowned_since.clear()
                log.warning("redis_unavailable", extra={"error": type(error).__name__})
            except Exception:  # Leases must outlive any one bad tick.
                log.exception("keeper_error")
            time.sleep(self._settings.tick_seconds)

    def _tick(self) -> None:
        self._renew()
        while self._crashes:
            job_id, owner = self._crashes[0]
            if self._leases.crashed(job_id, owner):
                log.warning("job_crashed", extra={"job": job_id})
            self._crashes.popleft()
        if self._draining:
            self._leases.retire(self._worker)
            return
        for job_id in self._leases.sweep(self._worker):
            log.info("job_resent", extra={"job": job_id})

    def _renew(self) -> None:
        now, disowned = time.monotonic(), {}
        # Copying the set of weak references is atomic; iterating the WeakSet is not.
        for request in filter(
            None, [reference() for reference in state.active_requests.data.copy()]
        ):
            job_id = request.args[0]
            if self._leases.renew(job_id, request.id):
                continue
            disowned[request.id] = since = self._disowned_since.get(request.id, now)
            # A fit notices a cancel between iterations. This is for one stuck inside a step.
            if now - since > self._settings.lease_seconds / 2 and request in state.active_requests:
                log.warning("job_killed", extra={"job": job_id})
                disowned[request.id] = float("inf")
                with contextlib.suppress(ProcessLookupError):
                    os.kill(request.worker_pid, signal.SIGKILL)
        self._disowned_since = disowned
