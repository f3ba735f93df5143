"""Jobs as a client sees them. A batch's member is one too, though its batch stores it."""

from functools import partial
from typing import Literal

from egm_core import Progress, Restored, Result
from egm_worker.store.batches import BatchStore
from egm_worker.store.connection import Connection
from egm_worker.store.held import stored_table
from egm_worker.store.listing import Filter, Listing
from egm_worker.store.pieces import size_of
from egm_worker.store.records import (
    Failure,
    JobRecord,
    JobStatus,
    Origin,
    StoreError,
    member_of,
    metadata_in,
    moment,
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
    "metadata",
    "origin",
    "name",
    "start_from",
)


class JobStore:
    """Of fits, or of predictions."""

    def __init__(self, connection: Connection, kind: Literal["job", "prediction"] = "job") -> None:
        self._connection = connection
        self._kind = kind
        self._batches = BatchStore(connection)

    def _member(self, job_id: str) -> tuple[str, int] | None:
        return member_of(job_id) if self._kind == "job" else None

    def get(self, tenant: str, job_id: str, *, with_result: bool = True) -> JobRecord:
        if member := self._member(job_id):
            record = self._batches.member(tenant, *member)
            return record if with_result else record._replace(result=None)
        names = *_FIELDS, *["result"] * with_result
        stored = self._connection.fields(self._kind, tenant, job_id, *names)
        return JobRecord(
            job_id,
            JobStatus(stored["status"].decode()),
            moment(stored["created_at"]),
            stored["started_at"] and moment(stored["started_at"]),
            stored["finished_at"] and moment(stored["finished_at"]),
            int(stored["attempts"]),
            stored["progress"] and Progress.model_validate_json(stored["progress"]),
            stored["replicates"] and (int(stored["replicates_done"]), int(stored["replicates"])),
            stored["failure"]
            and Failure.model_validate_json(self._connection.whole(stored["failure"])),
            stored.get("result"),
            metadata_in(stored["metadata"]),
            Origin.stored_in(stored["origin"]),
            stored["name"] and stored["name"].decode(),
            stored["start_from"] and stored["start_from"].decode(),
        )

    def tenant_of(self, job_id: str) -> str | None:
        if member := self._member(job_id):
            return self._connection.tenant_of("batch", member[0])
        return self._connection.tenant_of(self._kind, job_id)

    def stored_result(self, tenant: str, job_id: str) -> bytes:
        """It may only stand for a long one."""
        job = self.get(tenant, job_id)
        if job.result is None:
            raise StoreError(
                "no_result", f"This needs a fit that has succeeded, and this one is {job.status}."
            )
        return job.result

    def result(self, tenant: str, job_id: str) -> Result:
        text = self._connection.whole(self.stored_result(tenant, job_id))
        return Result.model_validate_json(text)

    def restored(self, tenant: str, job_id: str) -> Restored:
        result = self.result(tenant, job_id)
        if member := member_of(job_id):
            return Restored.unchecked(self._batches.table(tenant, *member), result)
        table = stored_table(self._connection, self._table_digest(tenant, job_id))
        return Restored.unchecked(table, result)

    def size(self, tenant: str, job_id: str) -> int:
        """The bytes of a fit's result, and of its table unless a batch has that."""
        size = size_of(self.stored_result(tenant, job_id))
        if member_of(job_id):
            return size
        return size + self._connection.blob_size(self._table_digest(tenant, job_id))

    def _table_digest(self, tenant: str, job_id: str) -> str:
        holds: bytes = self._connection.fields("job", tenant, job_id, "holds")["holds"]
        return holds.decode().split()[0]

    def page(
        self, tenant: str, wanted: Filter, cursor: str | None, limit: int
    ) -> tuple[list[JobRecord], str | None]:
        read = partial(self.get, tenant, with_result=False)
        return Listing(self._connection, self._kind, tenant, wanted).page(
            cursor, limit, read, lambda job: len(repr(job))
        )

    def cancel(self, tenant: str, job_id: str) -> JobRecord:
        """A job that has already ended stays as it is."""
        self.get(tenant, job_id, with_result=False)
        if member := self._member(job_id):
            self._connection.run("cancel_member", *member)
        else:
            self._connection.run("cancel", "job", job_id)
        return self.get(tenant, job_id)

    def still_wanted(self, job_id: str, seconds: float) -> None:
        """Put off the removal of one that a client is waiting for."""
        self._connection.run("still_wanted", job_id, round(1000 * seconds))

    def delete(self, tenant: str, job_id: str) -> None:
        if self._member(job_id):
            raise StoreError(
                "batch_member",
                "A batch's member is deleted with its batch. It can be canceled alone.",
            )
        self._connection.delete(self._kind, tenant, job_id)
