"""The records as one zip archive, which depends on no server's own format.

Each record is copied whole, as it stood at some moment of the backup, while the service goes on.

    manifest.json      The format, the records, oldest first, and the names.
    KIND/ID.json       A record's fields.
    batch/ID/PART      Its members' requests, outcomes and so on: "INDEX SIZE\\n", then the bytes.
    data/DIGEST        A table or a result that records hold.
"""

import json
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, Any

from egm_core.arrays import pieces
from egm_worker.server import PREFIX
from egm_worker.store import admitting
from egm_worker.store.admitting import Admission, Draft
from egm_worker.store.connection import Connection, key_of
from egm_worker.store.listing import Listing
from egm_worker.store.names import NameStore, holder_of
from egm_worker.store.pieces import Staging, size_of
from egm_worker.store.records import FORMAT_VERSION, Blob, Kind, StoreError, check_format

_KINDS: tuple[Kind, ...] = ("table", "job", "batch")
# Outcomes come last: a member's request, and the name that it asks for, may go as it gets one.
_PARTS = ("requests", "metadata", "names", "outcomes")
_OPEN = ("queued", "running")
_OF_THE_STORE = ("index", "bytes", "scratch", "members", "queued_at", "cut", "child", "interim")
_OF_A_LEASE = ("owner", "machine", "worker", "on_reserve", "claimed_at", "charged_at", "renewed_at")
_OF_AN_ATTEMPT = ("progress", "replicates", "replicates_done")
_MEMBERS_AT_A_TIME = 100


class _Copier:
    def __init__(self, connection: Connection, archive: zipfile.ZipFile) -> None:
        self.copied: dict[tuple[Kind, str], None] = {}  # In order.
        self._connection = connection
        self._archive = archive
        self._blobs: set[str] = set()

    def include(self, kind: Kind, record_id: str) -> bool:
        """False if it has been deleted."""
        if (kind, record_id) not in self.copied:
            try:
                _copy(self._connection, self._archive, kind, record_id, self._blobs)
            except StoreError:
                if _is_whole(self._connection, kind, record_id):
                    raise
                return False
            self.copied[kind, record_id] = None
        return True

    def with_its_fit(self, name: dict[str, str] | None) -> dict[str, str] | None:
        """A name as it was read, or as it is now if its fit has been deleted since."""
        names = NameStore(self._connection)
        while name and not self.include(*holder_of(name["fit"])):
            moved = names.stored(name["tenant"], name["name"])
            name = moved if moved != name else None
        return name


def back_up(connection: Connection, file: IO[bytes]) -> Counter[str]:
    """How many records of each kind it has, and how many names."""
    # Names are read first, so that their fits have succeeded by the time that they are copied.
    read = list(NameStore(connection).all_stored())
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        copier = _Copier(connection, archive)
        for kind, record_id in _records(connection):
            copier.include(kind, record_id)
        names = list(filter(None, map(copier.with_its_fit, read)))
        manifest = {"format": FORMAT_VERSION, "records": list(copier.copied), "names": names}
        archive.writestr("manifest.json", json.dumps(manifest))
    counts: Counter[str] = Counter(kind for kind, _ in copier.copied)
    return counts + Counter(name=len(names))


def restore(connection: Connection, file: IO[bytes]) -> tuple[Counter[str], int]:
    """The records and names that were added, by kind, and how many were there already."""
    added: Counter[str] = Counter()
    with zipfile.ZipFile(file) as archive:
        if archive.testzip() or "manifest.json" not in archive.namelist():
            raise zipfile.BadZipFile
        manifest = json.loads(archive.read("manifest.json"))
        check_format(manifest["format"])
        names = manifest.get("names", [])
        names_on = defaultdict(list)
        for name in names:
            names_on[holder_of(name["fit"])].append(name)
        for kind, record_id in manifest["records"]:
            named = names_on.get((kind, record_id), [])
            if not _is_whole(connection, kind, record_id):
                added[kind] += _put_back(connection, archive, kind, record_id, named=bool(named))
            added["name"] += sum(map(NameStore(connection).restore, named))
    return +added, len(manifest["records"]) + len(names) - added.total()


def _is_whole(connection: Connection, kind: Kind, record_id: str) -> bool:
    version, unfinished = connection.client.hmget(key_of(kind, record_id), "format", "unfinished")
    return bool(version) and not unfinished


def _records(connection: Connection) -> list[tuple[Kind, str]]:
    found: list[tuple[Kind, str]] = []
    for kind in _KINDS:
        prefix = f"{PREFIX}index:{kind}:"
        for index in sorted(set(connection.client.scan_iter(f"{prefix}*", count=1_000))):
            newest_first = list(
                Listing(connection, kind, index.decode().removeprefix(prefix)).ids()
            )
            found += [(kind, record_id) for record_id, _ in reversed(newest_first)]
    return found


