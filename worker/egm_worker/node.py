"""A worker node: Celery's pool, the one task, and the keeper. Importing it reads the settings."""

import socket
from functools import cache
from typing import Any

from celery import signals
from celery.exceptions import WorkerLostError
from redis import RedisError

from egm_worker import broker
from egm_worker.keeper import Keeper
from egm_worker.logs import configure_logging
from egm_worker.running import run_job
from egm_worker.settings import Settings
from egm_worker.store import Connection, Leases
from egm_worker.store.records import new_id

settings = Settings()
app = broker.make_celery(settings)
# Where pool processes are spawned rather than forked, as on macOS, they find the task by this.
app.conf.imports = [__name__]
signals.setup_logging.connect(configure_logging)


@cache
def _leases() -> Leases:
    return Leases(Connection(settings.redis_url), settings.lease_seconds)


def fit(task: Any, job_id: str) -> None:
    run_job(_leases(), job_id, task.request.id)


app.task(fit, name=broker.FIT_TASK, bind=True, lazy=False)


def alive_here() -> bool:
    try:
        return any(name.endswith(f"@{socket.gethostname()}") for name in _leases().live_workers())
    except RedisError:
        return False


def run(processes: int) -> int:
    """Work until SIGTERM, then let the running fits end. Returns the exit status."""
    name = f"egm-{new_id()[:8]}@{socket.gethostname()}"
    keeper = Keeper(app, settings, name)

    def on_failure(task_id: str, exception: BaseException, args: list[str], **_: Any) -> None:
        if isinstance(exception, WorkerLostError):
            keeper.note_crash(args[0], task_id)

    signals.task_failure.connect(on_failure, weak=False)
    signals.worker_ready.connect(lambda **_: keeper.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: keeper.drain(), weak=False)
    worker = app.Worker(
        hostname=name,
        concurrency=processes,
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
