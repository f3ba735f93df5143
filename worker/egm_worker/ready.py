"""The fits that a process keeps ready to predict: as many as its bytes allow."""

import contextlib
import json
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

from egm_core import scorer_of
from egm_core.data.reading.new_lines import Choices, choices_of
from egm_core.fitted.prediction.fitted_map import CellsLeftOutError
from egm_core.fitted.prediction.scorer import Scorer
from egm_worker.requests import field_of, uploads_in
from egm_worker.server import PREFIX
from egm_worker.store import Connection, JobStore, NotFoundError, TableStore
from egm_worker.store.pieces import size_of
from egm_worker.store.records import member_of

_T = TypeVar("_T")

_OBJECT_BYTES = 20_000  # What a fit's Python objects take beside its arrays.


class Shelf(Generic[_T]):
    """It drops what was used longest ago until the rest fit, but keeps the newest in any case."""

    def __init__(self, most_bytes: int) -> None:
        self.most_bytes = most_bytes
        self.bytes = 0
        self._items: OrderedDict[Hashable, tuple[_T, int]] = OrderedDict()
        self._lock = threading.RLock()

    def get(self, key: Hashable) -> _T | None:
        with self._lock:
            if key not in self._items:
                return None
            self._items.move_to_end(key)
            return self._items[key][0]

    def put(self, key: Hashable, item: _T, size: int) -> None:
        with self._lock:
            self.drop(key)
            self.shrink(to=self.most_bytes - size)
            self._items[key] = item, size
            self.bytes += size

    def drop(self, key: Hashable) -> None:
        with self._lock:
            if key in self._items:
                self.bytes -= self._items.pop(key)[1]

    def shrink(self, to: int) -> None:
        with self._lock:
            while self._items and self.bytes > to:
                self.drop(next(iter(self._items)))


class ReadyFit(NamedTuple):
    tenant: str
    id: str
    scorer: Scorer
    choices: Choices  # With which its own file was read.

    def packed(self) -> bytes:
        """For another of the service's processes. It is never stored."""
        return pickle.dumps(self, pickle.HIGHEST_PROTOCOL)


class ReadyFits:
    """A result never changes, so one that is kept holds for as long as its record is there."""

    def __init__(self, connection: Connection, most_bytes: int) -> None:
        self.shelf: Shelf[ReadyFit] = Shelf(most_bytes)
        self._connection = connection
        self._jobs = JobStore(connection)

    def kept(self, tenant: str, fit_id: str) -> ReadyFit | None:
        """The store is asked each time, so a fit that has been deleted is not served."""
        if not (fit := self.shelf.get((tenant, fit_id))):
            return None
        try:
            self._fields(tenant, fit_id)
        except NotFoundError:
            self.shelf.drop((tenant, fit_id))
            raise NotFoundError("job", fit_id) from None
        return fit

    def made(
        self, tenant: str, fit_id: str, spend: Callable[[int], None], *, with_cells: bool = False
    ) -> ReadyFit:
        """From its result. `spend` is told of the bytes that are about to be read.

        The table is read too if the result is of an earlier release, or `with_cells`.
        """
        spend(size_of(self._jobs.stored_result(tenant, fit_id)))
        result = None if with_cells else self._jobs.result(tenant, fit_id)
        if result and result.scoring:
            scorer = scorer_of(result)
        else:
            del result
            spend(self._jobs.size(tenant, fit_id))
            scorer = self._jobs.restored(tenant, fit_id).scorer
        scorer.get_ready()
        fit = ReadyFit(tenant, fit_id, scorer, self._choices(tenant, fit_id))
        self._keep(fit, len(fit.packed()))
        return fit

    def using(
        self, fit: ReadyFit, work: Callable[[ReadyFit], _T], spend: Callable[[int], None]
    ) -> _T:
        """The work is begun again if it needs what the result has left in the table."""
        try:
            return work(fit)
        except CellsLeftOutError:
            return work(self.made(fit.tenant, fit.id, spend, with_cells=True))

    def has_room(self) -> bool:
        """False if the newest fit is past the limit by itself."""
        return self.shelf.bytes <= self.shelf.most_bytes

    def take_over(self, packed: bytes) -> None:
        """From a helper of this process's own."""
        self._keep(pickle.loads(packed), len(packed))

    def _keep(self, fit: ReadyFit, packed_bytes: int) -> None:
        self.shelf.put((fit.tenant, fit.id), fit, packed_bytes + _OBJECT_BYTES)

    def _fields(self, tenant: str, fit_id: str, *names: str) -> dict[str, Any]:
        """Of the job, or of the batch that it is a member of."""
        if member := member_of(fit_id):
            return self._connection.fields("batch", tenant, member[0], *names)
        return self._connection.fields("job", tenant, fit_id, *names)

    def _choices(self, tenant: str, fit_id: str) -> Choices:
        """As its record has them, or else the upload that it names, if that is still there."""
        stored = self._fields(tenant, fit_id, "roles", "origin")
        if stored["roles"]:
            return dict(json.loads(self._connection.whole(stored["roles"])))
        table = json.loads(stored["origin"]) if stored["origin"] else self._table_of_member(fit_id)
        for table_id in uploads_in(table)[:1]:
            with contextlib.suppress(NotFoundError):
                return choices_of(TableStore(self._connection).info(tenant, table_id).reading)
        return {}

    def _table_of_member(self, fit_id: str) -> Any:
        """As its request gives it."""
        if not (member := member_of(fit_id)):
            return None
        batch_id, index = member
        request = self._connection.client.hget(f"{PREFIX}batch:{batch_id}:requests", index)
        return request and field_of(json.loads(self._connection.whole(request)), "table")
