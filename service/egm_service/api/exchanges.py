"""Every exchange gets an id, safe headers, a problem for any error, a log line and a time."""

import logging
import re
import time

from prometheus_client import Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from egm_service.api.problems import problem_for, response_for
from egm_worker.logs import key_name, request_id
from egm_worker.store.records import new_id

_HEADERS = {
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-frame-options": "DENY",
}
_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'; base-uri "
    "'none'"
)
_METHODS = ("GET", "POST", "PUT", "DELETE", "HEAD")
_QUIET = ("/healthz", "/readyz", "/metrics")

log = logging.getLogger("egm.api")


class Exchanges:
    def __init__(self, app: ASGIApp, seconds: Histogram) -> None:
        self._app = app
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        began = time.perf_counter()
        identifier = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else new_id()[:16]
        request_id.set(identifier)
        key_name.set(None)
        status = 0
        made = ""

        async def sent(message: Message) -> None:
            nonlocal status, made
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS | {"x-request-id": identifier})
                if not scope["path"].endswith("/docs"):  # Swagger's page has a script inline.
                    headers["content-security-policy"] = _POLICY
                status = message["status"]
                made = headers.get("location", "").rpartition("/")[2]
            await send(message)

        try:
            await self._app(scope, receive, sent)
        except Exception as error:
            if status:
                raise ConnectionAbortedError(
                    problem_for(error).code
                ) from None  # So that the stream is seen to break.
            await response_for(error)(scope, receive, sent)
        finally:
            # The route's pattern, because a path or a query may hold anything.
            route = getattr(scope.get("route"), "path", "other")
            seconds = time.perf_counter() - began
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._seconds.labels(method, route, status).observe(seconds)
            if route not in _QUIET:
                named = made or scope.get("path_params", {}).get("id", "")
                fields = {
                    "method": method,
                    "route": route,
                    "status": status,
                    "seconds": round(seconds, 4),
                }
                log.info(
                    "request",
                    extra=fields
                    | ({"job": named} if re.fullmatch("[0-9a-f-]{32,40}", named) else {}),
                )
        return None
