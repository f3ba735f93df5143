"""The state of the whole service, and the completions that it owes a webhook."""

import json
from typing import NamedTuple

from egm_worker.store.connection import Connection
from egm_worker.store.leases import Worker


class Snapshot(NamedTuple):
    workers: list[Worker]
    waiting: dict[str, tuple[int, float]]  # By lane: jobs, and the oldest one's seconds.
    members_waiting: int
    running: int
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

    def snapshot(self) -> Snapshot:
        workers, lanes, members, running, deliveries, counters = self._connection.run("overview")
        named = (entry.decode().rpartition(" ") for entry in workers)
        return Snapshot(
            [Worker(name, int(processes)) for name, _, processes in named],
            {lane.decode(): (count, age / 1000) for lane, count, age in lanes},
            int(members),
            running,
            deliveries,
            {
                name.decode(): float(value)
                for name, value in zip(counters[::2], counters[1::2], strict=True)
            },
        )

    def due_deliveries(self, most: int, hidden_seconds: float) -> list[Delivery]:
        """Each is hidden from other takers for a while, and comes due again unless settled."""
        taken = self._connection.run("take_deliveries", most, round(1000 * hidden_seconds))
        return [Delivery(**json.loads(text), attempts=attempts) for text, attempts in taken]

    def settle(self, delivery: Delivery, retry_seconds: float | None) -> None:
        self._connection.run("settle_delivery", delivery.id, round(1000 * (retry_seconds or 0)))
