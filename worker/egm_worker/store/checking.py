"""Recount the accounts, and mend what a script that stopped halfway has left.

A pass goes through the keys in short scripts, each of which judges only by what it reads itself,
so the service can go on meanwhile. The rules are in lua/check_*.lua.

1. Each record is made whole or removed, and is counted.
2. Whatever lists records, or exists for one, is held against them. Blobs get their holders.
3. Long values that nothing holds are removed.
4. The sums take the place of the accounts.
"""

import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from egm_worker.server import PREFIX
from egm_worker.store.connection import Connection
from egm_worker.store.records import StoreError, new_id

KINDS = {
    "account": "Accounts that were wrong",
    "count": "Counts of members or holders that were wrong",
    "unfinished": "Records that were half made or half deleted, and are now removed",
    "orphan": "Keys that belonged to no record, and are now removed",
    "stale": "Lists with entries that no record bore out",
    "unlisted": "Records that were missing from a list",
    "stalled": "Work that nothing would have taken up, and is now queued",
    "unclosed": "Records whose end was not carried through",
    "name": "Names that were half moved",
    "damaged": "Records that have lost a table or a result, and cannot be mended",
}

_AT_A_TIME = 50  # Keys or entries in one script, which then takes a few milliseconds.
_MOST_PASSES = 6  # Mending one thing can show up another, but not for long.
_MOST_INTERRUPTIONS = 3
_WAIT_SECONDS = 0.1  # Between looks at whether another check has ended.

_RECORD = re.compile(r"(job|batch|table):([0-9a-f]{32}(?:\.[0-9]+)?)|(name):([^:]+:[^:]+)")
_HOLDER = r"((?:job|batch|table|journal|data):[0-9a-f.]+)"
# By a key's name: its role in check_keys.lua. The group is what it belongs to.
_DEPENDENTS = {
    rf"{_HOLDER}:long": "pieces_held",
    rf"{_HOLDER}:(?:requests|metadata|names|outcomes|pending|chunks|named)": "part",
    **{
        rf"{role}:([^:]+)": role for role in ("data", "journal", "idempotency", "delivery", "usage")
    },
    r"staged:(.+)": "staged",
}
# Likewise its role in check_entries.lua, and the command that goes through its entries.
_COLLECTIONS = {
    rf"{_HOLDER}:long": ("long", "sscan"),
    rf"{_HOLDER}:chunks": ("chunks", "sscan"),
    rf"{_HOLDER}:named": ("named", "sscan"),
    rf"{_HOLDER}:names": ("asked_names", "hscan"),
    **{
        rf"{role}(?::|$)(.*)": (role, command)
        for command, roles in {
            "zscan": "leases line queued turns ended expiring deliveries index names",
            "sscan": "lasting busy open_batches",
            "hscan": "running owners",
        }.items()
        for role in roles.split()
    },
}


class Finding(NamedTuple):
    kind: str  # One of KINDS.
    place: str


class Report(NamedTuple):
    records: int
    findings: list[Finding]
    has_settled: bool  # The last pass had nothing to mend.

    @property
    def is_sound(self) -> bool:
        return self.has_settled and all(finding.kind != "damaged" for finding in self.findings)


def check_store(connection: Connection, *, only_if_due: bool = False) -> Report:
    """Make passes until one has nothing to mend. Each waits for any other check to end.

    With `only_if_due`, it stops as soon as some other check has made it needless.
    """
    while not connection.run("upgrade"):
        pass
    findings: set[Finding] = set()
    records = 0
    passes = 0
    interruptions = 0
    while passes < _MOST_PASSES:
        if only_if_due and not is_due(connection)[1]:
            break
        one = _Pass(connection)
        if not one.begin():
            time.sleep(_WAIT_SECONDS)
            continue
        try:
            one.run()
        except StoreError as error:
            interruptions += 1
            if error.code != "check_interrupted" or interruptions > _MOST_INTERRUPTIONS:
                raise
            continue
        finally:
            findings |= one.findings
        records = one.records
        if not one.has_mended:
            break
        passes += 1
    return Report(records, sorted(findings), has_settled=passes < _MOST_PASSES)


def ask_for_check(connection: Connection) -> None:
    connection.run("doubt")


def is_due(connection: Connection) -> tuple[bytes, bool]:
    """The server's identity, and whether it has restarted, or a check been asked for, since one."""
    server, due = connection.run("read_check_due")
    return server, bool(due)


class _Pass:
    def __init__(self, connection: Connection) -> None:
        self.findings: set[Finding] = set()
        self.records = 0
        self._connection = connection
        self._token = new_id()

    @property
    def has_mended(self) -> bool:
        return any(finding.kind != "damaged" for finding in self.findings)

    def begin(self) -> bool:
        return bool(self._connection.run("check_begin", self._token))

    def run(self) -> None:
        # Only those that are there before their holders are gone through can be judged by them.
        long_values: list[str] = []
        for names in self._keys():
            long_values += [name for name in names if name.startswith("long:")]
            self._check_records(names)
        for names in self._keys():
            others = [name for name in names if not _RECORD.fullmatch(name)]
            self._check_dependents(others)
            self._check_collections(others)
        for names in _in_groups(long_values):
            keys = (("long", PREFIX + name, name.removeprefix("long:")) for name in names)
            self._step("check_keys", *_flat(keys))
        self._step("check_end", str(int(not self.has_mended)))

    def _keys(self) -> Iterator[list[str]]:
        """Without their prefix. Some may come twice."""
        cursor = None
        while cursor != 0:
            cursor, keys = self._connection.client.scan(cursor or 0, f"{PREFIX}*", _AT_A_TIME)
            yield [key.decode(errors="replace").removeprefix(PREFIX) for key in keys]

    def _check_records(self, names: list[str]) -> None:
        matches = filter(None, map(_RECORD.fullmatch, names))
        records = [tuple(filter(None, match.groups())) for match in matches]
        self.records += len(records)
        for batch_id in self._step("check_records", *_flat(records)) or ():
            first = 0
            while first is not None:
                first = self._step("check_members", batch_id.decode(), str(first))

    def _check_dependents(self, names: list[str]) -> None:
        keys = (
            (role, PREFIX + name, match[1])
            for name in names
            for pattern, role in _DEPENDENTS.items()
            if (match := re.fullmatch(pattern, name))
        )
        self._step("check_keys", *_flat(keys))

    def _check_collections(self, names: list[str]) -> None:
        for name in names:
            for pattern, (role, command) in _COLLECTIONS.items():
                if match := re.fullmatch(pattern, name):
                    for entries in _in_groups(self._entries(command, PREFIX + name)):
                        self._step("check_entries", role, PREFIX + name, match[1], *entries)

    def _entries(self, command: str, key: str) -> Iterator[str]:
        for entry in getattr(self._connection.client, f"{command}_iter")(key, count=_AT_A_TIME):
            yield (entry if command == "sscan" else entry[0]).decode()

    def _step(self, script: str, *arguments: str) -> Any:
        found, value = self._connection.run(script, self._token, *arguments)
        self.findings |= {Finding(kind.decode(), place.decode()) for kind, place in found}
        return value


def _flat(groups: Iterable[Iterable[str]]) -> list[str]:
    return [word for group in groups for word in group]


def _in_groups(words: Iterable[str]) -> Iterator[list[str]]:
    rest = iter(words)
    while group := list(islice(rest, _AT_A_TIME)):
        yield group
