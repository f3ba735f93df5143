"""A tenant's records that pass a filter: to list them, or to end them all."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, TypeVar

from egm_worker.metadata import tag_sought
from egm_worker.store.connection import Connection
from egm_worker.store.records import JobStatus, Kind, NotFoundError

_T = TypeVar("_T")

_MOST_PAGE_BYTES = 2_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)


class Filter(NamedTuple):
    """A record must have one of the statuses, one of the ids, and all of the metadata."""

    statuses: Sequence[JobStatus] = ()
    ids: Sequence[str] = ()
    after: datetime | None = None
    before: datetime | None = None
    metadata: Sequence[str] = ()  # NAME or NAME:VALUE.

    def as_json(self) -> str:
        given = {
            "statuses": dict.fromkeys(self.statuses, True) or None,
            "ids": dict.fromkeys(self.ids, True) or None,
            "after": self.after and math.floor(_milliseconds(self.after)),
            "before": self.before and math.ceil(_milliseconds(self.before)),
            "tags": list(map(tag_sought, self.metadata)),
        }
        return json.dumps({name: value for name, value in given.items() if value is not None})


class Ended(NamedTuple):
    done: int  # Canceled, or deleted.
    named: int  # Not deleted, because a name points at them.


class Listing(NamedTuple):
    connection: Connection
    kind: Kind
    tenant: str
    wanted: Filter = Filter()

    def ids(self, cursor: str | None = None, at_a_time: int = 0) -> Iterator[tuple[str, str]]:
        """Newest first, each with the cursor that continues after it."""
        place = "+inf" if cursor is None else f"({cursor}"
        wanted = self.wanted.as_json()
        while True:
            found, following = self.connection.run(
                "read_list", self.kind, self.tenant, place, at_a_time, wanted
            )
            for record_id, position in found:
                yield record_id.decode(), str(int(float(position)))
            if not following:
                return
            place = f"({following.decode()}"

    def page(
        self, cursor: str | None, limit: int, read: Callable[[str], _T], size: Callable[[_T], int]
    ) -> tuple[list[_T], str | None]:
        """And the cursor of the next, if there is one. Large records make a shorter page."""
        records: list[_T] = []
        total = 0
        for record_id, position in self.ids(cursor, limit + 1):
            if len(records) == limit or total > _MOST_PAGE_BYTES:
                return records, cursor
            try:
                records.append(read(record_id))
            except NotFoundError:
                continue  # Deleted since the index was read.
            cursor = position
            total = total + size(records[-1])
        return records, None

    def end(self, action: Literal["cancel", "delete"]) -> Ended:
        place = "+inf"
        wanted = self.wanted.as_json()
        total = Ended(0, 0)
        while True:
            done, named, following = self.connection.run(
                "end_matching", action, self.kind, self.tenant, place, wanted
            )
            total = Ended(total.done + done, total.named + named)
            if not following:
                return total
            place = f"({following.decode()}"


def _milliseconds(moment: datetime) -> float:
    """A moment with no offset is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(milliseconds=1)
