"""Jobs as a worker sees them. Only the owner of a job's lease can change the job."""

import socket
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from egm_core import Progress, Result, Table
from egm_core.arrays import pieces
from egm_worker.server import PREFIX
from egm_worker.settings import Settings
from egm_worker.store.connection import Connection
from egm_worker.store.courier import Courier
from egm_worker.store.held import Held, stored_table
from egm_worker.store.pieces import PIECE_BYTES
from egm_worker.store.records import Failure, Outcome, StoreError, new_id, refusal

# A fit that kills its own process is probably the cause. The loss of a whole worker is
# usually a machine's, so a job may see more of those.
MOST_CRASHES = 3
MOST_ATTEMPTS = 10

_CRASHED = Failure(
    code="fit_crashed",
    message=f"The process that ran this fit died {MOST_CRASHES} times, probably for lack of "
    "memory. Use a smaller table or fewer dimensions, or give the workers more memory.",
).model_dump_json()
_ABANDONED = Failure(
    code="workers_lost",
    message=f"{MOST_ATTEMPTS} workers in turn were lost while running this fit. "
    "Check the workers' logs and memory, then submit it again.",
).model_dump_json()
_OVERRAN = Failure(
    code="out_of_time",
    message="This ran for more than twice the time that the operator allows, with no point to "
    "stop at. Ask for less, or have the operator raise EGM_MAX_FIT_SECONDS.",
).model_dump_json()
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")  # The same in every container on a machine.


class Worker(NamedTuple):
    name: str
    processes: int  # 0 if it is a reserve, for short work only.

    def __str__(self) -> str:
        return f"{self.name} {self.processes}"


class Leases:
    def __init__(self, connection: Connection, settings: Settings, worker: Worker) -> None:
        self.connection = connection
        self._worker = worker
        self._lease = round(1000 * settings.lease_seconds)
        self._retention = round(1000 * (settings.retention_seconds or 0))
        self._machine = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else socket.gethostname()

    def claim(self, owner: str) -> "Lease | None":
        """The job whose turn it is, if this worker may take any."""
        where = self._machine, self._worker.name, int(not self._worker.processes)
        if not (claimed := self.connection.run("claim", owner, self._lease, *where)):
            return None
        job_id, busy, saved, *hashes = claimed
        fields = {
            name.decode(): value
            for flat in hashes
            for name, value in zip(flat[::2], flat[1::2], strict=True)
        }
        return Lease(self, job_id.decode(), owner, busy, saved, fields)

    def renew(self, owners: Iterable[str]) -> set[str]:
        """Those whose jobs have not been canceled, deleted or taken over."""
        kept = self.connection.run("renew", self._lease, _OVERRAN, *owners)
        return {owner.decode() for owner in kept}

    def crashed(self, owner: str) -> str | None:
        """Record that a process died, and give the job that it had."""
        job_id = self.connection.run("crashed", owner, MOST_CRASHES, _CRASHED)
        return job_id.decode() if job_id else None

    def sweep(self) -> list[str]:
        """Mark this worker as alive, and queue again the jobs whose lease is gone."""
        limits = self._lease, self._retention, MOST_ATTEMPTS, _ABANDONED
        return [
            job_id.decode() for job_id in self.connection.run("sweep", str(self._worker), *limits)
        ]

    def upgrade(self) -> bool:
        """Take one step from an earlier format. True if the store is in this release's."""
        return bool(self.connection.run("upgrade"))

    def retire(self) -> None:
        self.connection.client.zrem(f"{PREFIX}workers", str(self._worker))

    def hand_back(self) -> list[str]:
        """Retire, and queue this worker's jobs again."""
        handed = self.connection.run("hand_back", self._worker.name, str(self._worker))
        return [job_id.decode() for job_id in handed]

    def interim(self, job_id: str) -> tuple[Table, Result]:
        """The table and the fit whose replicates are being computed."""
        holds, result = self.connection.client.hmget(f"{PREFIX}job:{job_id}", "holds", "interim")
        if result is None:
            raise refusal("gone")
        table = stored_table(self.connection, holds.decode().split()[0])
        return table, Result.model_validate_json(self.connection.whole(result))


