"""One Celery worker: its pool, the one task, and the keeper. Importing it reads the settings."""

import os
import signal
import socket
import threading
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import WorkerLostError

from egm_worker import broker, memory
from egm_worker.keeper import Keeper
from egm_worker.logs import configure_logging
from egm_worker.mender import Mender
from egm_worker.pool import Pool
from egm_worker.running import take_turn
from egm_worker.server import check_server
from egm_worker.settings import Settings
from egm_worker.store import Leases, Worker
from egm_worker.store.connection import QUEUES
from egm_worker.store.records import new_id

settings = Settings()
app = broker.make_celery(settings)
# Where pool processes are spawned rather than forked, as on macOS, they find the task by this.
app.conf.imports = [__name__]
signals.setup_logging.connect(configure_logging)


@cache
def _leases() -> Leases:
    """Once in each pool process."""
    memory.confine(settings.fit_memory_bytes)
    return Leases(broker.connect(app, settings), settings, Worker(*app.conf.egm_worker))


def fit(task: Any, *_: str) -> None:
    """A message that was stored in format 1 has a job's id, which is not needed."""
    # A service manager may send its stop to every process, and that must not pass for a crash.
    usual = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        take_turn(_leases(), task.request.id)
    finally:
        signal.signal(signal.SIGTERM, usual)


app.task(fit, name=broker.FIT_TASK, bind=True, lazy=False)


def run(processes: int, *, reserved: bool) -> int:
    """Work until SIGTERM, then let the running fits end. SIGUSR2 hands them back instead.

    A `reserved` worker takes only short work, so that it never waits behind long fits. Returns
    the exit status.
    """
    check_server(settings.redis_url)
    memory.check_limit(settings.fit_memory_bytes)
    identity = Worker(f"{new_id()[:8]}@{socket.gethostname()}", 0 if reserved else processes)
    app.conf.egm_worker = list(identity)
    keeper = Keeper(Leases(broker.connect(app, settings), settings, identity), settings)

    def on_failure(task_id: str, exception: BaseException, **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            keeper.note_crash(task_id)

    def leave() -> None:
        keeper.hand_back()
        os._exit(0)  # Celery would wait for the pool, which the supervisor ends.

    signal.signal(signal.SIGUSR2, lambda *_: threading.Thread(target=leave).start())
    signals.task_failure.connect(on_failure, weak=False)
    signals.worker_ready.connect(lambda **_: keeper.start(), weak=False)
    if not reserved:
        mender = Mender(broker.connect(app, settings))
        signals.worker_ready.connect(lambda **_: mender.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: keeper.drain(), weak=False)
    worker = app.Worker(
        hostname=f"egm-{identity.name}",
        concurrency=processes,
        pool_cls=Pool,
        queues=[QUEUES["quick"]] if reserved else list(QUEUES.values()),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        keeper.hand_back()
    return int(worker.exitcode or 0)
