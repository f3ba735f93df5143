"""What the API answers, apart from the core's own reports."""

from typing import Literal, Self

from pydantic import Field

from egm_core import Progress, Result, Summary
from egm_core.fitted.prediction.predict import Prediction
from egm_core.fitted.residuals import Cell
from egm_core.schema.base import Report, absent_from_older
from egm_service.api.problems import Problem, problem_of
from egm_service.api.settings import Quota
from egm_worker.metadata import Metadata
from egm_worker.store import BatchRecord, JobRecord, JobStatus, Origin, TableInfo
from egm_worker.timestamps import Timestamp


class Replicates(Report):
    done: int
    planned: int


class _Work(Report):
    id: str
    status: JobStatus
    created_at: Timestamp
    started_at: Timestamp | None
    """When the latest attempt began."""
    finished_at: Timestamp | None
    attempts: int
    """How many times a worker has taken it. It is taken again if its worker is lost."""
    progress: Progress | None
    """The latest report. A quick fit ends before its first."""
    replicates: Replicates | None
    """Of a jackknife or a bootstrap, once the fit itself is done."""
    error: Problem | None
    """Once it has failed."""
    metadata: Metadata


class PredictionJob(_Work):
    """A prediction that was asked for with `Prefer: respond-async`."""

    fit: str
    """The id of the fit that gives it, also if a name was given."""
    result: Prediction | None = None
    """Once it has succeeded."""


class Job(_Work):
    """One fit, from its acceptance until it is deleted."""

    table: Origin | None = None
    """If it was given an upload, alone or in a comparison."""
    name: str | None = None
    """The name that its request asked for, which may point elsewhere by now. Null for a member."""
    start_from: str | None = None
    """The id of the fit that it started from, also if a name was given. Null for a member."""
    result: Result | None = None
    """Once it has succeeded. Lists and events leave it out."""

    @classmethod
    def of(cls, record: JobRecord) -> Self:
        """Without its result."""
        done = record.replicates
        failure = record.failure
        changes = {
            "replicates": done and Replicates(done=done[0], planned=done[1]),
            "error": failure and problem_of(failure),
            "result": None,
        }
        return cls.model_validate(record._asdict() | changes)

    @classmethod
    def as_json(cls, record: JobRecord) -> tuple[bytes, bytes, bytes]:
        """In parts. A result can be large, so it is passed on as it was stored, unparsed."""
        rest = cls.of(record).model_dump_json().encode().removesuffix(b"null}")
        return rest, record.result or b"null", b"}"


class Counts(Report):
    queued: int
    running: int
    succeeded: int
    failed: int
    canceled: int


class Batch(Report):
    """It has succeeded once every member has ended, even if some have failed."""

    id: str
    status: JobStatus
    created_at: Timestamp
    finished_at: Timestamp | None
    counts: Counts
    fits: list[str] | None
    """The members' ids, in the request's order. A list of batches leaves them out."""
    metadata: Metadata
    table: Origin | None = None
    """Of a batch of parts, or a comparison that was given an upload."""
    kind: Literal["batch", "comparison"] = "batch"

    @classmethod
    def of(cls, record: BatchRecord, *, with_fits: bool = True) -> Self:
        fits = [f"{record.id}-{index}" for index in range(record.size)] if with_fits else None
        kind = "comparison" if record.plan else "batch"
        return cls.model_validate(record._asdict() | {"fits": fits, "kind": kind})


class Comparison(Batch):
    summary: Summary | None = None
    """Once it has ended."""


class _Page(Report):
    next_cursor: str | None = Field(
        description="Pass it as `cursor` for the next page. Null on the last."
    )


class JobPage(_Page):
    """Jobs without their results, newest first."""

    items: list[Job]


class BatchPage(_Page):
    """Batches and comparisons, newest first."""

    items: list[Batch]


class TablePage(_Page):
    """Uploaded tables, newest first."""

    items: list[TableInfo]


class CellPage(_Page):
    total: int
    """The cells that were fitted."""
    items: list[Cell]


class Deleted(Report):
    model_config = absent_from_older("named")

    deleted: int
    named: int = Field(0, exclude_if=lambda count: not count)
    """The fits or batches that have stayed because a name points at them, if there are any."""


class Canceled(Report):
    canceled: int
    """Jobs, batches and predictions that had not ended."""


class KeyUsage(Report):
    key: str
    """Its name."""
    queued_jobs: int
    queued_members: int
    """Batch members and replicates that have not ended."""
    running_fits: int
    """Worker processes that it holds."""
    stored_bytes: int
    reserved_bytes: int
    """For the results of its accepted work. They count against its quota too."""
    worker_seconds: float
    succeeded: int
    """Jobs and members so far, with those that have been deleted."""
    failed: int
    canceled: int
    quota: Quota


class Usage(Report):
    keys: list[KeyUsage]


class Health(Report):
    status: Literal["alive"] = "alive"


class Readiness(Report):
    status: Literal["ready"] = "ready"
    workers: int
    """Worker nodes that are taking jobs."""