class Lease:
    """One claimed job: a fit, a prediction, or a chunk of a batch.

    A change gives False if the lease is lost, and raises a StoreError if there is no room.
    """

    def __init__(
        self,
        leases: Leases,
        job_id: str,
        owner: str,
        busy: int,
        saved: list[bytes],
        fields: dict[str, bytes],
    ) -> None:
        self.leases = leases
        self.id = job_id
        self.busy = busy  # Jobs running on this machine, with this one.
        self._saved = saved
        self._connection = leases.connection
        self._owner = owner
        self._reports = Courier[int | None](busy)
        self._saves = Courier[None](None)
        self._unsaved: deque[bytes] = deque()
        self._fields = fields
        self.tenant = self.field("tenant").decode()
        self.batch = self.field("batch").decode()
        self.most_seconds = float(fields["fit_seconds"]) or None
        self.held = Held(self._connection, fields.get("references"))
        self.members = (
            range(int(fields["first"]), int(fields["last"]) + 1) if self.batch else range(0)
        )

    def field(self, name: str) -> bytes:
        return self._connection.whole(self._fields.get(name, b""))

    def saved(self) -> list[bytes]:
        """The journal of the attempts before this one."""
        return list(map(self._connection.whole, self._saved))

    def table(self) -> Table:
        return stored_table(self._connection, self.field("holds").decode().split()[0])

    def start(self) -> Result | None:
        digests = self.field("holds").decode().split()
        return (
            Result.model_validate_json(self._connection.blob(digests[1])) if digests[1:] else None
        )

    def requests(self) -> dict[int, bytes]:
        """As stored, of the members that have not been canceled. A replicate's is empty."""
        if self.field("parent"):
            return dict.fromkeys(self.members, b"")
        texts = self._connection.client.hmget(
            f"{PREFIX}batch:{self.batch}:requests", list(self.members)
        )
        return {index: text for index, text in zip(self.members, texts, strict=True) if text}

    def replicates(self) -> Iterator[bytes]:
        """In order. One that failed is empty."""
        key = f"{PREFIX}batch:{self.field('child').decode()}:outcomes"
        for part in pieces(0, int(self.field("replicates")), 100):
            for outcome in self._connection.client.hmget(key, list(range(part.start, part.stop))):
                succeeded = outcome and outcome.startswith(b"succeeded")
                yield self._connection.whole(outcome.split(b" ", 4)[4]) if succeeded else b""

    def report(self, progress: Progress | None) -> int:
        """How many jobs this machine is running; 0 if the lease is lost."""
        text = progress.model_dump_json() if progress else ""
        return self._reports.send(partial(self._run, "report", text)) or 0

    def save(self, page: bytes) -> None:
        """A page is of use only after all before it, so they wait while Redis is away."""
        self._unsaved.append(page)
        self._saves.send(self._save_pages)

    def _save_pages(self) -> None:
        while self._unsaved:
            try:
                self._run("save", self._unsaved[0])
            except StoreError:  # There is no room for them.
                self._unsaved.clear()
                raise
            self._unsaved.popleft()

    def finish(self, outcome: Outcome) -> bool:
        """For a chunk of replicates, this ends their fit."""
        return self._has_room([outcome]) and bool(self._run("finish", *outcome))

    def fan_out(self, outcome: Outcome, replicates: int) -> bool:
        """Leave the fit waiting, until the pool has computed its replicates."""
        arguments = outcome.payload, replicates, new_id()
        return self._has_room([outcome]) and bool(self._run("fan_out", *arguments))

    def advance(self, done: dict[int, Outcome], following: int, *, going_on: bool) -> bool:
        """Commit members, and give back those from `following` on, less one if `going_on`."""
        outcomes = (part for index, outcome in done.items() for part in (index, *outcome))
        return self._has_room(done.values()) and bool(
            self._run("advance", following, int(going_on), *outcomes)
        )

    def _has_room(self, outcomes: Iterable[Outcome]) -> bool:
        """Long ones are staged first, and must not fill the store only to be refused."""
        sizes = [len(outcome.payload) for outcome in outcomes if outcome.status == "succeeded"]
        return max(sizes, default=0) <= PIECE_BYTES or bool(self._run("reserve", sum(sizes)))

    def _run(self, script: str, *arguments: str | bytes | float) -> int | None:
        value: int | None = self._connection.run(script, self.id, self._owner, *arguments)
        return value
