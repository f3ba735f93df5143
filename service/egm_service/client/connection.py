"""Requests to the service, repeated while it is busy or out of reach."""

import time
import uuid
from typing import Any

import httpx
from pydantic_core import to_json

from egm_core import EgmError

_WORTH_REPEATING = (429, 502, 503, 504)
_FIRST_PAUSE = 0.25  # Seconds. Each pause is twice the one before.
_LONGEST_PAUSE = 30  # So that a service that comes back is soon found.
_TIMEOUT = httpx.Timeout(600, connect=10)  # The service may take that long to read a large file.


class ServiceError(EgmError):
    """A refusal or a failed job. `code` is the service's, and `problem` is all that it said."""

    def __init__(self, problem: dict[str, Any]) -> None:
        super().__init__(str(problem.get("detail", problem)))
        self.problem = problem
        self.code = problem.get("code", "")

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

    def send(self, method: str, path: str, *, once: bool = False, **how: Any) -> httpx.Response:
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
        return _accepted(response)

    def submit(self, path: str, request: Any, wait: int = 0) -> Any:
        """Its key makes a repeat safe, even if the first was accepted and the answer was lost."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": str(uuid.uuid4())}
        headers |= {"Prefer": f"wait={wait}"} if wait else {}
        body = to_json(request, inf_nan_mode="null")
        return self.send("POST", path, content=body, headers=headers).json()


def _unreachable(error: Exception) -> ServiceError:
    return ServiceError({"code": "unreachable", "detail": f"Cannot reach the service: {error}"})


def _accepted(response: httpx.Response) -> httpx.Response:
    kind = response.headers.get("content-type", "")
    if response.status_code != httpx.codes.NO_CONTENT and "json" not in kind:
        detail = f"That is not an egm service (HTTP {response.status_code})."
        raise ServiceError({"code": "unreachable", "detail": detail})
    if not response.is_success:
        raise ServiceError(response.json())
    return response
