"""Keep a process that computes from taking the others down when memory runs out."""

import contextlib
import resource
import sys
from pathlib import Path

import psutil

from egm_core import Model, Options, Table, fit_model
from egm_core.runtime.machine import container_memory
from egm_worker.server import UnsuitableError

_LEAST_ROOM = 100_000_000  # For a small fit, and for the buffers of libraries that it first uses.
_OF_A_CONTAINER = 0.8  # The rest is for the worker's other processes.


def yield_first() -> None:
    """When memory runs out, Linux is to kill this process rather than its parent or Redis."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def confine(limit: int | None) -> None:
    """Past the limit an allocation fails, which fails the fit with its reason."""
    yield_first()
    if not limit and (container := container_memory()):
        limit = max(int(_OF_A_CONTAINER * container), _held() + 2 * _LEAST_ROOM)
    if limit:
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        limit = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def check_limit(limit: int | None) -> None:
    if limit and sys.platform == "linux":  # macOS does not enforce it.
        fit_model(Table.from_counts([[3, 1, 2], [1, 4, 2], [2, 2, 5]]), Model(), Options(starts=1))
        if limit < (least := _held() + _LEAST_ROOM):
            raise UnsuitableError(
                f"EGM_FIT_MEMORY_BYTES is {limit:,}, and a process needs {least:,} for the "
                "smallest fit. Raise it."
            )


def _held() -> int:
    """What Linux counts against RLIMIT_DATA."""
    return int(getattr(psutil.Process().memory_info(), "data", 0))
