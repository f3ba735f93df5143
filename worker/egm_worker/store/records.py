"""The records that are stored. docs/architecture.md describes their keys and their format."""

import hashlib
import json
import re
import secrets
from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from egm_core import AnyModel, EgmError, Options, Progress, Reading
from egm_core.output.look import Names
from egm_core.schema.base import Report
from egm_core.schema.errors import pointer
from egm_worker.metadata import Metadata
from egm_worker.timestamps import Timestamp

FORMAT_VERSION = 3
MOST_HISTORY = 100  # The earlier fits that a name remembers: three months of nightly refits.

Kind = Literal["job", "batch", "table", "prediction"]


class StoreError(Exception):
    """A request that the stored records rule out."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class CrowdedError(StoreError):
    """Room that was promised is in use, perhaps only for a moment."""


class NotFoundError(StoreError):
    def __init__(self, kind: str, record_id: str) -> None:
        super().__init__(
            "not_found", f"There is no {kind} {record_id[:80]!r}. It may have been deleted."
        )


class NamedFitError(StoreError):
    def __init__(self, kind: str, names: list[str]) -> None:
        what = "A member of this batch" if kind == "batch" else "This fit"
        super().__init__(
            "named_fit",
            f"{what} is named {', '.join(map(repr, names))}, and a name never points at nothing. "
            "Move or delete the name first.",
        )


_FREE = "Delete jobs, batches, tables or predictions, and try again."
_NEEDS = "With its results this needs about {wanted:,} bytes"
# By what a script refused with: the problem's code, and its message.
_REFUSALS = {
    "idempotency_conflict": (
        "idempotency_conflict",
        "This Idempotency-Key belongs to another request. Use a new one.",
    ),
    "gone": ("not_found", "Something that this request needs has just been deleted."),
    "staging_lost": (
        "store_unavailable",
        "Redis lost a part of this request while it was being stored. Try again.",
    ),
    "name_moved": (
        "name_moved",
        "The name is not as `If-Match` expects: it has moved, or is not there. Read it again.",
    ),
    "name_taken": ("name_moved", "The name exists, and `If-None-Match` asks for a new one."),
    "check_interrupted": ("check_interrupted", "Redis restarted or failed over during the check."),
    "earlier_release": (
        "earlier_release",
        "An API of an earlier release is writing to this store. Upgrade it first.",
    ),
    "newer_store": ("newer_format", "The store is in a later release's format. Upgrade egm."),
    "jobs_waiting": (
        "queue_full",
        "This key has its limit of {limit:,} jobs waiting. Try again when some have ended.",
    ),
    "members_waiting": (
        "queue_full",
        "With {wanted:,} more, this key would pass its limit of {limit:,} waiting batch members "
        "and replicates. Try again when some have ended.",
    ),
    "past_members": (
        "over_limit",
        "This has {wanted:,} members or replicates, and this key may have at most {limit:,} "
        "waiting. Ask for fewer, or have the operator raise EGM_MAX_QUEUED_MEMBERS.",
    ),
    "past_quota": (
        "over_limit",
        _NEEDS + ", past this key's whole quota of {limit:,}. Send less, or ask the operator.",
    ),
    "past_store": (
        "over_limit",
        _NEEDS + ", and a key can have at most {limit:,} of the store. Send less, or have the "
        "operator give the store more memory.",
    ),
    "quota_used": (
        "quota_exceeded",
        _NEEDS + ", which would pass this key's quota of {limit:,}. " + _FREE,
    ),
    "share_used": (
        "quota_exceeded",
        _NEEDS + ", which would pass this key's share of the store, now {limit:,}. " + _FREE,
    ),
    "store_full": ("store_full", "The store is nearly full. " + _NEEDS + ". " + _FREE),
    "no_staging": ("store_full", "The store is full. " + _FREE),
}


def refusal(why: str, wanted: int = 0, limit: int = 0) -> StoreError:
    code, message = _REFUSALS[why]
    kind = CrowdedError if why == "no_staging" else StoreError
    return kind(code, message.format(wanted=wanted, limit=limit))


def check_format(version: bytes | int) -> None:
    if int(version) > FORMAT_VERSION:
        raise StoreError(
            "newer_format",
            f"The record is in format {int(version)}, and this release reads up to format "
            f"{FORMAT_VERSION}. Upgrade egm.",
        )


def new_id() -> str:
    return secrets.token_hex(16)


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{32}", text) is not None


def member_of(job_id: str) -> tuple[str, int] | None:
    """The batch and the position that a member's id names."""
    match = re.fullmatch("([0-9a-f]{32})-(0|[1-9][0-9]{0,6})", job_id)
    return (match[1], int(match[2])) if match else None


