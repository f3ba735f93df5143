"""Connections that follow the primary when it changes.

A former primary may refuse writes, go on taking them, or fall silent. A connection notices the
first itself. For the others, a thread in each process asks now and then where the URL leads, and
cuts the connections that go elsewhere.
"""

import contextlib
import logging
import os
import re
import socket
import threading
import time
import weakref
from functools import cache
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import (
    Sentinel,
    SentinelConnectionPool,
    SentinelManagedConnection,
    SentinelManagedSSLConnection,
)

from egm_worker.addresses import read_url

GREETING_SECONDS = 3.0  # A server that is silent for this long may no longer be the primary.

_LOOK_EVERY_SECONDS = 1.5
_DEMOTED = re.compile(r"\b(READONLY|MASTERDOWN)\b|^(UNBLOCKED|REDIRECT) ")

log = logging.getLogger("egm.store")


class _Lookout:
    """Where one URL leads, and this process's connections through it."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self.primary: str | None = None  # Its run id, at the latest look.
        self._servers: weakref.WeakKeyDictionary[socket.socket, str] = weakref.WeakKeyDictionary()
        self._lock = threading.Lock()
        self._is_looking = False

    def watch(self, connected: socket.socket, server: str) -> None:
        with self._lock:
            self._servers[connected] = server
            if not self._is_looking:
                threading.Thread(target=self._look_out, name="lookout", daemon=True).start()
                self._is_looking = True

    def _look_out(self) -> None:
        """For as long as there are connections."""
        options = {"socket_timeout": GREETING_SECONDS, "socket_connect_timeout": 2}
        options |= read_url(self._url).options
        pool = pool_of(self._url, options | {"connection_class": _plain_class(self._url)})
        while True:
            time.sleep(_LOOK_EVERY_SECONDS)
            # Those made after the look has begun may know better.
            with self._lock:
                watched = [pair for pair in self._servers.items() if pair[0].fileno() >= 0]
                if not watched:
                    self._is_looking = False
                    return
            with contextlib.suppress(redis.RedisError, OSError):
                self._look(redis.Redis(connection_pool=pool), watched)
            pool.disconnect()

    def _look(self, client: Any, watched: list[tuple[socket.socket, str]]) -> None:
        info = client.info()
        if info.get("role") != "master" or "run_id" not in info:
            return
        self.primary = str(info["run_id"])
        for connected, server in watched:
            if server != self.primary:
                # This also ends a wait in another thread. TLS's own shutdown is not safe there.
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connected, socket.SHUT_RDWR)


_lookout_of = cache(_Lookout)


def primary_of(url: str) -> str | None:
    """The run id of the server that it led to a moment ago, if that is known."""
    return _lookout_of(url).primary


def _plain_class(url: str) -> Any:
    address = read_url(url)
    if address.sentinels:
        return SentinelManagedSSLConnection if address.has_tls else SentinelManagedConnection
    return address.options.get("connection_class", redis.Connection)


@cache
def connection_class(url: str) -> Any:
    address = read_url(url)

    class Following(_plain_class(url)):  # type: ignore[misc]
        def _connect(self) -> Any:
            if address.sentinels:  # After an error, redis-py would try the same server again.
                self.host, self.port = self.connection_pool.get_master_address()
            return super()._connect()

        def on_connect_check_health(self, check_health: bool = True) -> None:
            if address.is_unix:
                super().on_connect_check_health(check_health)
                return
            connected = self._sock
            connected.settimeout(min(GREETING_SECONDS, self.socket_timeout or GREETING_SECONDS))
            super().on_connect_check_health(check_health)
            with contextlib.suppress(redis.exceptions.NoPermissionError):  # The start names that.
                self.send_command("INFO", "server", check_health=False)
                if server := re.search(rb"run_id:(\w+)", self.read_response()):
                    _lookout_of(url).watch(connected, server[1].decode())
            connected.settimeout(self.socket_timeout)

        def read_response(self, *given: Any, **named: Any) -> Any:
            try:
                return super().read_response(*given, **named)
            except redis.ResponseError as error:
                if not (isinstance(error, redis.ReadOnlyError) or _DEMOTED.search(str(error))):
                    raise
                self.disconnect()
                raise redis.ConnectionError(
                    "The server is a replica, and not the primary."
                ) from None

    return Following


def pool_of(url: str, options: dict[str, Any]) -> redis.ConnectionPool:
    """With these options for its connections, among which are the URL's own."""
    if not (sentinels := read_url(url).sentinels):
        return redis.ConnectionPool(**options)
    manager = Sentinel(sentinels.addresses, sentinel_kwargs=sentinels.options)
    return SentinelConnectionPool(sentinels.service, manager, **options)  # type: ignore[no-untyped-call]


def client_for(url: str, patience: float) -> Any:
    # One immediate retry replaces a connection that a restart or a failover has left dead. Every
    # script may be repeated safely.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    options = {"socket_timeout": patience, "socket_connect_timeout": 2, "retry": retry}
    options |= read_url(url).options | {"connection_class": connection_class(url)}
    return redis.Redis.from_pool(pool_of(url, options))
