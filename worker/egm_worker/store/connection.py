"""The Redis client, the names of the keys and the scripts that change them."""

import contextlib
import io
from collections.abc import Callable, Iterator
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from redis import RedisError, ResponseError

from egm_worker.failover import client_for
from egm_worker.server import PREFIX, will_pass
from egm_worker.store.pieces import ALLOCATED, LONG, PIECE_BYTES, Staging, pieces_of
from egm_worker.store.records import (
    FORMAT_VERSION,
    MOST_HISTORY,
    Kind,
    NamedFitError,
    NotFoundError,
    check_format,
    is_id,
    refusal,
)

Lane = Literal["quick", "long"]

# Celery's lists of messages, under PREFIX. A reserve listens to the first alone.
QUEUES: dict[Lane, str] = {"quick": "queue:1-quick", "long": "queue:2-long"}
CHANGES = PREFIX + "changes"  # A channel: "ID ended" or "ID changed", for a job or a batch.
FIT_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1_000, 3_000)  # A histogram's bounds.

_LIBRARIES = (
    "_recounting",
    "_space",
    "_names",
    "_ending",
    "_scheduling",
    "_batches",
    "_removal",
    "_admission",
)


@cache
def _scripts() -> dict[str, str]:
    """Each gives its value, and the queues that need a message."""
    sources = {
        file.name.removesuffix(".lua"): file.read_text(encoding="utf-8")
        for file in (files("egm_worker.store") / "lua").iterdir()
    }
    queues = ", ".join(f"{lane} = '{PREFIX}{name}'" for lane, name in QUEUES.items())
    reading = (
        f"local PREFIX, CHANGES, FORMAT = '{PREFIX}', '{CHANGES}', {FORMAT_VERSION}\n"
        f"local QUEUES, FIT_SECONDS = {{{queues}}}, {{{', '.join(map(str, FIT_SECONDS))}}}\n"
        f"local LONG, PIECE_BYTES, ALLOCATED = '{LONG.decode()}', {PIECE_BYTES}, {ALLOCATED}\n"
        f"local MOST_HISTORY = {MOST_HISTORY}\n"
    ) + sources.pop("_records")
    writing = reading + "".join(sources.pop(name) for name in _LIBRARIES)
    checking = sources.pop("_checking")
    scripts = {}
    for name, source in sources.items():
        shared, wake = (reading, "{}") if name.startswith("read_") else (writing, "to_wake()")
        shared += checking if name.startswith("check_") else ""
        scripts[name] = f"{shared}return {{ (function()\n{source}\nend)() or false, {wake} }}"
    return scripts


class Connection:
    def __init__(
        self, url: str, wake: Callable[[Lane], None] = lambda _: None, patience: float = 30
    ) -> None:
        """`wake` sends a message to a queue. Without it, the next sweep does."""
        self.client = client_for(url, patience)
        self.wake = wake
        self._scripts = {
            name: self.client.register_script(source) for name, source in _scripts().items()
        }

    def run(self, script: str, *arguments: str | bytes | float) -> Any:
        """A long argument in bytes is staged, and the script gets what stands for it."""
        with self.staging() as staging:
            short = [staging.value(one) if isinstance(one, bytes) else one for one in arguments]
            return self._run(script, *short)

    def staging(self) -> Staging:
        return Staging(self.client, self._run)

    def _run(self, script: str, *arguments: str | bytes | float) -> Any:
        try:
            value, queues = self._scripts[script](args=arguments)
        except ResponseError as error:
            if not will_pass(error):  # Redis undoes nothing of a script that fails.
                with contextlib.suppress(RedisError):
                    self._scripts["doubt"]()
            raise
        for lane in queues:
            self.wake(lane.decode())
        if isinstance(value, bytes) and value.startswith(b"refused:"):
            why, *figures = value.decode().removeprefix("refused:").split()
            raise refusal(why, *map(int, figures))
        return value

    def pieces(self, value: bytes) -> Iterator[bytes]:
        """Of a value as a record has it, which may only stand for a long one."""
        return pieces_of(self.client, value)

    def whole(self, value: bytes) -> bytes:
        if not value.startswith(LONG):
            return value
        (joined := io.BytesIO()).writelines(self.pieces(value))  # A join would hold it twice.
        return joined.getvalue()

    def fields(self, kind: Kind, tenant: str, record_id: str, *names: str) -> dict[str, Any]:
        """Of a tenant's record. To any other tenant it does not exist."""
        names = ("tenant", "format", "index", *names)
        values: list[Any] = (
            self.client.hmget(key_of(kind, record_id), names) if is_id(record_id) else [None]
        )
        if values[0] != tenant.encode() or (values[2] or b"") not in _indexes(kind):
            raise NotFoundError(kind, record_id)
        check_format(values[1])
        return dict(zip(names, values, strict=True))

    def tenant_of(self, kind: Kind, record_id: str) -> str | None:
        tenant = is_id(record_id) and self.client.hget(key_of(kind, record_id), "tenant")
        return tenant.decode() if tenant else None

    def blob(self, digest: str) -> bytes:
        if (data := self.client.hget(f"{PREFIX}data:{digest}", "bytes")) is None:
            raise refusal("gone")
        return self.whole(data)

    def blob_size(self, digest: str) -> int:
        return int(self.run("read_blob_size", digest))

    def delete(self, kind: Kind, tenant: str, record_id: str) -> None:
        if is_id(record_id) and (names := self.run("delete", stored_as(kind), record_id, tenant)):
            raise NamedFitError(kind, sorted(name.decode() for name in names))

    def close(self) -> None:
        self.client.close()


def stored_as(kind: Kind) -> Kind:
    """A prediction is a job with an index of its own."""
    return "job" if kind == "prediction" else kind


def key_of(kind: Kind, record_id: str) -> str:
    return f"{PREFIX}{stored_as(kind)}:{record_id}"


def _indexes(kind: Kind) -> tuple[bytes, ...]:
    """Format 1 does not name a record's index."""
    return (b"prediction",) if kind == "prediction" else (kind.encode(), b"")
