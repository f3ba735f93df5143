"""Long values are kept in pieces, so that none passes a limit of Redis's or stalls it."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from redis import RedisError

from egm_worker.server import PREFIX
from egm_worker.store.records import new_id, refusal

PIECE_BYTES = 262_000  # With its header, just within one of the sizes that Redis allocates.
LONG = b"\x01egm-long:"  # Then NAME:SIZE. It stands in a record for the value.
ALLOCATED = 1.25  # Redis rounds a value's memory up by as much as this, so reservations do too.

_STAGED_SECONDS = 60
_FIELDS_AT_A_TIME = 1_000


def size_of(value: bytes) -> int:
    return int(value.rpartition(b":")[2]) if value.startswith(LONG) else len(value)


def pieces_of(client: Any, value: bytes) -> Iterator[bytes]:
    """Of a value as a record has it."""
    if not value.startswith(LONG):
        yield value
        return
    name, size = value.removeprefix(LONG).decode().split(":")
    for number in range(-(-int(size) // PIECE_BYTES)):
        if (piece := client.hget(f"{PREFIX}long:{name}", number)) is None:
            raise refusal("gone")
        yield piece


class Staging:
    """What is written ahead of a script. Whatever that does not take is removed, or expires."""

    def __init__(self, client: Any, run: Callable[..., Any]) -> None:
        self.long_values: list[bytes] = []
        self.bytes = 0
        self._client = client
        self._run = run
        self._keys: list[str] = []
        self._renewed = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._keys:
            with contextlib.suppress(RedisError):
                self._run("unstage", *self._keys)

    def value(self, data: bytes) -> bytes:
        """As a record is to have it."""
        if len(data) <= PIECE_BYTES:
            return data
        starts = range(0, len(data), PIECE_BYTES)
        name = new_id()
        parts = (data[start : start + PIECE_BYTES] for start in starts)
        self.hash(f"{PREFIX}long:{name}", enumerate(parts))
        self.long_values.append(LONG + f"{name}:{len(data)}".encode())
        return self.long_values[-1]

    def hash(self, key: str, fields: Iterable[tuple[int, bytes]]) -> int:
        """How many fields it has."""
        self._keys.append(key)
        held: list[int | bytes] = []
        count = size = 0
        for field, value in fields:
            held += field, value
            count = count + 1
            size = size + len(value)
            if size >= PIECE_BYTES or len(held) >= 2 * _FIELDS_AT_A_TIME:
                self._write(key, held, size)
                held = []
                size = 0
        if held:
            self._write(key, held, size)
        return count

    def _write(self, key: str, fields: list[int | bytes], size: int) -> None:
        self._run("stage", key, 1000 * _STAGED_SECONDS, *fields)
        self.bytes += size
        if time.monotonic() - self._renewed > _STAGED_SECONDS / 4:
            self._renewed = time.monotonic()
            for earlier in self._keys:
                self._client.pexpire(earlier, 1000 * _STAGED_SECONDS)
