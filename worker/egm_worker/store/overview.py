"""The state of the whole service, and the completions that it owes a webhook."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from egm_worker.store.admitting import Limits
from egm_worker.store.connection import Connection
from egm_worker.store.leases import Worker

LANES = ("quick", "long", "batch")
OUTCOMES = ("succeeded", "failed", "canceled")


_FULL_WITHIN = 100_000  # Bytes. What is in use swings by about this much with Redis's buffers.


class Health(NamedTuple):
    workers: list[Worker]
    limit: int  # Bytes, or 0 if there is none.
    used: int
    reserved: int  # For the results of accepted work.

    @property
    def is_full(self) -> bool:
        return 0 < self.limit < self.used + self.reserved + _FULL_WITHIN

    @property
    def nodes(self) -> list[Worker]:
        """Without the reserves."""
        return [worker for worker in self.workers if worker.processes]


class Use(NamedTuple):
    """One tenant's."""

    waiting: dict[str, tuple[int, float]]  # By lane: jobs or chunks, and the first one's seconds.
    running: int
    members: int  # With replicates.
    stored: int
    reserved: int
    seconds: float  # Of the workers' time.
    ended: dict[str, int]

    @property
    def jobs(self) -> int:
        """In line, without the chunks."""
        return self.waiting["quick"][0] + self.waiting["long"][0]


IDLE = Use(dict.fromkeys(LANES, (0, 0.0)), 0, 0, 0, 0, 0.0, dict.fromkeys(OUTCOMES, 0))


class Snapshot(NamedTuple):
    tenants: dict[str, Use]
    deliveries: int
    counters: dict[str, float]


class Delivery(NamedTuple):
    id: str
    kind: str
    status: str
    url: str
    ended_at: int  # Milliseconds.
    attempts: int


class Overview:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def health(self, *, writing: bool = False) -> Health:
        """With `writing`, Redis also has to get a change onto its disk."""
        workers, *space = self._connection.run("health", int(writing))
        named = (entry.decode().rpartition(" ") for entry in workers)
        return Health([Worker(name, int(processes)) for name, _, processes in named], *space)

    def snapshot(self) -> Snapshot:
        tenants, deliveries, counters = self._connection.run("overview")
        uses = {name.decode(): _use(*rest) for name, *rest in sorted(tenants)}
        return Snapshot(uses, deliveries, _figures(counters))

    def set_limits(self, limits: Mapping[str, Limits]) -> None:
        """By tenant. They also hold for the work that is waiting."""
        by_tenant = {tenant: one._asdict() for tenant, one in limits.items()}
        self._connection.run("set_limits", json.dumps(by_tenant))

    def due_deliveries(self, most: int, hidden_seconds: float) -> list[Delivery]:
        """Each is hidden from other takers for a while, and comes due again unless settled."""
        taken = self._connection.run("take_deliveries", most, round(1000 * hidden_seconds))
        return [Delivery(**json.loads(text), attempts=attempts) for text, attempts in taken]

    def settle(self, delivery: Delivery, retry_seconds: float | None) -> None:
        self._connection.run("settle_delivery", delivery.id, round(1000 * (retry_seconds or 0)))


def _figures(pairs: list[bytes]) -> dict[str, float]:
    return {name.decode(): float(n) for name, n in zip(pairs[::2], pairs[1::2], strict=True)}


def _use(lanes: list[Any], running: int, usage: list[bytes]) -> Use:
    waiting = {lane.decode(): (count, age / 1000) for lane, count, age in lanes}
    count, age = waiting["batch"]
    slow = waiting.pop("slow")
    waiting["batch"] = count + slow[0], max(age, slow[1])
    account = Counter({name: int(value) for name, value in _figures(usage).items()})
    return Use(
        waiting,
        running,
        account["members"],
        account["bytes"] + account["scratch"],
        account["reserved"],
        account["milliseconds"] / 1000,
        {outcome: account[outcome] for outcome in OUTCOMES},
    )
