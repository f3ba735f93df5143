"""Names that point at fits."""

import uuid
from typing import Any, Protocol
from urllib.parse import quote

from egm_service.client.connection import Connection


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


class Names:
    """`records("names")` lists them. Each comes as the API gives it."""

    _connection: Connection

    def get_name(self, name: str) -> dict[str, Any]:
        """Its `fit`, its `history` and its `etag`."""
        return dict(self._connection.send("GET", _path(name)).json())

    def set_name(
        self, name: str, fit: str | _HasId, *, if_match: str | None = None
    ) -> dict[str, Any]:
        """Point it at a fit that has succeeded: a Job, its id, or `@` and another name.

        With `if_match`, which is an earlier `etag` or the id of the fit that it should be
        pointing at, a name that has moved since raises a ServiceError with the code `name_moved`.
        """
        headers = {"Idempotency-Key": str(uuid.uuid4())}  # A repeat does not find it moved.
        headers |= {} if if_match is None else {"If-Match": if_match}
        request = {"fit": fit if isinstance(fit, str) else fit.id}
        return dict(self._connection.send("PUT", _path(name), json=request, headers=headers).json())

    def delete_name(self, name: str) -> None:
        """Its fit stays."""
        self._connection.send("DELETE", _path(name))


def _path(name: str) -> str:
    # A name of dots must not be taken for a step in the path.
    return "names/" + quote(name.removeprefix("@"), safe="").replace(".", "%2E")
