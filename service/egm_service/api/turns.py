"""A few places, shared out among the keys."""

import asyncio
import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator


class Turns:
    """A free place goes to the key that holds the fewest, and among equals to each in turn."""

    def __init__(self, places: int, *, shared: bool) -> None:
        """If they are `shared`, no key has the last place to itself."""
        self._places = places
        self._most = places - shared
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[tuple[int, asyncio.Event]]] = {}

    @contextlib.asynccontextmanager
    async def taken(self, tenant: str, *, every_place: bool = False) -> AsyncIterator[None]:
        places = self._places if every_place else 1
        granted = asyncio.Event()
        turn = places, granted
        self._waiting.setdefault(tenant, deque()).append(turn)
        self._grant()
        try:
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._held[tenant] -= places
            else:
                self._waiting[tenant].remove(turn)
            if tenant in self._waiting:  # To the back, behind those that came meanwhile.
                self._waiting[tenant] = self._waiting.pop(tenant)
            self._grant()

    def _grant(self) -> None:
        while due := [
            t for t, line in self._waiting.items() if line and self._held[t] < self._most
        ]:
            tenant = min(due, key=self._held.__getitem__)
            places, granted = self._waiting[tenant][0]
            if self._held.total() + places > self._places:
                return
            self._waiting[tenant].popleft()
            self._waiting[tenant] = self._waiting.pop(tenant)
            self._held[tenant] += places
            granted.set()
