"""Names that point at fits. Each belongs to a tenant."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from egm_core.schema.base import Report
from egm_worker.requests import NAME
from egm_worker.server import PREFIX
from egm_worker.store.admitting import Limits
from egm_worker.store.connection import Connection
from egm_worker.store.jobs import JobStore
from egm_worker.store.records import Kind, NotFoundError, check_format, member_of, moment
from egm_worker.timestamps import Timestamp

_AT_A_TIME = 200
_MOST_PAGE_ENTRIES = 20_000  # Of histories, which make about 2 MB.
_IN_A_BACKUP = ("tenant", "name", "fit", "history", "named_at", "order", "version")


class EarlierFit(Report):
    fit: str
    """Its id. It may have been deleted since."""
    named_at: Timestamp


class Name(Report):
    """A name, which `@` and the name stand for wherever a fit's id can."""

    name: str
    fit: str
    """The id of the fit that it points at."""
    named_at: Timestamp
    history: list[EarlierFit]
    """The fits that it pointed at before, newest first. The latest 100 are kept."""
    etag: str
    """As in the header ETag, for If-Match. It changes with each move."""


class Expected(NamedTuple):
    """What a request says of a name as it stands. Each has *, entity tags or fits' ids."""

    match: Collection[str] | None = None
    none_match: Collection[str] | None = None


class NameStore:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def resolve(self, tenant: str, reference: str) -> str:
        """The id of the fit that `@name` points at now. An id is given back unread."""
        if not reference.startswith("@"):
            return reference
        name = reference.removeprefix("@")
        fit = re.fullmatch(NAME, name) and self._connection.client.hget(_key(tenant, name), "fit")
        if not fit:
            raise NotFoundError("name", name)
        return str(fit.decode())

    def get(self, tenant: str, name: str) -> Name:
        if not (stored := self.stored(tenant, name)):
            raise NotFoundError("name", name)
        return _name_of(stored)

    def point(
        self, tenant: str, name: str, reference: str, expected: Expected, limits: Limits, token: str
    ) -> Name:
        """At a fit that has succeeded. A repeat with the same `token` changes nothing."""
        fit_id = self.resolve(tenant, reference)
        JobStore(self._connection).stored_result(tenant, fit_id)
        asked = {
            "tenant": tenant,
            "name": name,
            "fit": fit_id,
            "limits": limits._asdict(),
            "token": token,
            **{
                what: _as_set(tags) for what, tags in expected._asdict().items() if tags is not None
            },
        }
        flat = self._connection.run("set_name", json.dumps(asked))
        return _name_of(_decoded(name, dict(zip(flat[::2], flat[1::2], strict=True))))

    def page(self, tenant: str, cursor: str | None, limit: int) -> tuple[list[Name], str | None]:
        """In the order of their bytes, and the cursor of the next page if there is one."""
        found: list[Name] = []
        entries = 0
        for name in self._listed(tenant, cursor):
            if len(found) == limit or entries > _MOST_PAGE_ENTRIES:
                return found, found[-1].name
            if stored := self.stored(tenant, name):
                found.append(_name_of(stored))
                entries += len(found[-1].history)
        return found, None

    def delete(self, tenant: str, *names: str, match: Collection[str] | None = None) -> int:
        """How many there were. Their fits stay."""
        tags = None if match is None else _as_set(match)
        return int(self._connection.run("delete_names", tenant, json.dumps(tags), *names))

    def delete_all(self, tenant: str) -> int:
        deleted = 0
        while names := self._following(tenant, None):
            deleted += self.delete(tenant, *names)
        return deleted

    def stored(self, tenant: str, name: str) -> dict[str, str] | None:
        """As a backup has it."""
        fields = self._connection.client.hgetall(_key(tenant, name))
        return _decoded(name, fields) if b"fit" in fields else None

    def all_stored(self) -> Iterator[dict[str, str]]:
        """Every tenant's."""
        prefix = f"{PREFIX}names:"
        for index in sorted(set(self._connection.client.scan_iter(f"{prefix}*", count=1_000))):
            tenant = index.decode().removeprefix(prefix)
            yield from filter(None, (self.stored(tenant, n) for n in self._listed(tenant, None)))

    def restore(self, stored: Mapping[str, str]) -> bool:
        """False if the name is there already, or its fit is not."""
        return bool(self._connection.run("restore_name", *(stored[f] for f in _IN_A_BACKUP)))

    def _listed(self, tenant: str, after: str | None) -> Iterator[str]:
        while names := self._following(tenant, after):
            yield from names
            after = names[-1]

    def _following(self, tenant: str, after: str | None) -> list[str]:
        least = "-" if after is None else f"({after}"
        index = f"{PREFIX}names:{tenant}"
        names = self._connection.client.zrangebylex(index, least, "+", 0, _AT_A_TIME)
        return [name.decode() for name in names]


def holder_of(fit_id: str) -> tuple[Kind, str]:
    """The record that has a fit's result."""
    member = member_of(fit_id)
    return ("batch", member[0]) if member else ("job", fit_id)


def _key(tenant: str, name: str) -> str:
    return f"{PREFIX}name:{tenant}:{name}"


def _as_set(tags: Collection[str]) -> dict[str, bool]:
    return dict.fromkeys(tags, True)


def _decoded(name: str, fields: Mapping[bytes, bytes]) -> dict[str, str]:
    check_format(fields[b"format"])
    return {f: name if f == "name" else fields[f.encode()].decode() for f in _IN_A_BACKUP}


def _name_of(stored: Mapping[str, str]) -> Name:
    earlier = map(str.split, stored["history"].splitlines())
    return Name(
        name=stored["name"],
        fit=stored["fit"],
        named_at=moment(stored["named_at"].encode()),
        history=[EarlierFit(fit=fit, named_at=moment(when.encode())) for fit, when in earlier],
        etag=f'"{stored["fit"]}.{stored["version"]}"',
    )
