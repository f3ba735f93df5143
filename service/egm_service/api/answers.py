"""What the API answers, apart from the core's own reports."""

from typing import Literal, Self

from pydantic import Field

from egm_core import Progress, Result, Summary
from egm_core.fitted.residuals import Cell
from egm_core.schema.base import Report
from egm_service.api.problems import Problem, problem_of
from egm_worker.store import BatchRecord, JobRecord, JobStatus, TableInfo
from egm_worker.timestamps import Timestamp


class Replicates(Report):
    done: int
    planned: int


class Job(Report):
    """One fit, from its acceptance until it is deleted."""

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
    result: Result | None = None
    """Once it has succeeded. Lists and events leave it out."""

    @classmethod
    def of(cls, record: JobRecord) -> Self:
        """Without its result."""
        done, failure = record.replicates, record.failure
        changes = {
            "replicates": done and Replicates(done=done[0], planned=done[1]),
            "error": failure and problem_of(failure),
            "result": None,
        }
        return cls.model_validate(record._asdict() | changes)

    @classmethod
    def as_json(cls, record: JobRecord) -> bytes:
        """A result can be large, so it is passed on as it was stored, unparsed."""
        rest = cls.of(record).model_dump_json(exclude={"result"}).encode()
        return b"".join([rest[:-1], b',"result":', record.result or b"null", b"}"])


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

    @classmethod
    def of(cls, record: BatchRecord, *, with_fits: bool = True) -> Self:
        fits = [f"{record.id}-{index}" for index in range(record.size)] if with_fits else None
        return cls.model_validate(record._asdict() | {"fits": fits})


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


class Health(Report):
    status: Literal["alive"] = "alive"


class Readiness(Report):
    status: Literal["ready"] = "ready"
    workers: int
    """Worker nodes that are taking jobs."""
