"""Jobs as a worker sees them. Only the owner of a job's lease can change the job."""

from typing import NamedTuple

from egm_core import Progress, Result
from egm_worker.store.connection import Connection
from egm_worker.store.records import FORMAT_VERSION, Failure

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


class Claim(NamedTuple):
    spec: bytes
    table: bytes


class Leases:
    def __init__(self, connection: Connection, lease_seconds: float) -> None:
        self._connection = connection
        self._lease = round(1000 * lease_seconds)

    def claim(self, job_id: str, owner: str) -> Claim | None:
        """None if the job is not waiting, or is in a format that only a newer worker reads."""
        claimed = self._connection.run("claim", job_id, owner, self._lease, FORMAT_VERSION)
        return Claim(*claimed) if claimed else None

    def renew(self, job_id: str, owner: str) -> bool:
        """False, here and below, if the job was canceled, deleted or taken over."""
        return bool(self._connection.run("renew", job_id, owner, self._lease))

    def report(self, job_id: str, owner: str, progress: Progress) -> bool:
        return bool(self._connection.run("report", job_id, owner, progress.model_dump_json()))

    def finish(self, job_id: str, owner: str, outcome: Result | Failure) -> bool:
        ending = ("succeeded", "result") if isinstance(outcome, Result) else ("failed", "failure")
        return bool(
            self._connection.run("finish", job_id, owner, *ending, outcome.model_dump_json())
        )

    def crashed(self, job_id: str, owner: str) -> bool:
        """Record that the fit's process died. True if the job is queued again."""
        failure = _CRASHED.model_dump_json()
        return bool(self._connection.run("crashed", job_id, owner, MOST_CRASHES, failure))

    def sweep(self, worker: str) -> list[str]:
        """Mark this worker as alive, take back expired leases, and list the jobs to send again."""
        failure = _ABANDONED.model_dump_json()
        ids = self._connection.run("sweep", worker, self._lease, MOST_ATTEMPTS, failure)
        return [job_id.decode() for job_id in ids]

    def retire(self, worker: str) -> None:
        self._connection.run("retire", worker)

    def live_workers(self) -> list[str]:
        return [name.decode() for name in self._connection.run("live_workers")]
