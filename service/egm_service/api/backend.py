"""What the routes do, apart from HTTP. Calls that block on Redis run in threads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Annotated, Protocol, Self, TypeVar

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from redis import RedisError

from egm_service.api import webhooks
from egm_service.api.access import Keys
from egm_service.api.changes import Changes
from egm_service.api.computing import Places
from egm_service.api.desk import Stores
from egm_service.api.disks import Disks
from egm_service.api.helpers import Helpers
from egm_service.api.problems import RefusedError
from egm_service.api.settings import ApiSettings
from egm_service.api.watch import StoreWatch
from egm_worker import broker
from egm_worker.mender import Mender
from egm_worker.store import Admission, JobStatus, Overview
from egm_worker.store.names import NameStore
from egm_worker.store.pieces import LONG, size_of
from egm_worker.store.records import new_id


class _Record(Protocol):
    @property
    def status(self) -> JobStatus: ...


_R = TypeVar("_R", bound=_Record)

# Redis does not promise to deliver a published change, so a waiter also looks now and then.
_LOOK_EVERY_SECONDS = 10.0


class Backend(Stores):
    def __init__(self, settings: ApiSettings, keys: Keys) -> None:
        self._celery = broker.make_celery(settings)
        super().__init__(broker.connect(self._celery, settings), settings)
        self.keys = keys
        self.names = NameStore(self.connection)
        self.overview = Overview(self.connection)
        self.changes = Changes(settings.redis_url)
        self.disks = Disks(settings.data_dir)
        self.watch = StoreWatch(settings.redis_url)
        self.helpers = Helpers(settings, self.connection.wake)
        self.places = Places(self, self.helpers, shared=keys.shared)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        duties = [self.changes.listen(), self.watch.run(self.keys.limits)]
        if self.settings.webhook_hosts:
            duties.append(webhooks.deliver_for_ever(self.overview, self.settings))
        tasks = list(map(asyncio.create_task, duties))
        await run_in_threadpool(broker.warm_up, self._celery)
        mender = Mender(self.connection)
        mender.start()
        try:
            yield
        finally:
            mender.stop()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._celery.close()
            self.connection.close()

    def answering(self) -> Self:
        """A request would otherwise wait half a minute for a Redis that is frozen."""
        if self.watch.is_frozen:
            raise RefusedError("store_unavailable", "Redis is not answering. Try again.")
        return self

    def admission(self, tenant: str) -> Admission:
        return Admission(new_id(), tenant, self.keys.limits[tenant])

    def pieces(self, *values: bytes) -> Iterator[bytes]:
        """Of values as records have them."""
        for value in values:
            yield from self.connection.pieces(value)

    def json_response(self, *values: bytes, status: int = 200) -> Response:
        """A long value goes from the store to the client a piece at a time."""
        if not any(value.startswith(LONG) for value in values):
            return Response(b"".join(values), status, media_type="application/json")
        headers = {"Content-Length": str(sum(map(size_of, values)))}
        return StreamingResponse(self.pieces(*values), status, headers, "application/json")

    async def follow(
        self, record_id: str, read: Callable[[], _R], seconds: float, *, every_change: bool
    ) -> AsyncGenerator[_R]:
        """A job or a batch now and later, until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        batch_id, member, _ = record_id.partition("-")  # A member's changes are its batch's.
        with self.changes.watch(batch_id, every_change=every_change or bool(member)) as changed:
            while True:
                changed.clear()
                record = await run_in_threadpool(read)
                yield record
                left = deadline - time.monotonic()
                if record.status.ended or left <= 0 or self.changes.closed:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_EVERY_SECONDS)):
                        await changed.wait()

    async def wait(
        self, record_id: str, read: Callable[[], _R], seconds: float, known: _R | None = None
    ) -> _R:
        """Once it has ended, or as it stands when the time is up."""
        try:
            async for record in self.follow(record_id, read, seconds, every_change=False):
                known = record
        except RedisError:
            # Accepted work is safe, and an error here would lead its client to submit it again.
            if known is None:
                raise
        assert known is not None
        return known


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend.answering()


Service = Annotated[Backend, Depends(_backend)]
