"""`@name` in place of a fit's id in a path."""

from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from egm_service.api.access import Tenant

FIT_HEADER = "Fit-Id"


async def _fit_id(
    id: Annotated[str, Path(description="A fit's id, or `@` and a name.")],
    request: Request,
    tenant: Tenant,
) -> str:
    """A name is read once for the request, so that all of the answer is of one fit."""
    if not id.startswith("@"):
        return id
    names = request.app.state.backend.answering().names
    fit_id: str = await run_in_threadpool(names.resolve, tenant, id)
    request.state.named_fit = fit_id
    return fit_id


FitId = Annotated[str, Depends(_fit_id)]


class NamedFits:
    """Says in a header which fit has served a request for a name."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or "/@" not in scope["path"]:
            return await self._app(scope, receive, send)
        state = scope.setdefault("state", {})

        async def sent(message: Message) -> None:
            if message["type"] == "http.response.start" and "named_fit" in state:
                MutableHeaders(scope=message)[FIT_HEADER] = state["named_fit"]
            await send(message)

        return await self._app(scope, receive, sent)
