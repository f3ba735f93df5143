"""What a piece of the API's computing has at hand, in whichever process it runs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from egm_core import Restored, Result, Table
from egm_core.data.reading.formats.unpacking import gunzipped
from egm_service.api import bodies
from egm_service.api.settings import ApiSettings
from egm_worker.store import BatchStore, Blob, Connection, JobStore, NotFoundError, TableStore
from egm_worker.store.held import no_upload
from egm_worker.store.packing import unpack
from egm_worker.store.pieces import size_of


class OutgrownError(Exception):
    """The work is more than its place allows, and has to begin again in a larger one."""


class Stores:
    """One for each process."""

    def __init__(self, connection: Connection, settings: ApiSettings) -> None:
        self.connection = connection
        self.settings = settings
        self.jobs = JobStore(connection)
        self.predictions = JobStore(connection, "prediction")
        self.batches = BatchStore(connection)
        self.tables = TableStore(connection)
        self.restored = lru_cache(maxsize=2)(self.jobs.restored)


class Desk:
    """One request's. Whatever it reads is counted first against an allowance of bytes."""

    def __init__(self, stores: Stores, tenant: str, body: bytes, allowance: float) -> None:
        self.stores = stores
        self.tenant = tenant
        self.body = body
        self._allowance = allowance - len(body)

    def spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise OutgrownError

    def document(self, most_bytes: int) -> Any:
        """The body, which may be compressed, as JSON."""
        plain = gunzipped(self.body, most_bytes)
        self.spend(max(0, len(plain) - len(self.body)))
        self.body = plain
        return bodies.parse(plain)

    def whole(self, stored: bytes) -> bytes:
        self.spend(size_of(stored))
        return self.stores.connection.whole(stored)

    def blob(self, table_id: str) -> Blob:
        try:
            return self.stores.tables.blob(self.tenant, table_id)
        except NotFoundError:
            raise no_upload(table_id) from None

    def upload(self, table_id: str) -> Table:
        digest = self.blob(table_id).digest
        connection = self.stores.connection
        self.spend(connection.blob_size(digest))
        return unpack(connection.blob(digest))

    def result(self, job_id: str) -> Result:
        stored = self.stores.jobs.stored_result(self.tenant, job_id)
        return Result.model_validate_json(self.whole(stored))

    def restored(self, job_id: str) -> Restored:
        self.spend(self.stores.jobs.size(self.tenant, job_id))  # It also notices a deletion.
        return self.stores.restored(self.tenant, job_id)


# It may be sent to another process, so it is a module's function, or a partial of one. It may also
# be stopped at any point and begun again.
Work = Callable[[Desk], bytes]
