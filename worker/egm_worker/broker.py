"""Celery, configured to wake a free process and nothing else. The record in Redis is the truth."""

import contextlib
import logging
import os
from typing import Any

import redis
from celery import Celery
from kombu.connection import Connection as KombuConnection
from kombu.exceptions import KombuError
from kombu.transport import redis as kombu_redis

from egm_worker.addresses import read_url
from egm_worker.failover import connection_class, pool_of
from egm_worker.server import PREFIX
from egm_worker.settings import Settings
from egm_worker.store.connection import QUEUES, Connection, Lane

FIT_TASK = "egm.fit"

_ONLY_FOR_TCP = ("host", "port", "socket_keepalive", "socket_keepalive_options")

log = logging.getLogger("egm.broker")


class _Channel(kombu_redis.Channel):
    # Putting messages back while Redis is restarting can crash the worker. The sweep covers them.
    do_restore = False

    @property
    def _url(self) -> str:
        # A producer keeps its channel after a send has failed, and this makes it take a new one.
        if not (self.connection and self.connection.client):
            raise redis.ConnectionError("The channel has been closed.")
        return str(self.connection.client.transport_options["egm_url"])

    def _connparams(self, asynchronous: bool = False) -> dict[str, Any]:
        """Kombu reads a URL otherwise than redis-py does, so it gets redis-py's reading."""
        given = read_url(self._url).options
        given.pop("connection_class", None)
        self.connection_class = connection_class(self._url)
        defaults = super()._connparams(asynchronous)  # type: ignore[no-untyped-call]
        defaults["host"] = "localhost"
        unused = _ONLY_FOR_TCP if "path" in given else ()
        return {name: value for name, value in defaults.items() if name not in unused} | given

    def _get_pool(self, asynchronous: bool = False) -> redis.ConnectionPool:
        return pool_of(self._url, self._connparams(asynchronous))


class _Connection(KombuConnection):
    def ensure_connection(self, *given: Any, **named: Any) -> Any:
        """Celery's pauses would grow to half a minute, long after a new primary is there."""
        pauses = {"interval_start": 0.5, "interval_step": 0.5, "interval_max": 2}
        return super().ensure_connection(*given, **(pauses | named))  # type: ignore[no-untyped-call]


class Transport(kombu_redis.Transport):
    Channel = _Channel


def make_celery(settings: Settings) -> Any:
    # Celery prefers its own variables to any configuration, and they may be another program's.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("egm", set_as_current=False)
    app.conf.update(
        broker_url="redis://EGM_REDIS_URL",  # Only Celery's log shows this.
        broker_transport=f"{__name__}:{Transport.__name__}",
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # Else a full Redis ends the worker.
        broker_transport_options={
            "egm_url": settings.redis_url,
            "global_keyprefix": PREFIX,
            "fanout_prefix": False,  # So that the rights do not depend on the database.
            "ack_emulation": False,  # It would cost two writes a message.
            "socket_timeout": 10,
            "socket_connect_timeout": 2,
        },
        task_default_queue=QUEUES["quick"],
        task_ignore_result=True,
        task_publish_retry_policy={"max_retries": 1, "interval_start": 0},
        accept_content=["json"],
        task_acks_late=False,
        # A multiplier of 1 can stall after a Redis restart.
        worker_prefetch_multiplier=0,
        worker_disable_prefetch=True,
        worker_hijack_root_logger=False,
        worker_proc_alive_timeout=60,
    )
    app.amqp.Connection = _Connection
    return app


def warm_up(app: Any) -> None:
    """The first message would otherwise spend most of a second on imports and set-up."""
    with (
        contextlib.suppress(KombuError, redis.RedisError, OSError),
        app.producer_or_acquire() as producer,
    ):
        producer.connection.ensure_connection(max_retries=0)


def connect(app: Any, settings: Settings) -> Connection:
    """To the store. Work that it queues gets its message through this application."""

    def wake(lane: Lane) -> None:
        try:
            app.send_task(FIT_TASK, queue=QUEUES[lane], ignore_result=True)
        except (KombuError, redis.RedisError, OSError) as error:
            # The work is stored, and a sweep will send another.
            log.warning("send_failed", extra={"error": type(error).__name__})

    return Connection(settings.redis_url, wake)
