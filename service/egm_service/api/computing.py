"""The API's own computing, shared out by key. Work begins in a small place, and moves up."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Concatenate, ParamSpec, TypeVar

import anyio
from fastapi import Depends, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from egm_service.api.access import Tenant
from egm_service.api.desk import Desk, FitNotReadyError, OutgrownError, Stores, Work
from egm_service.api.helpers import Allowance, Helpers, too_much_memory
from egm_service.api.spools import Spool, received
from egm_service.api.turns import Turns

_P = ParamSpec("_P")
_T = TypeVar("_T")

_LIGHT_BYTES = 16_000  # What one of the API's own threads may read.
_LIGHT_SECONDS = 0.5  # Of processor time. Work that took longer was misjudged.
_HEAVY_FOR = 100  # Times those seconds. So no key has over 1% of the API's own time by mistake.
_SMALL = Allowance(read_bytes=2_000_000, grown_bytes=250_000_000, processor_seconds=3)
# How many requests are worked on at once.
_LIGHT_PLACES = 4  # In the API's own threads.
_HELPER_PLACES = 2  # In helper processes, for small work and again for large.
_PLACES_ON_DISK = 16  # With a body on disk.


class Places:
    def __init__(self, stores: Stores, helpers: Helpers, *, shared: bool) -> None:
        self._stores = stores
        self._helpers = helpers
        self._light, self._small, self._large, self.on_disk = (
            Turns(places, shared=shared)
            for places in (_LIGHT_PLACES, _HELPER_PLACES, _HELPER_PLACES, _PLACES_ON_DISK)
        )
        self._heavy_until: dict[str, float] = {}  # By tenant.
        # Threads of their own, since the usual ones may all be waiting for Redis.
        self._threads = anyio.CapacityLimiter(_LIGHT_PLACES + 2 * _HELPER_PLACES)

    async def in_thread(self, tenant: str, work: Callable[[], _T]) -> _T:
        """For work that is known to be light."""
        async with self._light.taken(tenant):
            return await anyio.to_thread.run_sync(work, limiter=self._threads)

    async def run(
        self, request: Request, tenant: str, work: Work, body: Spool, light_bytes: int
    ) -> Spool:
        """The API's own process tries it first, if it may read so many `light_bytes` for it."""
        is_fit_wanted = False
        if (
            body.size < light_bytes
            and time.monotonic() >= self._heavy_until.get(tenant, 0)
            and not (data := b"".join(body.pieces())).startswith(b"\x1f\x8b")
        ):
            desk = Desk(self._stores, tenant, data, light_bytes, is_in_api=True)
            try:
                return Spool(await self.in_thread(tenant, partial(self._timed, work, desk)))
            except OutgrownError as outgrown:
                is_fit_wanted = isinstance(outgrown, FitNotReadyError)
        helped = partial(self._helpers.run, ready=self._stores.ready, is_fit_wanted=is_fit_wanted)
        ladder = [
            (self._small, False, _SMALL),
            (self._large, False, Allowance()),
            (self._large, True, Allowance()),  # It did not fit beside another large one.
        ]
        async with while_connected(request):
            for turns, alone, allowance in ladder[body.size > _SMALL.read_bytes :]:
                with contextlib.suppress(OutgrownError):
                    async with turns.taken(tenant, every_place=alone):
                        errand = partial(helped, work, tenant, body, allowance)
                        return await anyio.to_thread.run_sync(errand, limiter=self._threads)
        raise too_much_memory(self._stores.settings)

    def _timed(self, work: Work, desk: Desk) -> bytes:
        """If work that seemed light was not, its key's work goes to the helpers for a while."""
        began = time.thread_time()
        try:
            return work(desk)
        finally:
            if (seconds := time.thread_time() - began) > _LIGHT_SECONDS:
                self._heavy_until[desk.tenant] = time.monotonic() + _HEAVY_FOR * seconds


@contextlib.asynccontextmanager
async def while_connected(request: Request) -> AsyncIterator[None]:
    """What is inside is canceled if the client hangs up. Its body must have been read."""

    async def listen() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.cancel()

    with anyio.CancelScope() as scope:
        listener = asyncio.create_task(listen())
        try:
            yield
        finally:
            listener.cancel()
    if scope.cancelled_caught:
        raise ClientDisconnect


class Computer:
    """One request's. The work is a module's function from a Desk to the answer's bytes."""

    def __init__(self, request: Request, tenant: str) -> None:
        self._request = request
        self._tenant = tenant
        self._places: Places = request.app.state.backend.answering().places

    async def __call__(
        self, work: Callable[Concatenate[Desk, _P], bytes], *given: _P.args, **named: _P.kwargs
    ) -> Spool:
        return await self.run(partial(_with_desk_first, work, given, named))

    async def run(self, work: Work, *, light: bool = False) -> Spool:
        return await self.run_on(work, Spool(), light * _LIGHT_BYTES)

    async def on_body(self, work: Work, most: int | None = None, *, light: bool = False) -> Spool:
        """`most` is a limit on the body, below the service's."""
        async with self.body(most) as body:
            return await self.run_on(work, body, light * _LIGHT_BYTES)

    def body(self, most: int | None) -> contextlib.AbstractAsyncContextManager[Spool]:
        return received(self._request, self._tenant, self._places.on_disk, most)

    async def run_on(self, work: Work, body: Spool, light_bytes: int) -> Spool:
        return await self._places.run(self._request, self._tenant, work, body, light_bytes)

    async def in_thread(self, work: Callable[[], _T]) -> _T:
        return await self._places.in_thread(self._tenant, work)

    async def report(self, make: Callable[[], BaseModel]) -> Response:
        """For one that is light to make, but may take megabytes while a slow client reads it."""
        answer = await self.in_thread(lambda: Spool(to_json(make())))
        return answer.response("application/json")


def _with_desk_first(
    work: Callable[..., bytes], given: tuple[object, ...], named: dict[str, object], desk: Desk
) -> bytes:
    return work(desk, *given, **named)


async def _computer(request: Request, tenant: Tenant) -> Computer:
    return Computer(request, tenant)


Compute = Annotated[Computer, Depends(_computer)]
