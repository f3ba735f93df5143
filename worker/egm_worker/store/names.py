"""Names that point at fits. Each belongs to a tenant."""

import re

from egm_worker.server import PREFIX
from egm_worker.store.connection import Connection
from egm_worker.store.records import NotFoundError

NAME = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}"


class NameStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def resolve(self, tenant: str, reference: str) -> str:
        """The id of the fit that `@name` points at now. An id is given back unread."""
        if not reference.startswith("@"):
            return reference
        name = reference.removeprefix("@")
        key = f"{PREFIX}name:{tenant}:{name}"
        if not (fit := re.fullmatch(NAME, name) and self._connection.client.hget(key, "fit")):
            raise NotFoundError("name", name)
        return str(fit.decode())
