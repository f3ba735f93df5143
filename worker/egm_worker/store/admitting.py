"""Make a record, if its tenant's quota and the store have room for all that it will cost."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from egm_worker.metadata import Metadata, tags_of
from egm_worker.server import PREFIX
from egm_worker.store.connection import Connection, stored_as
from egm_worker.store.pieces import ALLOCATED, PIECE_BYTES, Staging
from egm_worker.store.records import Blob, Kind, new_id, refusal

_RECORD_BYTES = 1_200  # What Redis spends on a record beside its values.
_FIELD_BYTES = 60


class Limits(NamedTuple):
    """A tenant's quota, and the store's. 0 is no limit."""

    queued_jobs: int
    queued_members: int
    running_fits: int
    stored_bytes: int
    fit_seconds: float
    cap: int
    share: float  # Of the room that the other tenants leave.


class Admission(NamedTuple):
    """Who asks for a new record, and what may turn it away."""

    id: str  # Chosen first, so that a request that is tried again makes one record.
    tenant: str
    limits: Limits | None = None  # A backup's records are not held to any.
    idempotency: str = ""  # Digests of the tenant's key, and of the request that came with it.
    fingerprint: str = ""
    callback: str = ""
    metadata: Metadata | None = None


class Draft(NamedTuple):
    kind: Kind
    fields: Mapping[str, bytes]
    blobs: Sequence[Blob] = ()
    reserved: int = 0  # Bytes for its results.
    members: int = 0  # Or replicates.
    parts: Mapping[str, Mapping[int, bytes]] = {}  # A batch's values for its members.
    wanted_for: float = 0  # Seconds after which it is removed, unless it is still wanted.


def replay(connection: Connection, admission: Admission) -> str | None:
    """The record that this idempotency key made, if there is one."""
    record_id, fingerprint = connection.run("read_made", admission.idempotency) or (None, b"")
    if record_id and fingerprint.decode() != admission.fingerprint:
        raise refusal("idempotency_conflict")
    return record_id.decode() if record_id else None


def answered_once(connection: Connection, admission: Admission, act: Callable[[], str]) -> str:
    """For a request that makes no record. A recent repeat with its key gets the first's answer."""
    if not admission.idempotency:
        return act()
    key = f"{PREFIX}answers:{admission.tenant}"
    for line in connection.client.lrange(key, 0, -1):
        idempotency, fingerprint, answer = line.decode().split(" ", 2)
        if idempotency == admission.idempotency:
            if fingerprint != admission.fingerprint:
                raise refusal("idempotency_conflict")
            return str(answer)
    answer = act()
    connection.run("note_answer", key, f"{admission.idempotency} {admission.fingerprint} {answer}")
    return answer


def accept(connection: Connection, admission: Admission, draft: Draft) -> str:
    """The new record's id, or that of the one which its idempotency key already made."""
    admitted = {"callback": admission.callback.encode()}
    if metadata := admission.metadata:
        admitted |= {"metadata": json.dumps(metadata).encode(), "tags": tags_of(metadata).encode()}
    draft = draft._replace(
        fields={**draft.fields, **admitted}, reserved=round(ALLOCATED * draft.reserved)
    )
    asked = _asked(admission, draft)
    for part in draft.parts.values():
        asked["bytes"] += sum(map(len, part.values())) + _FIELD_BYTES * len(part)
    large = asked["bytes"] + asked["blob_bytes"] > PIECE_BYTES
    if large and (earlier := connection.run("admit", json.dumps(asked))):
        return str(earlier.decode())
    with connection.staging() as staging:
        parts = {
            name: ((index, staging.value(value)) for index, value in part.items())
            for name, part in draft.parts.items()
        }
        asked |= staged_parts(staging, parts)
        return str(connection.run("accept", json.dumps(asked), *_values(draft)).decode())


def restore(connection: Connection, admission: Admission, draft: Draft, **more: Any) -> bool:
    """False if the record is there already. `more` has what restore.lua needs."""
    asked = _asked(admission, draft) | more
    asked["bytes"] += asked["staged"]
    return bool(connection.run("restore", json.dumps(asked), *_values(draft)))


def staged_parts(
    staging: Staging, parts: Mapping[str, Iterable[tuple[int, bytes]]]
) -> dict[str, Any]:
    """Write a batch's hashes, and tell the script about them. One script would stall Redis."""
    prefix = f"{PREFIX}staged:{new_id()}:"
    sizes = {name: staging.hash(prefix + name, fields) for name, fields in parts.items()}
    return {
        "staging": prefix,
        "parts": {name: size for name, size in sizes.items() if size},
        "long_values": [value.decode() for value in staging.long_values],
        "staged": staging.bytes,
    }


def _asked(admission: Admission, draft: Draft) -> dict[str, Any]:
    return {
        "kind": stored_as(draft.kind),
        "index": draft.kind,
        "id": admission.id,
        "tenant": admission.tenant,
        "limits": admission.limits and admission.limits._asdict(),
        "idempotency": admission.idempotency,
        "fingerprint": admission.fingerprint,
        "fields": len(draft.fields),
        "bytes": _RECORD_BYTES + sum(map(len, draft.fields.values())),
        "blob_bytes": sum(len(blob.data) for blob in draft.blobs),
        "reserved": draft.reserved,
        "members": draft.members,
        "wanted_for": round(1000 * draft.wanted_for),
    }


def _values(draft: Draft) -> list[str | bytes]:
    return [part for pair in (*draft.fields.items(), *draft.blobs) for part in pair]
