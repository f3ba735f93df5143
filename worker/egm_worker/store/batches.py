"""Batches as a client sees them."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from pydantic_core import from_json

from egm_core import Progress, Table
from egm_core.schema.validation import validated
from egm_worker.requests import FitRequest
from egm_worker.server import PREFIX
from egm_worker.store.connection import Connection
from egm_worker.store.held import Held
from egm_worker.store.listing import Filter, Listing
from egm_worker.store.parts import HeldParts, part_in
from egm_worker.store.records import (
    BatchRecord,
    Failure,
    JobRecord,
    JobStatus,
    NotFoundError,
    Origin,
    metadata_in,
    moment,
)

_READ_AT_A_TIME = 250  # Or fewer, if they are large.
_HEAD_BYTES = 60  # Of an outcome: all but its payload.


class BatchStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, tenant: str, batch_id: str) -> BatchRecord:
        return self._read(tenant, batch_id, ())[0]

    def member(self, tenant: str, batch_id: str, index: int) -> JobRecord:
        try:
            return self._read(tenant, batch_id, [index])[1][0]
        except (IndexError, NotFoundError):
            raise NotFoundError("job", f"{batch_id}-{index}") from None

    def members(
        self, tenant: str, batch_id: str, indices: Sequence[int], *, payloads: bool = True
    ) -> Iterator[list[JobRecord]]:
        """Without `payloads` they have no results or failures."""
        done = 0
        while done < len(indices):
            wanted = indices[done : done + _READ_AT_A_TIME]
            yield (members := self._read(tenant, batch_id, wanted, payloads=payloads)[1])
            done += len(members)

    def select(
        self, tenant: str, batch_id: str, among: range, statuses: Collection[JobStatus], most: int
    ) -> list[int]:
        """The first members that have one of these statuses."""
        found: list[int] = []
        indices = iter(among)
        for members in self.members(tenant, batch_id, among, payloads=False):
            found += [
                k for member, k in zip(members, indices, strict=False) if member.status in statuses
            ]
            if len(found) >= most:
                break
        return found[:most]

    def _read(
        self, tenant: str, batch_id: str, wanted: Sequence[int], *, payloads: bool = True
    ) -> tuple[BatchRecord, list[JobRecord]]:
        """A batch and the wanted members, which may stop short if they are large."""
        stored = self._connection.fields("batch", tenant, batch_id, "plan", "metadata", "origin")
        kept = 0 if payloads else _HEAD_BYTES
        if not (found := self._connection.run("read_batch", batch_id, kept, *wanted)):
            raise NotFoundError("batch", batch_id)
        (status, created, finished, size, *ended), running, outcomes, metadata = found
        status = JobStatus(status.decode())
        size = int(size)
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
            stored["plan"] or None,
            metadata_in(stored["metadata"]),
            Origin.stored_in(stored["origin"]),
        )
        members = []
        for k, (index, outcome) in enumerate(zip(wanted, outcomes, strict=False)):
            if index < size:
                member = JobRecord(
                    f"{batch_id}-{index}",
                    waiting,
                    batch.created_at,
                    finished_at=batch.finished_at,
                    metadata=metadata_in(metadata and metadata[k]),
                    table=batch.table,
                )
                if outcome:
                    member = self._ended(member, outcome, payloads)
                elif index in active:
                    member = _running(member, active[index])
                members.append(member)
        return batch, members

    def _ended(self, member: JobRecord, outcome: bytes, payloads: bool) -> JobRecord:
        status, started, finished, attempts, payload = outcome.split(b" ", 4)
        failure = self._connection.whole(payload) if payloads and status == b"failed" else None
        return member._replace(
            status=JobStatus(status.decode()),
            started_at=moment(started) if started else None,
            finished_at=moment(finished),
            attempts=int(attempts),
            failure=Failure.model_validate_json(failure) if failure else None,
            result=payload if payloads and status == b"succeeded" else None,
        )

    def table(self, tenant: str, batch_id: str, index: int) -> Table:
        references = self._connection.fields("batch", tenant, batch_id, "references")["references"]
        if not (text := self._connection.client.hget(f"{PREFIX}batch:{batch_id}:requests", index)):
            raise NotFoundError("job", f"{batch_id}-{index}")
        if (part := part_in(text)) is not None:
            return HeldParts(self._connection, references).table(part)
        request: FitRequest = validated(FitRequest, from_json(self._connection.whole(text)))
        return request.table.build(Held(self._connection, references).table)

    def page(
        self, tenant: str, wanted: Filter, cursor: str | None, limit: int
    ) -> tuple[list[BatchRecord], str | None]:
        return Listing(self._connection, "batch", tenant, wanted).page(
            cursor, limit, partial(self.get, tenant), lambda batch: len(repr(batch))
        )

    def cancel(self, tenant: str, batch_id: str) -> BatchRecord:
        """Members that have ended keep their outcomes."""
        self._connection.fields("batch", tenant, batch_id)
        self._connection.run("cancel", "batch", batch_id)
        return self.get(tenant, batch_id)

    def delete(self, tenant: str, batch_id: str) -> None:
        self._connection.delete("batch", tenant, batch_id)


def _running(member: JobRecord, chunk: list[Any]) -> JobRecord:
    started, attempts, progress = chunk
    return member._replace(
        status=JobStatus.RUNNING,
        started_at=moment(started),
        attempts=int(attempts),
        progress=progress and Progress.model_validate_json(progress),
    )
