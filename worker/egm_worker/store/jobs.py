"""Jobs as a client sees them. A batch's member is one too, though its batch stores it."""

from functools import partial

from egm_core import Progress, Table
from egm_worker.store.batches import BatchStore
from egm_worker.store.connection import PREFIX, Connection, Lane
from egm_worker.store.held import stored_table
from egm_worker.store.records import (
    Admission,
    Blob,
    Failure,
    FitSpec,
    JobRecord,
    JobStatus,
    StoreError,
    member_of,
    moment,
    new_id,
    refusal,
)

_FIELDS = (
    "status",
    "created_at",
    "started_at",
    "finished_at",
    "attempts",
    "progress",
    "failure",
    "replicates_done",
    "replicates",
)


class JobStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._batches = BatchStore(connection)

    def accept(
        self, admission: Admission, lane: Lane, spec: FitSpec, table: Blob, start: Blob | None
    ) -> str:
        """Store a queued job, or give the one that this idempotency key already made."""
        # Defaults are stored too, so that an upgrade cannot change a job that is waiting.
        arguments: list[str | bytes] = [lane, spec.model_dump_json(), *table]
        arguments += start or ()
        return str(self._connection.run("accept_job", new_id(), *admission, *arguments).decode())

    def replay(self, admission: Admission) -> str | None:
        """The job or the batch that this idempotency key made, if there is one."""
        key = f"{PREFIX}idempotency:{admission.idempotency}"
        record_id, fingerprint = self._connection.client.hmget(key, "id", "fingerprint")
        if record_id and fingerprint.decode() != admission.fingerprint:
            raise refusal("idempotency_conflict")
        return record_id.decode() if record_id else None

    def get(self, tenant: str, job_id: str, *, with_result: bool = True) -> JobRecord:
        if member := member_of(job_id):
            record = self._batches.member(tenant, *member)
            return record if with_result else record._replace(result=None)
        own = self._connection.fields("job", tenant, job_id, *_FIELDS, *["result"] * with_result)
        return JobRecord(
            job_id,
            JobStatus(own["status"].decode()),
            moment(own["created_at"]),
            own["started_at"] and moment(own["started_at"]),
            own["finished_at"] and moment(own["finished_at"]),
            int(own["attempts"]),
            own["progress"] and Progress.model_validate_json(own["progress"]),
            own["replicates"] and (int(own["replicates_done"]), int(own["replicates"])),
            own["failure"] and Failure.model_validate_json(own["failure"]),
            own.get("result"),
        )

    def table(self, tenant: str, job_id: str) -> Table:
        if member := member_of(job_id):
            return self._batches.table(tenant, *member)
        holds = self._connection.fields("job", tenant, job_id, "holds")["holds"]
        return stored_table(self._connection, holds.decode().split()[0])

    def page(
        self, tenant: str, cursor: str | None, limit: int
    ) -> tuple[list[JobRecord], str | None]:
        return self._connection.page(
            "job", tenant, cursor, limit, partial(self.get, tenant, with_result=False)
        )

    def cancel(self, tenant: str, job_id: str) -> JobRecord:
        """A job that has already ended stays as it is."""
        self.get(tenant, job_id, with_result=False)
        if member := member_of(job_id):
            self._connection.run("cancel_member", *member)
        else:
            self._connection.run("cancel", "job", job_id)
        return self.get(tenant, job_id)

    def delete(self, tenant: str, job_id: str) -> None:
        if member_of(job_id):
            raise StoreError(
                "batch_member",
                "A batch's member is deleted with its batch. It can be canceled alone.",
            )
        self._connection.delete("job", tenant, job_id)
