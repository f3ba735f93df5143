"""`@name` in place of a fit's id in a path."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from egm_service.api.access import Tenant
from egm_service.api.problems import RefusedError
from egm_service.api.spools import Spool
from egm_worker.store import StoreError

FIT_HEADER = "Fit-Id"

_MOST_TRIES = 5


def resolve(request: HTTPConnection, tenant: str, reference: str) -> str:
    """The id of the fit that is to serve all of this request. For a name it waits on Redis."""
    fit_id: str = request.app.state.backend.answering().names.resolve(tenant, reference)
    if fit_id != reference:
        request.state.named = tenant, reference, fit_id
    return fit_id


async def _fit_id(
    id: Annotated[str, Path(description="A fit's id, or `@` and a name.")],
    request: Request,
    tenant: Tenant,
) -> str:
    return await run_in_threadpool(resolve, request, tenant, id) if id.startswith("@") else id


FitId = Annotated[str, Depends(_fit_id)]


class NamedFits:
    """Says in a header which fit has served a request for a name.

    If the name moves meanwhile and its old fit is deleted, the request begins again with the new.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "/@" not in scope["path"]:
            return await self._app(scope, receive, send)
        state = scope.setdefault("state", {})
        untouched = dict(scope)
        has_begun = False

        async def sent(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                if "named" in state:
                    MutableHeaders(scope=message)[FIT_HEADER] = state["named"][-1]
            await send(message)

        with Spool() as kept:
            body = _Repeatable(receive, kept)
            for tries_left in reversed(range(_MOST_TRIES)):
                try:
                    return await self._app(scope, body.from_the_start(), sent)
                except (StoreError, RefusedError) as error:
                    if has_begun or not (tries_left and await _was_overtaken(scope, error)):
                        raise
                scope.clear()
                scope.update(untouched)
        return None


async def _was_overtaken(scope: Scope, error: StoreError | RefusedError) -> bool:
    code = error.code if isinstance(error, StoreError) else error.problem.code
    named: Any = scope["state"].pop("named", None)
    if code != "not_found" or not named:
        return False
    *asked, served = named
    return bool(await run_in_threadpool(scope["app"].state.backend.names.resolve, *asked) != served)


class _Repeatable:
    """A request's body, kept as it comes."""

    def __init__(self, receive: Receive, kept: Spool) -> None:
        self._receive = receive
        self._kept = kept
        self._is_whole = False

    def from_the_start(self) -> Receive:
        earlier = self._earlier()

        async def receive() -> Message:
            if message := next(earlier, None):
                return message
            message = await self._receive()
            if message["type"] == "http.request":
                self._kept.write(message.get("body", b""))
                self._is_whole = not message.get("more_body", False)
            return message

        return receive

    def _earlier(self) -> Iterator[Message]:
        for piece in self._kept.pieces():
            yield {"type": "http.request", "body": piece, "more_body": True}
        if self._is_whole:
            yield {"type": "http.request", "body": b"", "more_body": False}
