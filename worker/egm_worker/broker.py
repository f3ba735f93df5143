"""Celery, configured to carry job ids and nothing else. The record in Redis is the truth."""

import contextlib
import logging
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from celery import Celery
from kombu.exceptions import KombuError
from kombu.transport.redis import QoS
from redis import RedisError

from egm_worker.settings import Settings
from egm_worker.store.connection import QUEUES, Connection, Lane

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
        broker_transport_options={
            "socket_timeout": 10,
            "socket_connect_timeout": 2,
            "queue_order_strategy": "sorted",  # A free process takes from the first that has work.
        },
        broker_use_ssl=_tls_options(settings.redis_url),
        task_default_queue=QUEUES["quick"],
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


def connect(app: Any, settings: Settings) -> Connection:
    """To the store. A job that it queues gets its message through this application."""

    def send(job_id: str, lane: Lane) -> None:
        try:
            app.send_task(FIT_TASK, args=[job_id], queue=QUEUES[lane], ignore_result=True)
        except (KombuError, RedisError, OSError) as error:
            # The job is stored, and a sweep will send it again.
            log.warning("send_failed", extra={"job": job_id, "error": type(error).__name__})

    return Connection(settings.redis_url, send)


def _tls_options(url: str) -> dict[str, Any] | None:
    """Kombu would not check the server's certificate unless told to. redis-py does."""
    if not url.startswith("rediss://"):
        return None
    given = {
        name: value for name, value in parse_qsl(urlsplit(url).query) if name.startswith("ssl_")
    }
    return {"ssl_cert_reqs": "required", "ssl_check_hostname": True} | given


def _kombu_url(url: str) -> str:
    """Kombu has its own spelling of a unix socket and its database."""
    if not url.startswith("unix://"):
        return url.partition("?")[0]
    path, separator, query = url.removeprefix("unix://").partition("?")
    return f"redis+socket://{path}{separator}{query.replace('db=', 'virtual_host=')}"
