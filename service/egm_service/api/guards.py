"""Checks that every request passes before a route sees it."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from egm_service.api.problems import RefusedError
from egm_service.api.settings import ApiSettings, entries

_STORING = ("/v1/fits", "/v1/batches", "/v1/comparisons", "/v1/tables")


class Guards:
    def __init__(self, app: ASGIApp, settings: ApiSettings, *, keyed: bool) -> None:
        self._app = app
        self._keyed = keyed
        self._host_names = {"localhost", *entries(settings.allowed_hosts.lower())}
        self._most_bytes = settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        received = 0
        if not self._keyed:  # A page from elsewhere does not have a key.
            self._check_site(headers.get("host", ""), headers.get("origin"))
        declared = int(headers.get("content-length", 0))
        self._check_size(declared)
        if scope["method"] == "POST" and scope["path"] in _STORING:
            lack = scope["app"].state.backend.disks.lack_for_data(declared)
            if lack:
                raise RefusedError("disk_full", lack)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        return await self._app(scope, counted, send)

    def _check_site(self, host: str, origin: str | None) -> None:
        """Keep out web pages from elsewhere, also those whose name has been pointed at us."""
        if not self._is_ours(host):
            raise RefusedError(
                "forbidden_host",
                f"This service does not answer to the name {host[:100]!r}. "
                "Its operator can add the name to EGM_ALLOWED_HOSTS.",
            )
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            raise RefusedError("forbidden_origin", "Pages from another origin may not call this.")

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._host_names or ip_address(name).is_loopback
        except ValueError:
            return False

    def _check_size(self, size: int) -> None:
        # Starlette's own limit answers in plain text.
        if size > self._most_bytes:
            raise RefusedError(
                "body_too_large",
                f"The body is past the limit of {self._most_bytes:,} bytes. Send a sparse table "
                "as cells, or have the operator raise EGM_MAX_BODY_BYTES.",
            )
