"""One subscription to Redis that wakes every client waiting on a job."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from redis import RedisError
from redis.asyncio import Redis, Sentinel

from egm_worker.addresses import read_url
from egm_worker.failover import GREETING_SECONDS, primary_of
from egm_worker.store.connection import CHANGES

_QUIET_SECONDS = 1.0


class Changes:
    def __init__(self, redis_url: str) -> None:
        self.closed = False
        self._url = redis_url
        self._sentinel: Any = None
        self._watchers: defaultdict[str, dict[asyncio.Event, bool]] = defaultdict(dict)

    @contextlib.contextmanager
    def watch(self, job_id: str, *, every_change: bool) -> Iterator[asyncio.Event]:
        """An event that is set whenever the job or batch may have ended, or just changed."""
        self._watchers[job_id][event := asyncio.Event()] = every_change
        try:
            yield event
        finally:
            del self._watchers[job_id][event]
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def close(self) -> None:
        """Release the waiting clients, so that they do not hold up a shutdown."""
        self.closed = True
        self._wake(*self._watchers)

    async def listen(self) -> None:
        while True:
            with contextlib.suppress(RedisError, OSError):
                await self._relay()
            await asyncio.sleep(0.5)

    def _client(self) -> Any:
        address = read_url(self._url)
        options: dict[str, Any] = {"socket_connect_timeout": 2, "health_check_interval": 15}
        if not (sentinels := address.sentinels):
            return Redis.from_url(self._url, **options)
        options |= address.options | {"ssl": address.has_tls}
        options.pop("connection_class", None)
        if not self._sentinel:
            self._sentinel = Sentinel(sentinels.addresses, sentinel_kwargs=sentinels.options)
        return self._sentinel.master_for(sentinels.service, **options)

    async def _relay(self) -> None:
        """Until the connection fails, or another server has become the primary."""
        client = self._client()
        async with client, client.pubsub() as channel:
            async with asyncio.timeout(GREETING_SECONDS):
                server = str((await client.info("server")).get("run_id"))
                await channel.subscribe(CHANGES)
            while primary_of(self._url) in (None, server):
                message = await channel.get_message(timeout=_QUIET_SECONDS)
                if message and message["type"] == "subscribe":
                    self._wake(*self._watchers)  # Changes before this moment were not heard.
                elif message and message["type"] == "message":
                    job_id, how = message["data"].decode().split()
                    self._wake(job_id, ended=how == "ended")

    def _wake(self, *job_ids: str, ended: bool = True) -> None:
        for job_id in job_ids:
            for event, every_change in self._watchers.get(job_id, {}).items():
                if ended or every_change:
                    event.set()
