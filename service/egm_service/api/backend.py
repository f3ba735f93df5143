"""What the routes do, apart from HTTP. Calls that block on Redis run in threads."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import lru_cache
from typing import Annotated, Protocol, TypeVar

import anyio
from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from redis import RedisError

from egm_core import Restored, Result
from egm_service.api import webhooks
from egm_service.api.changes import Changes
from egm_service.api.intake import Intake, Submission
from egm_service.api.parsers import Parsers
from egm_service.api.problems import RefusedError
from egm_service.api.settings import ApiSettings
from egm_worker import broker
from egm_worker.store import BatchStore, JobStatus, JobStore, Overview, TableStore


class _Record(Protocol):
    @property
    def status(self) -> JobStatus: ...


_R = TypeVar("_R", bound=_Record)
_T = TypeVar("_T")

# Redis does not promise to deliver a published change, so a waiter also looks now and then.
_LOOK_EVERY_SECONDS = 10.0
_LARGE_BODY = 1_500_000
_LARGE_PACKED_BODY = 100_000
_HEAVY_AT_ONCE = 2


class Backend:
    def __init__(self, settings: ApiSettings) -> None:
        self._settings = settings
        self._celery = broker.make_celery(settings)
        self._connection = broker.connect(self._celery, settings)
        self.jobs, self.batches = JobStore(self._connection), BatchStore(self._connection)
        self.tables, self.overview = TableStore(self._connection), Overview(self._connection)
        self.intake = Intake(self._connection, settings)
        self.changes = Changes(settings.redis_url)
        self._parsers = Parsers(settings)
        self._heavy = anyio.CapacityLimiter(_HEAVY_AT_ONCE)
        self._restore = lru_cache(maxsize=2)(self._restored)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        tasks = [asyncio.create_task(self.changes.listen())]
        if self._settings.webhook_hosts:
            tasks.append(
                asyncio.create_task(webhooks.deliver_for_ever(self.overview, self._settings))
            )
        self._parsers.start()
        await run_in_threadpool(broker.warm_up, self._celery)
        try:
            yield
        finally:
            self._parsers.close()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self._celery.close()
            self._connection.close()

    async def submit(self, submission: Submission, body: bytes) -> str:
        """The id of what was stored."""
        packed = body.startswith((b"\x1f\x8b", b"PK"))
        large = len(body) >= (_LARGE_PACKED_BODY if packed else _LARGE_BODY)
        # A large body would hold the interpreter's lock, and a file of any size may crash a parser.
        if large or submission.kind == "table":
            return await self._parsers.accept(submission, body, large=large)
        return await run_in_threadpool(self.intake.accept, submission, body)

    async def compute(self, work: Callable[[], _T]) -> _T:
        """In a thread, and only a few at once, so that other requests go on being served."""
        return await anyio.to_thread.run_sync(work, limiter=self._heavy)

    def result(self, tenant: str, job_id: str) -> Result:
        job = self.jobs.get(tenant, job_id)
        if job.result is None:
            raise RefusedError(
                "no_result", f"This needs a fit that has succeeded, and this one is {job.status}."
            )
        return Result.model_validate_json(job.result)

    def restored(self, tenant: str, job_id: str) -> Restored:
        self.jobs.get(tenant, job_id, with_result=False)  # The cache must not outlive a deletion.
        return self._restore(tenant, job_id)

    def _restored(self, tenant: str, job_id: str) -> Restored:
        result = self.result(tenant, job_id)
        return Restored.unchecked(self.jobs.table(tenant, job_id), result)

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
    return backend


Service = Annotated[Backend, Depends(_backend)]
