"""Keep an eye on the store, through a connection that does not wait long for it."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import anyio
import redis

from egm_worker.server import cause_of
from egm_worker.store import Connection, Limits, Overview
from egm_worker.store.overview import Health, Snapshot

_T = TypeVar("_T")

_PATIENCE_SECONDS = 2.0
_LOOK_EVERY_SECONDS = 1.0
_SILENCES_WHEN_FROZEN = 2

log = logging.getLogger("egm.api")


class StoreWatch:
    def __init__(self, redis_url: str) -> None:
        self._overview = Overview(Connection(redis_url, patience=_PATIENCE_SECONDS))
        self._threads = anyio.CapacityLimiter(4)  # The usual ones may all be waiting for Redis.
        self._silences = 0

    @property
    def is_frozen(self) -> bool:
        return self._silences >= _SILENCES_WHEN_FROZEN

    async def health(self, *, writing: bool = False) -> Health:
        return await self._asked(partial(self._overview.health, writing=writing))

    async def snapshot(self) -> Snapshot:
        return await self._asked(self._overview.snapshot)

    async def _asked(self, question: Callable[[], _T]) -> _T:
        with anyio.move_on_after(_PATIENCE_SECONDS):
            return await anyio.to_thread.run_sync(
                question, abandon_on_cancel=True, limiter=self._threads
            )
        raise redis.TimeoutError(f"No answer in {_PATIENCE_SECONDS:g} s")

    async def run(self, limits: Mapping[str, Limits]) -> None:
        """Give the workers these limits, and then log each change of the store's state."""
        before = "store_ready"
        told = False
        while True:
            fields: dict[str, object]
            try:
                if not told:
                    await self._asked(partial(self._overview.set_limits, limits))
                    told = True
                health = await self.health()
                self._silences = 0
                state = "store_full" if health.is_full else "store_ready"
                fields = {"used": health.used, "reserved": health.reserved, "limit": health.limit}
            except redis.RedisError as error:
                state = "store_unavailable"
                fields = {"error": cause_of(error)}
                self._silences = self._silences + 1 if isinstance(error, redis.TimeoutError) else 0
            if state != before:
                level = logging.INFO if state == "store_ready" else logging.WARNING
                log.log(level, before := state, extra=fields)
            # After a silence it asks again at once, so that a thaw is seen at once.
            await asyncio.sleep(0 if self._silences else _LOOK_EVERY_SECONDS)
