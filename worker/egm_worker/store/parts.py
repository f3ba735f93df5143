"""A batch with a member for each part of an upload. It holds the lines and the request once."""

import json
from functools import lru_cache

from pydantic_core import to_json

from egm_core import Table
from egm_core.data.reading.lines.kept import unpack_lines
from egm_core.data.reading.lines.parts import Parts
from egm_worker.requests import FitRequest
from egm_worker.store.connection import Connection
from egm_worker.store.records import Blob

# Among the batch's references.
_LINES = "parts:lines"
_REQUEST = "parts:request"
_PART = b"part "  # Then its number. It is no JSON, and so no member of `fits` can pass for it.
_BATCHES_AT_HAND = 4  # They take turns, and each may take a second to unpack.


class PartsRequest(FitRequest):
    """What every part is fitted with."""

    align: bool = False


def member_for(part: int) -> bytes:
    """What stands for a member's request."""
    return b"%b%d" % (_PART, part)


def part_in(request: bytes) -> int | None:
    return int(request.removeprefix(_PART)) if request.startswith(_PART) else None


def blobs_for(lines: Blob, request: PartsRequest) -> dict[str, Blob]:
    """Defaults are stored too, so that an upgrade cannot change a batch that is waiting."""
    return {_LINES: lines, _REQUEST: Blob.of(to_json(request))}


@lru_cache(maxsize=_BATCHES_AT_HAND)
def _stored_parts(connection: Connection, digest: str) -> Parts:
    return Parts.of(unpack_lines(connection.blob(digest)))


@lru_cache(maxsize=_BATCHES_AT_HAND)
def _stored_request(connection: Connection, digest: str) -> PartsRequest:
    return PartsRequest.model_validate_json(connection.blob(digest))


class HeldParts:
    def __init__(self, connection: Connection, references: bytes) -> None:
        digests = json.loads(connection.whole(references))
        self.key: tuple[str, str] = digests[_LINES], digests[_REQUEST]  # Alike batches share it.
        self.parts = _stored_parts(connection, digests[_LINES])
        self.request = _stored_request(connection, digests[_REQUEST])

    def completed(self, table: Table) -> Table:
        """With the covariates and the like that the request gives."""
        return self.request.table.build(lambda _: table)

    def table(self, part: int) -> Table:
        return self.completed(self.parts.table(part))
