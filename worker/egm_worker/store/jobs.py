"""Jobs as a client sees them: accept, read, list, cancel and delete."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from egm_core import Progress, Result, Table
from egm_worker.store.connection import PREFIX, Connection
from egm_worker.store.packing import digest, pack
from egm_worker.store.records import (
    FORMAT_VERSION,
    Failure,
    FitSpec,
    IdempotencyConflictError,
    JobRecord,
    JobStatus,
    NotFoundError,
    check_format,
    new_id,
)

_FIELDS = (
    "format",
    "status",
    "created_at",
    "started_at",
    "finished_at",
    "attempts",
    "progress",
    "failure",
)


class Idempotency(NamedTuple):
    """Digests of a client's key, and of the request that came with it."""

    key: str
    fingerprint: str

    @classmethod
    def of(cls, key: str, request: str) -> "Idempotency":
        return cls(digest(key.encode()), digest(request.encode()))


class JobStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def accept(self, table: Table, spec: FitSpec, once: Idempotency | None = None) -> JobRecord:
        """Store a queued job, or return the one that this idempotency key already made."""
        data = pack(table)
        # Defaults are stored too, so that an upgrade cannot change a job that is waiting.
        job = new_id(), FORMAT_VERSION, spec.model_dump_json(), digest(data), data
        accepted = self._connection.run("accept", *job, *(once or ("", "")), *_FIELDS)
        if accepted is None:
            raise IdempotencyConflictError
        return _record(accepted[0].decode(), accepted[1])

    def replay(self, once: Idempotency) -> JobRecord | None:
        """The job that this idempotency key made, if there is one."""
        key = f"{PREFIX}idempotency:{once.key}"
        job_id, fingerprint = self._connection.client.hmget(key, "job", "fingerprint")
        if job_id is None:
            return None
        if fingerprint.decode() != once.fingerprint:
            raise IdempotencyConflictError
        return self.get(job_id.decode(), with_result=False)

    def get(self, job_id: str, *, with_result: bool = True) -> JobRecord:
        fields = (*_FIELDS, "result") if with_result else _FIELDS
        return _record(job_id, self._connection.client.hmget(f"{PREFIX}job:{job_id}", fields))

    def page(self, cursor: str | None, limit: int) -> tuple[list[JobRecord], str | None]:
        ids, following = self._connection.page("jobs", cursor, limit)
        pipeline = self._connection.client.pipeline(transaction=False)
        for job_id in ids:
            pipeline.hmget(f"{PREFIX}job:{job_id}", _FIELDS)
        found = zip(ids, pipeline.execute(), strict=True)
        return [_record(job_id, values) for job_id, values in found if values[0]], following

    def cancel(self, job_id: str) -> JobRecord:
        """A job that has already ended stays as it is."""
        self._connection.run("cancel", job_id)
        return self.get(job_id)

    def delete(self, job_id: str) -> None:
        self._connection.run("delete_job", job_id)


def _record(job_id: str, values: list[Any]) -> JobRecord:
    version, status, created, started, finished, attempts, progress, failure, *result = values
    if version is None:
        raise NotFoundError("job", job_id)
    check_format(version)
    return JobRecord(
        job_id,
        JobStatus(status.decode()),
        _time(created),
        started and _time(started),
        finished and _time(finished),
        int(attempts),
        progress and Progress.model_validate_json(progress),
        failure and Failure.model_validate_json(failure),
        Result.model_validate_json(result[0]) if any(result) else None,
    )


def _time(milliseconds: bytes) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
