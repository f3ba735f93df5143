"""Celery, configured to carry job ids and nothing else. The record in Redis is the truth."""

import contextlib
import logging
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from kombu.transport.redis import QoS
from redis import RedisError

from egm_worker.settings import Settings
from egm_worker.store.connection import QUEUE

FIT_TASK = "egm.fit"

log = logging.getLogger("egm.broker")


def make_celery(settings: Settings) -> Any:
    # Putting messages back while Redis is restarting can crash the worker. The sweep covers them.
    QoS.restore_at_shutdown = False
    app = Celery("egm", set_as_current=False)
    app.conf.update(
        broker_url=_kombu_url(settings.redis_url),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # Else a full Redis ends the worker.
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 2},
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        accept_content=["json"],
        # Late acknowledgement would rerun a long fit whenever the visibility timeout passed.
        task_acks_late=False,
        # A multiplier of 1 can stall after a Redis restart.
        worker_prefetch_multiplier=0,
        worker_disable_prefetch=True,
        worker_hijack_root_logger=False,
        worker_proc_alive_timeout=60,
    )
    return app


def warm_up(app: Any) -> None:
    """The first message would otherwise spend most of a second on imports and set-up."""
    with (
        contextlib.suppress(KombuError, RedisError, OSError),
        app.producer_or_acquire() as producer,
    ):
        producer.connection.ensure_connection(max_retries=0)


def send(app: Any, job_id: str) -> None:
    """A failure is only logged: the job is stored, and a sweep will send it again."""
    try:
        app.send_task(FIT_TASK, args=[job_id], ignore_result=True)
    except (KombuError, RedisError, OSError) as error:
        log.warning("send_failed job=%s error=%s", job_id, type(error).__name__)


def _kombu_url(url: str) -> str:
    """Kombu has its own spelling of a unix socket and its database."""
    if not url.startswith("unix://"):
        return url
    path, separator, query = url.removeprefix("unix://").partition("?")
    return f"redis+socket://{path}{separator}{query.replace('db=', 'virtual_host=')}"
