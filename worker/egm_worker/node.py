"""One Celery worker: its pool, the one task, and the keeper. Importing it reads the settings."""

import resource
import socket
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import WorkerLostError

from egm_worker import broker
from egm_worker.keeper import Keeper
from egm_worker.logs import configure_logging
from egm_worker.running import run_job
from egm_worker.settings import Settings
from egm_worker.store import Leases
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
    if settings.fit_memory_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (settings.fit_memory_bytes,) * 2)
    return Leases(broker.connect(app, settings), settings)


def fit(task: Any, job_id: str) -> None:
    run_job(_leases(), job_id, task.request.id)


app.task(fit, name=broker.FIT_TASK, bind=True, lazy=False)


def run(processes: int, *, reserved: bool) -> int:
    """Work until SIGTERM, then let the running fits end. Returns the exit status.

    A `reserved` worker takes only quick fits, so that they never wait behind long ones.
    """
    name = f"{new_id()[:8]}@{socket.gethostname()}"
    keeper = Keeper(
        Leases(broker.connect(app, settings), settings),
        settings,
        name,
        0 if reserved else processes,
    )

    def on_failure(task_id: str, exception: BaseException, args: list[str], **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            keeper.note_crash(args[0], task_id)

    signals.task_failure.connect(on_failure, weak=False)
    signals.worker_ready.connect(lambda **_: keeper.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: keeper.drain(), weak=False)
    worker = app.Worker(
        hostname=f"egm-{name}",
        concurrency=processes,
        queues=[QUEUES["quick"]] if reserved else list(QUEUES.values()),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    try:
        worker.start()
    finally:
        keeper.retire()
    return int(worker.exitcode or 0)