def metadata_in(stored: bytes | None) -> Metadata:
    return dict(json.loads(stored)) if stored else {}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def moment(milliseconds: bytes) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)


class JobStatus(StrEnum):
    QUEUED = "queued"  # Waiting for a worker, perhaps after losing one.
    RUNNING = "running"  # A worker holds its lease, or the pool is fitting its replicates.
    SUCCEEDED = "succeeded"  # It has a result, which may be the best point at a limit.
    FAILED = "failed"  # It has an error, and will not be tried again.
    CANCELED = "canceled"  # A client stopped it before it ended.

    @property
    def ended(self) -> bool:
        return self not in (JobStatus.QUEUED, JobStatus.RUNNING)


class Blob(NamedTuple):
    """A table or a result, stored once under its digest. Without `data`, it is there already."""

    digest: str
    data: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(digest(data), data)


class FitSpec(BaseModel):
    """What a job is to fit its table with."""

    model: AnyModel
    options: Options


class Failure(BaseModel):
    code: str
    message: str
    faults: list[tuple[str, str]] = []  # A JSON Pointer into the request, and what is wrong there.

    @classmethod
    def of(cls, error: EgmError) -> Self:
        faults = [(pointer(place), text) for place, text in error.faults]
        return cls(code=error.code, message=str(error), faults=faults)


class Outcome(NamedTuple):
    status: Literal["succeeded", "failed"]
    payload: bytes
    seconds: float


class Origin(Report):
    """The upload that was fitted. It may have been deleted since."""

    id: str
    filename: str | None
    names: Names

    @classmethod
    def of(cls, table: "TableInfo") -> Self:
        return cls(id=table.id, filename=table.filename, names=Names.of(table.reading))

    @classmethod
    def stored_in(cls, field: bytes | None) -> Self | None:
        return cls.model_validate_json(field) if field else None


class JobRecord(NamedTuple):
    id: str
    status: JobStatus
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    attempts: int = 0
    progress: Progress | None = None
    replicates: tuple[int, int] | None = None  # Done and planned.
    failure: Failure | None = None
    result: bytes | None = None  # JSON, or what stands for it if it is long.
    metadata: Metadata = {}
    table: Origin | None = None
    name: str | None = None
    start_from: str | None = None


class BatchRecord(NamedTuple):
    id: str
    status: JobStatus
    created_at: datetime
    finished_at: datetime | None
    size: int
    counts: dict[JobStatus, int]
    plan: bytes | None  # If it is a comparison. It may stand for a long value.
    metadata: Metadata
    table: Origin | None = None  # Of a comparison, or of a batch of parts.


class TableInfo(Report):
    """An uploaded table."""

    id: str
    filename: str | None
    created_at: Timestamp
    shape: tuple[int, int]
    """The numbers of rows and of columns."""
    rows: list[str]
    """The first 1,000 labels."""
    columns: list[str]
    """The first 1,000 labels."""
    preview: list[list[float | None]]
    """The first ten rows and columns."""
    total: float
    reading: Reading
    parts: int | None = None
    """How many `by` made. The shape, the labels and the total are then of them all together."""
    metadata: Metadata = {}
