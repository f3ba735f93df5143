"""What a piece of the API's computing has at hand, in whichever process it runs."""

from collections.abc import Callable
from typing import Any, TypeVar

from egm_core import Restored, Result, Table
from egm_core.data.reading.formats.unpacking import gunzipped
from egm_service.api import bodies
from egm_service.api.settings import ApiSettings
from egm_worker.ready import ReadyFit, ReadyFits, Shelf
from egm_worker.store import BatchStore, Blob, Connection, JobStore, NotFoundError, TableStore
from egm_worker.store.held import no_upload
from egm_worker.store.packing import unpack
from egm_worker.store.pieces import size_of

_T = TypeVar("_T")

APIS_OWN_BYTES = 350_000_000  # With the fork server. The rest of its memory is its room.
_READY_SHARE = 1 / 4  # Of that room, for the fits that a process keeps ready to predict.
_RESTORED_SHARE = 1 / 8  # And for those that it keeps with their tables.
_RESTORED_FOR_A_STORED_BYTE = 8


class OutgrownError(Exception):
    """The work is more than its place allows, and has to begin again in a larger one."""


class FitNotReadyError(OutgrownError):
    """The API's own process lacks a fit. A helper is to make it ready, and hand it over."""


class Stores:
    """One for each process."""

    def __init__(self, connection: Connection, settings: ApiSettings) -> None:
        self.connection = connection
        self.settings = settings
        self.jobs = JobStore(connection)
        self.predictions = JobStore(connection, "prediction")
        self.batches = BatchStore(connection)
        self.tables = TableStore(connection)
        room = settings.api_memory_bytes - APIS_OWN_BYTES
        self.ready = ReadyFits(connection, int(_READY_SHARE * room))
        self.restored: Shelf[Restored] = Shelf(int(_RESTORED_SHARE * room))


class Desk:
    """One request's. Whatever it reads is counted first against an allowance of bytes."""

    def __init__(
        self, stores: Stores, tenant: str, body: bytes, allowance: float, *, is_in_api: bool = False
    ) -> None:
        self.stores = stores
        self.tenant = tenant
        self.body = body
        self.ready_fit: ReadyFit | None = None  # The one that it has used.
        self._allowance = allowance - len(body)
        self._is_in_api = is_in_api

    def leave_the_api(self) -> None:
        """Before work that only a helper may do, since nothing can stop the API's own threads."""
        if self._is_in_api:
            raise OutgrownError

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
        """With its table."""
        self.leave_the_api()
        stores = self.stores
        self.spend(size := stores.jobs.size(self.tenant, job_id))  # It also notices a deletion.
        key = self.tenant, job_id
        if not (fit := stores.restored.get(key)):
            size *= _RESTORED_FOR_A_STORED_BYTE
            stores.restored.shrink(to=stores.restored.most_bytes - size)
            stores.restored.put(key, fit := stores.jobs.restored(*key), size)
        return fit

    def ready(self, job_id: str) -> ReadyFit:
        """To predict. One that is kept costs nothing of the allowance."""
        ready = self.stores.ready
        fit = ready.kept(self.tenant, job_id)
        self.ready_fit = fit or ready.made(self.tenant, job_id, self._spend_on_a_fit)
        return self.ready_fit

    def using(self, fit: ReadyFit, work: Callable[[ReadyFit], _T]) -> _T:
        def noted(used: ReadyFit) -> _T:
            self.ready_fit = used
            return work(used)

        return self.stores.ready.using(fit, noted, self._spend_on_a_fit)

    def _spend_on_a_fit(self, size: int) -> None:
        if self._is_in_api:
            raise FitNotReadyError
        self.spend(size)


# It may be sent to another process, so it is a module's function, or a partial of one. It may also
# be stopped at any point and begun again.
Work = Callable[[Desk], bytes]
