"""What a service holds for a key: lists, removal in bulk, and usage."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Literal
from urllib.parse import quote

from egm_core import EgmError
from egm_service.client.connection import Connection, ServiceError
from egm_worker.metadata import as_text

Kind = Literal["fits", "batches", "tables"]


class Records:
    """Filters are the API's: `id`, `status`, `created_after`, `created_before` and `metadata`."""

    _connection: Connection

    def records(self, kind: Kind, **filters: Any) -> Iterator[dict[str, Any]]:
        """Newest first, as the API lists them. An operator may name another `key`."""
        if "limit" in filters:
            raise EgmError(
                "records gives them all, page by page. Stop early with itertools.islice."
            )
        query = as_query(filters) | {"limit": 200}
        while True:
            page = self._connection.send("GET", kind, params=query).json()
            yield from page["items"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def delete_records(self, kind: Kind, **filters: Any) -> int:
        """How many there were. It needs a filter, or `all=True`."""
        if any(
            name in ("id", "status") and value is not None and not value
            for name, value in filters.items()
        ):
            return 0  # Left out of the query, an empty list would stand for them all.
        return int(
            self._connection.send("DELETE", kind, params=as_query(filters)).json()["deleted"]
        )

    def cancel(self, record_id: str) -> str:
        """Stop a fit or a batch by its id, and give its status."""
        path = f"{quote(record_id, safe='')}/cancel"
        try:
            answer = self._connection.send("POST", f"batches/{path}")
        except ServiceError as error:
            if error.code != "not_found":
                raise
            answer = self._connection.send("POST", f"fits/{path}")
        return str(answer.json()["status"])

    def cancel_key(self, name: str) -> int:
        """Stop all the work of the key with this name, and say how many jobs and batches it was."""
        path = f"keys/{quote(name, safe='')}/cancel"
        return int(self._connection.send("POST", path).json()["canceled"])

    def usage(self) -> list[dict[str, Any]]:
        """This key's, or for an operator every key's."""
        return list(self._connection.send("GET", "usage").json()["keys"])


def as_query(values: Mapping[str, Any]) -> dict[str, Any]:
    def written(value: Any) -> Any:
        if isinstance(value, Mapping):
            return [as_text(*pair) for pair in value.items()]
        return value.astimezone().isoformat() if isinstance(value, datetime) else value

    return {name: written(value) for name, value in values.items() if value is not None}
