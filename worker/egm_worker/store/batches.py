"""Batches as a client sees them."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from pydantic_core import from_json

from egm_core import Progress, Table
from egm_core.arrays import pieces
from egm_core.schema.validation import validated
from egm_worker.requests import FitRequest
from egm_worker.store.connection import PREFIX, Connection
from egm_worker.store.held import Held
from egm_worker.store.records import (
    Admission,
    BatchRecord,
    Blob,
    Failure,
    JobRecord,
    JobStatus,
    NotFoundError,
    moment,
    new_id,
)

_STAGED_AT_A_TIME = 500
_STAGED_SECONDS = 600
_READ_AT_A_TIME = 50


class BatchStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def accept(
        self, admission: Admission, requests: Sequence[bytes], held: dict[str, Blob], plan: str = ""
    ) -> str:
        """`held` has what the members refer to, under "table:ID" and "job:ID"."""
        batch_id = new_id()
        size = sum(map(len, requests)) + len(plan) + sum(len(blob.data) for blob in held.values())
        self._connection.run("admit_batch", batch_id, *admission, len(requests), size)
        # One script for them all would stall Redis. If this is cut short, what it staged expires.
        key, pipeline = (
            f"{PREFIX}batch:{batch_id}:requests",
            self._connection.client.pipeline(transaction=False),
        )
        for part in pieces(0, len(requests), _STAGED_AT_A_TIME):
            pipeline.hset(key, mapping=dict(enumerate(requests[part], part.start))).expire(
                key, _STAGED_SECONDS
            )
        pipeline.execute()
        references = json.dumps({name: blob.digest for name, blob in held.items()})
        blobs = (part for blob in held.values() for part in blob)
        return str(
            self._connection.run(
                "accept_batch", batch_id, *admission, len(requests), plan, references, *blobs
            ).decode()
        )

    def get(self, tenant: str, batch_id: str) -> BatchRecord:
        return self._read(tenant, batch_id, range(0))[0]

    def member(self, tenant: str, batch_id: str, index: int) -> JobRecord:
        try:
            return self._read(tenant, batch_id, range(index, index + 1))[1][0]
        except (IndexError, NotFoundError):
            raise NotFoundError("job", f"{batch_id}-{index}") from None

    def members(self, tenant: str, batch: BatchRecord) -> Iterator[list[JobRecord]]:
        for part in pieces(0, batch.size, _READ_AT_A_TIME):
            yield self._read(tenant, batch.id, range(part.start, part.stop))[1]

    def _read(
        self, tenant: str, batch_id: str, wanted: range
    ) -> tuple[BatchRecord, list[JobRecord]]:
        plan = self._connection.fields("batch", tenant, batch_id, "plan")["plan"]
        if not (found := self._connection.run("read_batch", batch_id, *wanted)):
            raise NotFoundError("batch", batch_id)
        (status, created, finished, size, *ended), running, outcomes = found
        status, size = JobStatus(status.decode()), int(size)
        counts = dict.fromkeys(JobStatus, 0)
        counts |= zip(
            (JobStatus.SUCCEEDED, JobStatus.FAILED, JobStatus.CANCELED),
            map(int, ended),
            strict=True,
        )
        active = {
            index: rest
            for first, last, *rest in running
            for index in range(int(first), int(last) + 1)
        }
        counts[JobStatus.RUNNING] = min(len(active), size - sum(counts.values()))
        waiting = JobStatus.CANCELED if status.ended else JobStatus.QUEUED
        counts[waiting] += size - sum(counts.values())
        batch = BatchRecord(
            batch_id,
            status,
            moment(created),
            finished and moment(finished),
            size,
            counts,
            plan or None,
        )
        blank = partial(
            JobRecord, status=waiting, created_at=batch.created_at, finished_at=batch.finished_at
        )
        members = [
            _member(blank(f"{batch_id}-{index}"), outcome, active.get(index))
            for index, outcome in zip(wanted, outcomes, strict=True)
            if index < size
        ]
        return batch, members

    def table(self, tenant: str, batch_id: str, index: int) -> Table:
        references = self._connection.fields("batch", tenant, batch_id, "references")["references"]
        if not (text := self._connection.client.hget(f"{PREFIX}batch:{batch_id}:requests", index)):
            raise NotFoundError("job", f"{batch_id}-{index}")
        request: FitRequest = validated(FitRequest, from_json(text))
        return request.table.build(Held(self._connection, references).table)

    def page(
        self, tenant: str, cursor: str | None, limit: int
    ) -> tuple[list[BatchRecord], str | None]:
        return self._connection.page("batch", tenant, cursor, limit, partial(self.get, tenant))

    def cancel(self, tenant: str, batch_id: str) -> BatchRecord:
        """Members that have ended keep their outcomes."""
        self._connection.fields("batch", tenant, batch_id)
        self._connection.run("cancel", "batch", batch_id)
        return self.get(tenant, batch_id)

    def delete(self, tenant: str, batch_id: str) -> None:
        self._connection.delete("batch", tenant, batch_id)


def _member(waiting: JobRecord, outcome: bytes | None, running: list[Any] | None) -> JobRecord:
    if outcome:
        status, started, finished, attempts, payload = outcome.split(b" ", 4)
        return waiting._replace(
            status=JobStatus(status.decode()),
            started_at=moment(started) if started else None,
            finished_at=moment(finished),
            attempts=int(attempts),
            failure=Failure.model_validate_json(payload) if status == b"failed" else None,
            result=payload if status == b"succeeded" else None,
        )
    if running:
        started, attempts, progress = running
        return waiting._replace(
            status=JobStatus.RUNNING,
            started_at=moment(started),
            attempts=int(attempts),
            progress=progress and Progress.model_validate_json(progress),
        )
    return waiting
