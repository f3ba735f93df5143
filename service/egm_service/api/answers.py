"""What the API answers, apart from the core's own result."""

from datetime import datetime
from typing import Literal, Self

from egm_core import Progress, Result
from egm_core.result import Report
from egm_service.api.problems import Problem, problem
from egm_worker.store import JobRecord, JobStatus, TableInfo


class Job(Report):
    """One fit, from its acceptance until it is deleted."""

    id: str
    status: JobStatus
    created_at: datetime
    started_at: datetime | None
    """When the latest attempt began."""
    finished_at: datetime | None
    attempts: int
    """How many times a worker has taken it. It is taken again if its worker is lost."""
    progress: Progress | None
    """The latest report. A quick fit ends before its first."""
    result: Result | None
    """Once it has succeeded. Lists and events leave it out."""
    error: Problem | None
    """Once it has failed."""

    @classmethod
    def of(cls, record: JobRecord) -> Self:
        fields = record._asdict()
        failure = fields.pop("failure")
        return cls(**fields, error=failure and problem(failure.code, failure.message))


class JobPage(Report):
    """Jobs without their results, newest first."""

    items: list[Job]
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class TablePage(Report):
    """Uploaded tables, newest first."""

    items: list[TableInfo]
    next_cursor: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class Health(Report):
    status: Literal["alive"] = "alive"


class Readiness(Report):
    status: Literal["ready"] = "ready"
    workers: int
    """Worker nodes that are taking jobs."""
