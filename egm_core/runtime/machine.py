"""The cores and the memory that this process may use, within any container's limits."""

import contextlib
import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_ROOT = Path("/")


def all_cores() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, _core_quota(_ROOT) or cores)


def all_memory() -> int:
    return container_memory() or _physical_memory()


def container_memory() -> int | None:
    """Its limit in bytes, if that is less than the machine has."""
    limits = [
        int(text)
        for group in _groups(_ROOT, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        if (text := _read(group / name)).isdecimal()
    ]
    return min(limits) if limits and min(limits) < _physical_memory() else None


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def _core_quota(root: Path) -> int | None:
    quotas = []
    for group in _groups(root, "cpu"):
        older = [_read(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read(group / "cpu.max").split() or older
        if quota.isdecimal() and period.isdecimal():  # No quota is "max", or -1.
            quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control groups, of version 2 or 1, and all above them. Each limits it."""
    for entry in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = entry.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            yield from (mount / above for above in (group, *group.parents))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""