def _copy(
    connection: Connection, archive: zipfile.ZipFile, kind: Kind, record_id: str, blobs: set[str]
) -> None:
    """Write a record and its members to the archive. `blobs` has the digests written so far."""
    client = connection.client
    key = key_of(kind, record_id)
    stored = {name.decode(): value for name, value in client.hgetall(key).items()}
    check_format(stored.get("format", 0))
    if "unfinished" in stored:
        raise StoreError("not_found", "It was left half made or half deleted.")
    left_out = (*_OF_THE_STORE, *_OF_A_LEASE)
    fields = {
        n: connection.whole(value).decode() for n, value in stored.items() if n not in left_out
    }
    if idempotency := fields.get("idempotency"):
        fingerprint = client.hget(f"{PREFIX}idempotency:{idempotency}", "fingerprint")
        fields["fingerprint"] = (fingerprint or b"").decode()
    for digest in {*fields.get("holds", "").split()} - blobs:
        archive.writestr(f"data/{digest}", connection.blob(digest))
        blobs.add(digest)
    for part in _PARTS if kind == "batch" and fields else ():
        with archive.open(f"batch/{record_id}/{part}", "w", force_zip64=True) as entry:
            for some in pieces(0, int(fields["size"]), _MEMBERS_AT_A_TIME):
                values = client.hmget(f"{key}:{part}", list(range(some.start, some.stop)))
                for index, value in enumerate(values, some.start):
                    if value:
                        head, payload = _split(part, value)
                        entry.write(b"%d %d\n%b" % (index, len(head) + size_of(payload), head))
                        entry.writelines(connection.pieces(payload))
    if not (fields and _is_whole(connection, kind, record_id)):
        raise StoreError("not_found", "It was deleted while it was being copied.")
    archive.writestr(f"{kind}/{record_id}.json", json.dumps(fields))


def _split(part: str, value: bytes) -> tuple[bytes, bytes]:
    """An outcome has four words before its payload."""
    payload = value.split(b" ", 4)[4] if part == "outcomes" else value
    return value[: len(value) - len(payload)], payload


def _put_back(
    connection: Connection, archive: zipfile.ZipFile, kind: Kind, record_id: str, *, named: bool
) -> bool:
    """Restore one record. Work that had not ended waits its turn again."""
    fields: dict[str, Any] = json.loads(archive.read(f"{kind}/{record_id}.json"))
    admission = Admission(
        record_id,
        fields.pop("tenant"),
        None,
        fields.pop("idempotency"),
        fields.pop("fingerprint", ""),
    )
    blobs = [
        Blob(digest, b"" if connection.blob_size(digest) else archive.read(f"data/{digest}"))
        for digest in fields.pop("holds").split()
    ]
    created = int(fields.pop("created_at"))
    reserved = int(fields.pop("reserved", 0))
    if kind != "table":  # A table's format says where its moment is.
        del fields["format"]
    is_open = fields.get("status") in _OPEN
    ended: dict[int, str] = {}
    with connection.staging() as staging:
        parts = {
            part: _members(archive, record_id, part, staging, ended)
            for part in (_PARTS if kind == "batch" else ())
        }
        more = admitting.staged_parts(staging, parts) | {"created_at": created, "named": named}
        if is_open and kind == "batch":
            counts = Counter(ended.values())
            fields |= {status: counts[status] for status in ("succeeded", "failed", "canceled")}
            more["pending"] = _gaps(int(fields["size"]), sorted(ended))
        elif is_open:
            fields = {n: value for n, value in fields.items() if n not in _OF_AN_ATTEMPT}
            fields["status"] = "queued"
        values = {name: str(value).encode() for name, value in fields.items()}
        return admitting.restore(
            connection, admission, Draft(kind, values, blobs, reserved), **more
        )


def _members(
    archive: zipfile.ZipFile, batch_id: str, part: str, staging: Staging, ended: dict[int, str]
) -> Iterator[tuple[int, bytes]]:
    """As the store is to have them. The status of each that has ended goes into `ended`."""
    path = f"batch/{batch_id}/{part}"
    if part == "names" and path not in archive.NameToInfo:  # Format 2 has none.
        return
    with archive.open(path) as entry:
        while line := entry.readline():
            index, size = map(int, line.split())
            head, payload = _split(part, entry.read(size))
            if head:
                ended[index] = head.split()[0].decode()
            yield index, head + staging.value(payload)


def _gaps(size: int, ended: list[int]) -> list[tuple[int, int]]:
    """The first and the last of each run of members that have not ended."""
    bounds = zip([-1, *ended], [*ended, size], strict=True)
    return [(before + 1, after - 1) for before, after in bounds if after - before > 1]
