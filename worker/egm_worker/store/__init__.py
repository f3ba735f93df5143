"""Everything kept in Redis. Each change of state is one Lua script, and so is atomic."""

from egm_worker.store.admitting import Admission, Draft, Limits
from egm_worker.store.batches import BatchStore
from egm_worker.store.connection import Connection
from egm_worker.store.jobs import JobStore
from egm_worker.store.leases import Lease, Leases, Worker
from egm_worker.store.listing import Filter, Listing
from egm_worker.store.overview import Delivery, Overview
from egm_worker.store.records import (
    FORMAT_VERSION,
    BatchRecord,
    Blob,
    Failure,
    FitSpec,
    JobRecord,
    JobStatus,
    NotFoundError,
    Origin,
    Outcome,
    StoreError,
    TableInfo,
)
from egm_worker.store.tables import TableStore

__all__ = [
    "FORMAT_VERSION",
    "Admission",
    "BatchRecord",
    "BatchStore",
    "Blob",
    "Connection",
    "Delivery",
    "Draft",
    "Failure",
    "Filter",
    "FitSpec",
    "JobRecord",
    "JobStatus",
    "JobStore",
    "Lease",
    "Leases",
    "Limits",
    "Listing",
    "NotFoundError",
    "Origin",
    "Outcome",
    "Overview",
    "StoreError",
    "TableInfo",
    "TableStore",
    "Worker",
]
