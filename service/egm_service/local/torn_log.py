"""Cut from a Redis log the write that a power cut has left unfinished.

Redis cuts only to the last whole command. If that leaves a transaction open, what it writes next
closes it, and half a script is replayed one start later.
"""

import logging
import mmap
import os
import re
from pathlib import Path

_FIRST = b"*2\r\n$6\r\nSELECT\r\n"  # Of the commands, which may follow a dump in the same file.
_HEAD = re.compile(rb"([*$])([0-9]{1,10})\r\n")
_HEAD_CUT_SHORT = re.compile(rb"([*$][0-9]{0,10}\r?)?\0*")  # A file system may leave zeros.
_ZEROS = re.compile(rb"\0*")

log = logging.getLogger("egm.serve")


class _TornError(Exception):
    """The log ends here."""


class _GarbledError(Exception):
    """The log goes on, but not with a command. That is for its owner to judge."""


def cut_torn_write(redis_dir: Path) -> bool:
    """Whether there was one. Its request was never answered. The server must not be running."""
    path = _latest_log(redis_dir)
    if not (path and path.exists() and (size := path.stat().st_size)):
        return False
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            whole = _whole_bytes(text)
        if whole == size:
            return False
        file.truncate(whole)
        os.fsync(file.fileno())
    log.warning("torn_write_cut", extra={"bytes": size - whole})
    return True


def _latest_log(redis_dir: Path) -> Path | None:
    manifest = redis_dir / "appendonlydir" / "appendonly.aof.manifest"
    if not manifest.exists():
        return redis_dir / "appendonly.aof"  # Before version 7.
    names = re.findall(r"^file (\S+) seq \d+ type i\b", manifest.read_text(), re.MULTILINE)
    return manifest.with_name(names[-1]) if names else None


def _whole_bytes(text: mmap.mmap) -> int:
    """Up to the end of the last transaction, or of the last command outside one."""
    whole = text.find(_FIRST) if text[:5] == b"REDIS" else 0
    if whole < 0:
        return len(text)
    place = whole
    in_transaction = False
    try:
        while True:
            name, place = _command(text, place)
            in_transaction = name == b"MULTI" or (in_transaction and name != b"EXEC")
            if not in_transaction:
                whole = place
    except _TornError:
        return whole
    except _GarbledError:
        return len(text)


def _command(text: mmap.mmap, place: int) -> tuple[bytes, int]:
    """Its name if it has no arguments, and where it ends."""
    count, place = _head(text, place, b"*")
    name = b""
    for _ in range(count):
        size, start = _head(text, place, b"$")
        place = start + size + 2
        if text[place - 2 : place] != b"\r\n":
            raise _TornError if _ZEROS.fullmatch(text, place - 1) else _GarbledError
        name = text[start : start + size].upper() if count == 1 else b""
    return name, place


def _head(text: mmap.mmap, place: int, mark: bytes) -> tuple[int, int]:
    if (match := _HEAD.match(text, place)) and match[1] == mark:
        return int(match[2]), match.end()
    raise _TornError if _HEAD_CUT_SHORT.fullmatch(text, place) else _GarbledError
