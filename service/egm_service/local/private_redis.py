"""A Redis that only this user can reach, and that writes every change to its data folder."""

import contextlib
import fcntl
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import redis

from egm_service.local import StartError, data_folder
from egm_service.local.parts import POLL_SECONDS, Part
from egm_service.local.torn_log import cut_torn_write

_FLUSH_SECONDS = 60.0
# macOS allows 104 bytes for a socket's path.
_LONGEST_SOCKET_FOLDER = 70


class InUseError(StartError):
    """Another process has the data folder."""


class PrivateRedis(NamedTuple):
    url: str
    part: Part


@contextlib.contextmanager
def private_redis(
    data_dir: Path, given_up: Callable[[], bool] = lambda: False
) -> Iterator[PrivateRedis]:
    """Take the data folder, and run a server on it. `given_up` ends the wait while it loads."""
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "redis").mkdir(mode=0o700, exist_ok=True)
        lock = (data_dir / "lock").open("a")
    except OSError as error:
        raise StartError(f"Cannot write to {data_dir}: {error.strerror}.") from None
    short = None if len(tempfile.gettempdir().encode()) < _LONGEST_SOCKET_FOLDER else "/tmp"
    with lock, tempfile.TemporaryDirectory(prefix="egm-", dir=short) as private:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUseError(
                f"Another egm is using {data_dir}. Stop it, or choose another --data-dir."
            ) from None
        server = data_folder.server_for(data_dir)
        log = data_dir.resolve() / "redis.log"
        settings = {
            "port": "0",
            "unixsocket": f"{private}/redis.sock",
            "unixsocketperm": "600",
            "dir": str(data_dir.resolve() / "redis"),
            "appendonly": "yes",
            "appendfsync": "always",
            "aof-load-truncated": "no",  # The server's own way to cut a log is not safe.
            "save": "",
            "maxmemory-policy": "noeviction",
            "loglevel": "warning",
            "logfile": str(log),
        }
        arguments = [part for name, value in settings.items() for part in (f"--{name}", value)]
        url = f"unix://{settings['unixsocket']}"
        lock.truncate(0)
        print(url, file=lock, flush=True)
        # The server inherits the lock, so the folder stays locked for as long as it may write.
        recover = partial(cut_torn_write, data_dir / "redis")
        start = partial(Part, "redis", [server.path, *arguments], None, [lock.fileno()], recover)
        part = start()
        try:
            if not _has_loaded(part, url, given_up) and recover():
                part = start()
            if not _has_loaded(part, url, given_up):
                said = log.read_text(errors="replace").splitlines()[-3:] if log.exists() else []
                words = " ".join(line.partition(" # ")[2] for line in said)
                raise data_folder.cannot_open(data_dir, server, f"Its redis.log ends: {words}")
            data_folder.note_opened(data_dir, server)
            yield PrivateRedis(url, part)
        finally:
            part.stop(_FLUSH_SECONDS)


@contextlib.contextmanager
def redis_of(data_dir: Path) -> Iterator[str]:
    """The URL of the folder's server: the one that is running, or else one for the occasion."""
    with contextlib.ExitStack() as stack:
        try:
            url = stack.enter_context(private_redis(data_dir)).url
        except InUseError:
            if not (url := (data_dir / "lock").read_text().strip()):
                raise
        yield url


def _has_loaded(part: Part, url: str, given_up: Callable[[], bool]) -> bool:
    with redis.Redis.from_url(url, retry=None) as client:
        while part.alive:
            with contextlib.suppress(redis.RedisError):
                return bool(client.ping())
            if given_up():
                raise SystemExit
            time.sleep(POLL_SECONDS)
    return False
