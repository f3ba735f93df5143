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

from egm_worker.server import cause_of
from egm_worker.settings import Settings
from egm_worker.store import Leases

log = logging.getLogger("egm.worker")


class Keeper(threading.Thread):
    """A job's owner is the id of the Celery message that claimed it, which is never reused."""

    def __init__(self, leases: Leases, settings: Settings) -> None:
        super().__init__(name="keeper", daemon=True)
        self._settings = settings
        self._leases = leases
        self._crashes: deque[str] = deque()
        self._disowned_since: dict[str, float] = {}
        self._draining = False
        self._news = threading.Event()

    def note_crash(self, owner: str) -> None:
        self._crashes.append(owner)
        self._news.set()

    def drain(self) -> None:
        """Stop counting as a live worker, but go on renewing what is still running."""
        self._draining = True

    def hand_back(self) -> None:
        """If Redis is away, the leases run out instead."""
        self.drain()
        with contextlib.suppress(RedisError):
            for job_id in self._leases.hand_back():
                log.info("job_handed_back", extra={"job": job_id})

    def run(self) -> None:
        while True:
            try:
                self._tick()
            except RedisError as error:
                self._disowned_since.clear()
                log.warning("redis_unavailable", extra={"error": cause_of(error)})
            except Exception:  # Leases must outlive any one bad tick.
                log.exception("keeper_error")
            self._news.wait(self._settings.tick_seconds)
            self._news.clear()

    def _tick(self) -> None:
        self._renew()
        while self._crashes:
            if job_id := self._leases.crashed(self._crashes[0]):
                log.warning("job_crashed", extra={"job": job_id})
            self._crashes.popleft()
        if self._draining:
            self._leases.retire()
            return
        deadline = time.monotonic() + self._settings.tick_seconds
        while not self._leases.upgrade() and time.monotonic() < deadline:
            pass
        for job_id in self._leases.sweep():
            log.info("job_resent", extra={"job": job_id})

    def _renew(self) -> None:
        # Copying the set of weak references is atomic; iterating the WeakSet is not.
        active = [*filter(None, [reference() for reference in state.active_requests.data.copy()])]
        kept = self._leases.renew(request.id for request in active) if active else set()
        now = time.monotonic()
        disowned = {}
        for request in active:
            if request.id in kept:
                continue
            disowned[request.id] = since = self._disowned_since.get(request.id, now)
            # A fit notices a cancel between iterations. This is for one stuck inside a step.
            if now - since > self._settings.lease_seconds / 2 and request in state.active_requests:
                log.warning("job_killed", extra={"pid": request.worker_pid})
                disowned[request.id] = float("inf")
                with contextlib.suppress(ProcessLookupError):
                    os.kill(request.worker_pid, signal.SIGKILL)
        self._disowned_since = disowned
