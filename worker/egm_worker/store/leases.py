"""Jobs as a worker sees them. Only the owner of a job's lease can change the job."""

import socket
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from egm_core import Progress, Result, Table
from egm_core.arrays import pieces
from egm_worker.settings import Settings
from egm_worker.store.connection import PREFIX, Connection
from egm_worker.store.held import Held, stored_table
from egm_worker.store.records import Failure, Outcome, new_id, refusal

# A fit that kills its own process is probably the cause. The loss of a whole worker is
# usually a deployment or a machine, so a job may see more of those.
MOST_CRASHES = 3
MOST_ATTEMPTS = 10

_CRASHED = Failure(
    code="fit_crashed",
    message=f"The process that ran this fit died {MOST_CRASHES} times, probably for lack of "
    "memory. Use a smaller table or fewer dimensions, or give the workers more memory.",
)
_ABANDONED = Failure(
    code="workers_lost",
    message=f"{MOST_ATTEMPTS} workers in turn were lost while running this fit. "
    "Check the workers' logs and memory, then submit it again.",
)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # The same in every container on a machine.


class Worker(NamedTuple):
    name: str
    processes: int  # 0 if it is reserved for quick fits.

    def __str__(self) -> str:
        return f"{self.name} {self.processes}"


class Leases:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection = connection
        self._lease = round(1000 * settings.lease_seconds)
        self._retention = round(1000 * (settings.retention_seconds or 0))
        self._machine = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else socket.gethostname()

    def claim(self, job_id: str, owner: str) -> "Lease | None":
        """None if the job is not waiting, or is in a format that only a newer worker reads."""
        if not (claimed := self.connection.run("claim", job_id, owner, self._lease, self._machine)):
            return None
        busy, saved, *hashes = claimed
        fields = {
            name.decode(): value
            for own in hashes
            for name, value in zip(own[::2], own[1::2], strict=True)
        }
        return Lease(self, job_id, owner, busy, saved, fields)

    def renew(self, job_id: str, owner: str) -> bool:
        """False, here and in a Lease, if the job was canceled, deleted or taken over."""
        return bool(self.connection.run("renew", job_id, owner, self._lease))

    def crashed(self, job_id: str, owner: str) -> bool:
        """Record that the fit's process died."""
        return bool(
            self.connection.run("crashed", job_id, owner, MOST_CRASHES, _CRASHED.model_dump_json())
        )

    def sweep(self, worker: Worker) -> list[str]:
        """Mark this worker as alive, and queue again the jobs whose lease or message is gone."""
        limits = self._lease, self._retention, MOST_ATTEMPTS, _ABANDONED.model_dump_json()
        return [job_id.decode() for job_id in self.connection.run("sweep", str(worker), *limits)]

    def retire(self, worker: Worker) -> None:
        self.connection.client.zrem(f"{PREFIX}workers", str(worker))

    def interim(self, job_id: str) -> tuple[Table, Result]:
        """The table and the fit whose replicates are being computed."""
        holds, result = self.connection.client.hmget(f"{PREFIX}job:{job_id}", "holds", "interim")
        if result is None:
            raise refusal("gone")
        return stored_table(self.connection, holds.decode().split()[0]), Result.model_validate_json(
            result
        )


class Lease:
    """One claimed job: a fit, or a chunk of a batch."""

    def __init__(
        self,
        leases: Leases,
        job_id: str,
        owner: str,
        busy: int,
        saved: list[bytes],
        fields: dict[str, bytes],
    ) -> None:
        self.leases, self.id = leases, job_id
        self.busy = busy  # Jobs running on this machine, with this one.
        self.saved = saved  # The journal of the attempts before this one.
        self._connection, self._owner, self._fields = leases.connection, owner, fields
        self.batch = self.field("batch").decode()
        self.held = Held(self._connection, fields.get("references"))
        self.members = (
            range(int(fields["first"]), int(fields["last"]) + 1) if self.batch else range(0)
        )

    def field(self, name: str) -> bytes:
        return self._fields.get(name, b"")

    def table(self) -> Table:
        return stored_table(self._connection, self.field("holds").decode().split()[0])

    def start(self) -> Result | None:
        digests = self.field("holds").split()
        return (
            Result.model_validate_json(self._connection.blob(digests[1])) if digests[1:] else None
        )

    def requests(self) -> dict[int, bytes]:
        """Of the chunk's members that have not been canceled. A replicate's is empty."""
        if self.field("parent"):
            return dict.fromkeys(self.members, b"")
        texts = self._connection.client.hmget(
            f"{PREFIX}batch:{self.batch}:requests", list(self.members)
        )
        return {index: text for index, text in zip(self.members, texts, strict=True) if text}

    def replicates(self) -> Iterator[bytes]:
        """In order. One that failed is empty."""
        key = f"{PREFIX}batch:{self.field('child').decode()}:outcomes"
        for part in pieces(0, int(self.field("replicates")), 200):
            for outcome in self._connection.client.hmget(key, list(range(part.start, part.stop))):
                yield (
                    outcome.split(b" ", 4)[4]
                    if outcome and outcome.startswith(b"succeeded")
                    else b""
                )

    def report(self, progress: Progress) -> int:
        """How many jobs this machine is running; 0 if the lease is lost."""
        return int(self._run("report", progress.model_dump_json()) or 0)

    def save(self, page: bytes) -> None:
        self._run("save", page)

    def finish(self, outcome: Outcome) -> bool:
        return bool(self._run("finish", *outcome))

    def fan_out(self, outcome: Outcome, replicates: int) -> bool:
        """Leave the fit waiting, until the pool has computed its replicates."""
        return bool(self._run("fan_out", outcome.payload, replicates, new_id()))

    def advance(self, done: dict[int, Outcome], following: int, *, going_on: bool) -> bool:
        """Commit members, and give back those from `following` on, less one if `going_on`."""
        outcomes = (part for index, outcome in done.items() for part in (index, *outcome))
        return bool(self._run("advance", following, int(going_on), *outcomes))

    def _run(self, script: str, *arguments: str | bytes | float) -> int | None:
        value: int | None = self._connection.run(script, self.id, self._owner, *arguments)
        return value
