"""The uploads and earlier results that a batch or a prediction holds."""

import json
from collections.abc import Mapping
from functools import lru_cache

from egm_core import InvalidModelError, InvalidTableError, Result, Table
from egm_worker.store.connection import Connection
from egm_worker.store.packing import unpack
from egm_worker.store.records import Blob


def no_upload(table_id: str) -> InvalidTableError:
    return InvalidTableError(f"There is no table {table_id!r}. Upload it again.", ("table", "id"))


def no_result(job_id: str) -> InvalidModelError:
    message = f"There is no fit {job_id!r} that has succeeded."
    if job_id.startswith("@"):
        message = f"There is no fit named {job_id[1:]!r}. Leave `start_from` out of the first."
    return InvalidModelError(message, ("start_from",))


@lru_cache(maxsize=1)
def stored_table(connection: Connection, digest: str) -> Table:
    """Many fits in a row use the same one."""
    return unpack(connection.blob(digest))


def references_to(held: Mapping[str, Blob]) -> bytes:
    """`held` has blobs under "table:ID" and "job:ID"."""
    return json.dumps({name: blob.digest for name, blob in held.items()}).encode()


class Held:
    def __init__(self, connection: Connection, references: bytes | None) -> None:
        self._connection = connection
        self._digests: dict[str, str] = json.loads(connection.whole(references or b"{}"))

    def table(self, table_id: str) -> Table:
        if not (digest := self._digests.get(f"table:{table_id}")):
            raise no_upload(table_id)
        return stored_table(self._connection, digest)

    def result(self, job_id: str) -> Result:
        if not (digest := self._digests.get(f"job:{job_id}")):
            raise no_result(job_id)
        return Result.model_validate_json(self._connection.blob(digest))
