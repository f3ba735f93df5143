"""The records that are stored. docs/architecture.md describes their keys and their format."""

import secrets
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from pydantic import BaseModel

from egm_core import Model, Options, Progress, Reading, Result
from egm_core.result import Report

FORMAT_VERSION = 1


class StoreError(Exception):
    """A request that the stored records rule out."""

    code: str


class NotFoundError(StoreError):
    code = "not_found"

    def __init__(self, kind: str, record_id: str) -> None:
        super().__init__(f"There is no {kind} {record_id[:80]!r}. It may have been deleted.")


class IdempotencyConflictError(StoreError):
    code = "idempotency_conflict"

    def __init__(self) -> None:
        super().__init__(
            "This Idempotency-Key was first used with a different request. Use a new key."
        )


class NewerFormatError(StoreError):
    code = "newer_format"

    def __init__(self, version: int) -> None:
        super().__init__(
            f"The record is in format {version}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade egm."
        )


def check_format(version: bytes | int) -> None:
    if int(version) > FORMAT_VERSION:
        raise NewerFormatError(int(version))


def new_id() -> str:
    return secrets.token_hex(16)


class JobStatus(StrEnum):
    QUEUED = "queued"  # Waiting for a worker, perhaps after losing one.
    RUNNING = "running"  # A worker holds its lease.
    SUCCEEDED = "succeeded"  # It has a result, which may be the best point at a limit.
    FAILED = "failed"  # It has an error, and will not be tried again.
    CANCELED = "canceled"  # A client stopped it before it ended.

    @property
    def ended(self) -> bool:
        return self not in (JobStatus.QUEUED, JobStatus.RUNNING)


class FitSpec(BaseModel):
    """What a job is to fit its table with."""

    model: Model
    options: Options


class Failure(BaseModel):
    code: str
    message: str


class JobRecord(NamedTuple):
    id: str
    status: JobStatus
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: int
    progress: Progress | None
    failure: Failure | None
    result: Result | None


class TableInfo(Report):
    """An uploaded table."""

    id: str
    filename: str | None
    created_at: datetime
    shape: tuple[int, int]
    """The numbers of rows and of columns."""
    rows: list[str]
    columns: list[str]
    reading: Reading
