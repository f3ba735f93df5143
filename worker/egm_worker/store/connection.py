"""The Redis client, the names of the keys and the scripts that change them."""

from importlib.resources import files
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

PREFIX = "egm:"
QUEUE = PREFIX + "queue:fits"  # Celery's list of messages.
CHANGES = PREFIX + "changes"  # A channel: the id of each job that has just changed.


class Connection:
    def __init__(self, url: str) -> None:
        # One immediate retry replaces a connection that a restart has left dead. Every script
        # may be repeated safely.
        self.client: Any = redis.Redis.from_url(
            url, socket_timeout=10, socket_connect_timeout=2, retry=Retry(NoBackoff(), 1)
        )
        sources = {
            file.name.removesuffix(".lua"): file.read_text(encoding="utf-8")
            for file in (files("egm_worker.store") / "lua").iterdir()
        }
        shared = f"local PREFIX, QUEUE, CHANGES = '{PREFIX}', '{QUEUE}', '{CHANGES}'\n"
        shared += sources.pop("shared")
        self._scripts = {
            name: self.client.register_script(shared + source) for name, source in sources.items()
        }

    def run(self, script: str, *arguments: str | bytes | float) -> Any:
        return self._scripts[script](args=arguments)

    def page(self, index: str, cursor: str | None, limit: int) -> tuple[list[str], str | None]:
        """Ids from an index, newest first, and the cursor that continues after them."""
        highest = "+inf" if cursor is None else f"({cursor}"
        found = self.client.zrevrangebyscore(
            PREFIX + index, highest, "-inf", start=0, num=limit + 1, withscores=True
        )
        following = str(int(found[limit - 1][1])) if len(found) > limit else None
        return [record_id.decode() for record_id, _ in found[:limit]], following

    def close(self) -> None:
        self.client.close()
