"""What a service holds for a key: lists, removal in bulk, and usage."""

import heapq
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any, Literal
from urllib.parse import quote

from egm_core import EgmError
from egm_core.arrays import pieces
from egm_service.client.connection import Connection, ServiceError
from egm_service.client.queries import as_query

Kind = Literal["fits", "batches", "tables", "names"]

_IDS_AT_A_TIME = 100  # The API takes 200, but proxies commonly refuse a query past 4 or 8 kB.


class Records:
    """Filters are the API's: `id`, `status`, `created_after`, `created_before` and `metadata`."""

    _connection: Connection

    def records(self, kind: Kind, **filters: Any) -> Iterator[dict[str, Any]]:
        """Newest first, as the API lists them. An operator may name another `key`."""
        if "limit" in filters:
            raise EgmError(
                "records gives them all, page by page. Stop early with itertools.islice."
            )
        lists = [self._listed(kind, query | {"limit": 200}) for query in _queries(filters)]
        if len(lists) == 1:
            return lists[0]
        return heapq.merge(*lists, key=itemgetter("created_at"), reverse=True)

    def _listed(self, kind: Kind, query: dict[str, Any]) -> Iterator[dict[str, Any]]:
        while True:
            page = self._connection.send("GET", kind, params=query).json()
            yield from page["items"]
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    def delete_records(self, kind: Kind, **filters: Any) -> int:
        """How many there were. It needs a filter, or `all=True`."""
        answers = (self._connection.send("DELETE", kind, params=one) for one in _queries(filters))
        return sum(int(answer.json()["deleted"]) for answer in answers)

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


def _queries(filters: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Those that together stand for these filters. A query holds only so many ids."""
    query = as_query(filters)
    if [] in (query.get("id"), query.get("status")):
        return []  # Left out of the query, an empty list would stand for them all.
    if not isinstance(ids := query.get("id"), list):
        return [query]
    ids = list(dict.fromkeys(ids))
    return [query | {"id": ids[some]} for some in pieces(0, len(ids), _IDS_AT_A_TIME)]
