"""What the routes do, apart from HTTP. Calls that block on Redis run in threads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from egm_core import InvalidTableError, Table, check
from egm_service.api.changes import Changes
from egm_service.api.requests import FitRequest, TableRequest, UploadedTable
from egm_worker import broker
from egm_worker.settings import Settings
from egm_worker.store import (
    Connection,
    FitSpec,
    Idempotency,
    JobRecord,
    JobStore,
    Leases,
    NotFoundError,
    TableStore,
)

# Redis does not promise to deliver a published change, so a waiter also looks now and then.
_LOOK_EVERY_SECONDS = 5.0


class Backend:
    def __init__(self, settings: Settings) -> None:
        self._connection = Connection(settings.redis_url)
        self._celery = broker.make_celery(settings)
        self.jobs = JobStore(self._connection)
        self.tables = TableStore(self._connection)
        self.leases = Leases(self._connection, settings.lease_seconds)
        self.changes = Changes(settings.redis_url)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        listener = asyncio.create_task(self.changes.listen())
        await run_in_threadpool(broker.warm_up, self._celery)
        try:
            yield
        finally:
            listener.cancel()
            await asyncio.wait([listener])
            self._celery.close()
            self._connection.close()

    def submit(self, request: FitRequest, idempotency_key: str | None) -> JobRecord:
        once = None
        if idempotency_key is not None:
            once = Idempotency.of(idempotency_key, request.model_dump_json(exclude_defaults=True))
            # Before any check: a retry must find its job even if the upload has been deleted.
            if earlier := self.jobs.replay(once):
                return earlier
        table = self._table(request.table)
        check(table, request.model, request.options)
        job = self.jobs.accept(table, FitSpec(model=request.model, options=request.options), once)
        broker.send(self._celery, job.id)
        return job

    def _table(self, table: TableRequest) -> Table:
        if not isinstance(table, UploadedTable):
            return table.build()
        try:
            return self.tables.load(table.id)
        except NotFoundError as error:
            raise InvalidTableError(f"{error} Upload it again.", ("table", "id")) from None

    async def follow(
        self, job_id: str, seconds: float, *, with_result: bool
    ) -> AsyncGenerator[JobRecord]:
        """The job now and after each change, until it ends or the time is up."""
        deadline = time.monotonic() + seconds
        with self.changes.watch(job_id) as changed:
            while True:
                changed.clear()
                job = await run_in_threadpool(self.jobs.get, job_id, with_result=with_result)
                yield job
                left = deadline - time.monotonic()
                if job.status.ended or left <= 0 or self.changes.closed:
                    return
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(left, _LOOK_EVERY_SECONDS)):
                        await changed.wait()

    async def wait(self, job_id: str, seconds: float, known: JobRecord | None = None) -> JobRecord:
        """The job once it has ended, or as it stands when the time is up."""
        try:
            async for job in self.follow(job_id, seconds, with_result=True):
                known = job
        except RedisError:
            # An accepted job is safe, and an error here would lead its client to submit it again.
            if known is None or known.status.ended:
                raise
        assert known is not None
        return known


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Service = Annotated[Backend, Depends(_backend)]
