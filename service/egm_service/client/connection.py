"""Requests to the service, repeated while it is busy or out of reach."""

import contextlib
import time
import uuid
from typing import Any

import httpx
from pydantic_core import from_json, to_json

from egm_core import EgmError
from egm_core.data.reading.schema import ColumnPreview, Doubt
from egm_core.runtime.collection import collector_paused
from egm_service.client.queries import plain

_WORTH_REPEATING = (429, 502, 503, 504)
_FIRST_PAUSE = 0.25  # Seconds. Each pause is twice the one before.
_LONGEST_PAUSE = 30  # So that a service that comes back is soon found.
_TIMEOUT = httpx.Timeout(600, connect=10)  # The service may take that long to read a large file.
_IN_FRONT = "A proxy in front of the service"
# By a status that the service did not send: the error's code, and its message.
_OF_A_PROXY = {
    **dict.fromkeys((401, 407), ("unauthorized", f"{_IN_FRONT} wants credentials of its own")),
    403: ("forbidden", f"{_IN_FRONT} forbade this. Ask its operator to allow it"),
    413: (
        "body_too_large",
        f"{_IN_FRONT} refused the body as too large. Compress the file with gzip, send less, or "
        "have its operator raise its limit",
    ),
    **dict.fromkeys(
        (414, 431), ("invalid_request", f"{_IN_FRONT} refused the query as too long. Shorten it")
    ),
    429: ("queue_full", f"{_IN_FRONT} limits the rate of requests. Try again later"),
    **dict.fromkeys(
        (408, 502, 503, 504), ("unreachable", f"{_IN_FRONT} got no answer in time. Try again")
    ),
}


class ServiceError(EgmError):
    """A refusal or a failed job. `code` is the service's, and `problem` is all that it said."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(str(problem.get("detail", problem)))
        self.problem = problem
        self.code = problem.get("code", "")
        self.preview = [ColumnPreview(**column) for column in problem.get("preview", ())]
        self.doubts = [Doubt(**doubt) for doubt in problem.get("doubts", ())]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem,)


class Connection:
    def __init__(self, url: str, api_key: str | None, retries: int) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        try:
            self.http = httpx.Client(base_url=url, headers=headers, timeout=_TIMEOUT)
        except httpx.InvalidURL as error:
            raise _unreachable(error) from None
        self._retries = retries

    def send(
        self, method: str, path: str, *, once: bool = False, is_json: bool = True, **how: Any
    ) -> httpx.Response:
        last = 0 if once else self._retries
        for attempt in range(last + 1):
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response = self.http.request(method, f"/v1/{path}", **how)
            except httpx.HTTPError as error:
                if attempt == last or isinstance(error, httpx.UnsupportedProtocol):
                    raise _unreachable(error) from None
            else:
                if attempt == last or response.status_code not in _WORTH_REPEATING:
                    break
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = int(asked)
            time.sleep(min(pause, _LONGEST_PAUSE))
        return _accepted(response, is_json)

    def create(self, path: str, headers: dict[str, str] | None = None, **how: Any) -> Any:
        """Its key makes a repeat safe, even if the first was accepted and the answer was lost."""
        keyed = (headers or {}) | {"Idempotency-Key": str(uuid.uuid4())}
        return parsed(self.send("POST", path, headers=keyed, **how).content)

    def submit(self, path: str, request: Any, wait: int = 0) -> Any:
        headers = {"Content-Type": "application/json"}
        headers |= {"Prefer": f"wait={wait}"} if wait else {}
        body = to_json(request, inf_nan_mode="null", fallback=plain)
        return self.create(path, headers, content=body)

    def download(self, path: str) -> bytes:
        return self.send("GET", path, is_json=False).content


def _unreachable(error: Exception) -> ServiceError:
    return ServiceError({"code": "unreachable", "detail": f"Cannot reach the service: {error}"})


@collector_paused()
def parsed(body: bytes) -> Any:
    """An answer that may hold a large result."""
    return from_json(body)


def _accepted(response: httpx.Response, is_json: bool) -> httpx.Response:
    """A proxy or a gateway may answer in the service's place, and in a form of its own."""
    kind = response.headers.get("content-type", "")
    status = response.status_code
    if response.is_success and ("json" in kind or status == httpx.codes.NO_CONTENT or not is_json):
        return response
    if "problem+json" in kind:
        problem = None
        with contextlib.suppress(ValueError):
            problem = response.json()
        if isinstance(problem, dict) and "code" in problem:
            raise ServiceError(problem)
    code, detail = _OF_A_PROXY.get(status, ("unreachable", "That is not an egm service"))
    if response.has_redirect_location:
        detail = f"That address leads to {response.headers['location']!r}. Give the service's own"
    raise ServiceError({"code": code, "status": status, "detail": f"{detail} (HTTP {status})."})
