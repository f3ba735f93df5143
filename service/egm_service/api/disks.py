"""The disks that the service writes to: for large bodies, and for a Redis on this machine."""

import contextlib
import errno
import shutil
import tempfile
from pathlib import Path

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

# Redis exits if it cannot write, so this is kept for accepted work and for deletions.
_SPARE_BYTES = 100_000_000
_SPARE_SHARE = 0.05  # Of a disk that is too small for that.


class Disks:
    def __init__(self, data_dir: Path | None) -> None:
        self._data_dir = data_dir
        self._temporary: Path | None = None
        with contextlib.suppress(FileNotFoundError):  # No folder takes a write.
            self._temporary = Path(tempfile.gettempdir())

    def lack_for_data(self, size: int = 0) -> str | None:
        """In words, if the data folder's disk has no room for so many bytes."""
        return _lack(self._data_dir, size, "the data folder") if self._data_dir else None

    def lack(self) -> str | None:
        """Likewise, for either disk."""
        if self._temporary is None:
            return "No temporary folder takes a write. Free some space, and restart the service."
        return self.lack_for_data() or _lack(self._temporary, 0, "temporary files (TMPDIR)")


def _lack(folder: Path, size: int, use: str) -> str | None:
    with contextlib.suppress(FileNotFoundError):
        disk = shutil.disk_usage(folder)
        if disk.free < size + min(_SPARE_BYTES, _SPARE_SHARE * disk.total):
            return (
                f"The disk for {use} has only {disk.free:,} bytes free. "
                "The operator has to free some space."
            )
    return None
