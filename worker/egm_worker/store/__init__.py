"""Everything kept in Redis. Each change of state is one Lua script, and so is atomic."""

from egm_worker.store.connection import Connection
from egm_worker.store.jobs import Idempotency, JobStore
from egm_worker.store.leases import Leases
from egm_worker.store.records import (
    FORMAT_VERSION,
    Failure,
    FitSpec,
    IdempotencyConflictError,
    JobRecord,
    JobStatus,
    NewerFormatError,
    NotFoundError,
    StoreError,
    TableInfo,
)
from egm_worker.store.tables import TableStore

__all__ = [
    "FORMAT_VERSION",
    "Connection",
    "Failure",
    "FitSpec",
    "Idempotency",
    "IdempotencyConflictError",
    "JobRecord",
    "JobStatus",
    "JobStore",
    "Leases",
    "NewerFormatError",
    "NotFoundError",
    "StoreError",
    "TableInfo",
    "TableStore",
]
