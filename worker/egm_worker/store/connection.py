"""The Redis client, the names of the keys and the scripts that change them."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, Literal

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from egm_worker.store.records import (
    FORMAT_VERSION,
    Kind,
    NotFoundError,
    check_format,
    is_id,
    refusal,
)

Lane = Literal["quick", "long", "batch"]

PREFIX = "egm:"
# Celery's lists of messages. Their names sort by priority.
QUEUES: dict[Lane, str] = {
    "quick": "egm:queue:1-quick",
    "long": "egm:queue:2-long",
    "batch": "egm:queue:3-batch",
}
CHANGES = PREFIX + "changes"  # A channel: "ID ended" or "ID changed", for a job or a batch.
FIT_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1_000, 3_000)  # A histogram's bounds.

_LIBRARIES = ("_records", "_scheduling", "_batches", "_removal")


class Connection:
    def __init__(self, url: str, send: Callable[[str, Lane], None]) -> None:
        """`send` is given each job that a script has queued."""
        # One immediate retry replaces a connection that a restart has left dead. Every script
        # may be repeated safely.
        self.client: Any = redis.Redis.from_url(
            url, socket_timeout=30, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
        )
        self._send = send
        sources = {
            file.name.removesuffix(".lua"): file.read_text(encoding="utf-8")
            for file in (files("egm_worker.store") / "lua").iterdir()
        }
        queues = ", ".join(f"{lane} = '{name}'" for lane, name in QUEUES.items())
        shared = (
            f"local PREFIX, CHANGES, FORMAT = '{PREFIX}', '{CHANGES}', {FORMAT_VERSION}\n"
            f"local QUEUES, FIT_SECONDS = {{{queues}}}, {{{', '.join(map(str, FIT_SECONDS))}}}\n"
        ) + "".join(sources.pop(name) for name in _LIBRARIES)
        self._scripts = {
            name: self.client.register_script(
                f"{shared}return {{ (function()\n{source}\nend)() or false, outbox }}"
            )
            for name, source in sources.items()
        }

    def run(self, script: str, *arguments: str | bytes | float) -> Any:
        value, outbox = self._scripts[script](args=arguments)
        for job_id, lane in outbox:
            self._send(job_id.decode(), lane.decode())
        if isinstance(value, bytes) and value.startswith(b"refused:"):
            raise refusal(value.decode().removeprefix("refused:"))
        return value

    def fields(self, kind: Kind, tenant: str, record_id: str, *names: str) -> dict[str, Any]:
        """Of a tenant's record. To any other tenant it does not exist."""
        names = ("tenant", "format", *names)
        values: list[Any] = (
            self.client.hmget(f"{PREFIX}{kind}:{record_id}", names) if is_id(record_id) else [None]
        )
        if values[0] != tenant.encode():
            raise NotFoundError(kind, record_id)
        check_format(values[1])
        return dict(zip(names, values, strict=True))

    def blob(self, digest: bytes | str) -> bytes:
        digest = digest.decode() if isinstance(digest, bytes) else digest
        if (data := self.client.hget(f"{PREFIX}data:{digest}", "bytes")) is None:
            raise refusal("gone")
        return bytes(data)

    def page(
        self, kind: Kind, tenant: str, cursor: str | None, limit: int, read: Callable[[str], Any]
    ) -> tuple[list[Any], str | None]:
        """A tenant's records, newest first, and the cursor that continues after them."""
        highest = "+inf" if cursor is None else f"({cursor}"
        found = self.client.zrevrangebyscore(
            f"{PREFIX}index:{kind}:{tenant}",
            highest,
            "-inf",
            start=0,
            num=limit + 1,
            withscores=True,
        )
        records = []
        for record_id, _ in found[:limit]:
            try:
                records.append(read(record_id.decode()))
            except NotFoundError:
                continue  # Deleted since the index was read.
        return records, str(int(found[limit - 1][1])) if len(found) > limit else None

    def delete(self, kind: Kind, tenant: str, record_id: str) -> None:
        if is_id(record_id):
            self.run("delete", kind, record_id, tenant)

    def close(self) -> None:
        self.client.close()
