"""Save a long search now and then, so that another process can go on from there.

A search is a fixed sequence of calls to a minimiser. The journal keeps what each call gave,
and a search that is taken over replays those in no time, reaching the state that it was in.
"""

import io
import json
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.schema.base import VERSION

_SAVE_EVERY_SECONDS = 3.0
_MOST_BYTES = 200_000_000


class Entry(NamedTuple):
    call: list[Any]  # What was asked, to tell a journal that does not belong to this search.
    states: list[Any]
    spent: list[float]  # The monitor's counters afterwards. The last is the seconds so far.
    vectors: Floats


class Journal:
    def __init__(self, saved: Iterable[bytes], save: Callable[[bytes], None] | None) -> None:
        self._save = save
        self._earlier: deque[Entry] = deque()
        self._unsaved: list[Entry] = []
        self._position = self._bytes = 0
        self._saved_at = 0.0
        for page in saved:
            self._read(page)

    def _read(self, page: bytes) -> None:
        with np.load(io.BytesIO(page), allow_pickle=False) as arrays:
            release, position, entries = json.loads(arrays["header"].tobytes())
            if release == VERSION and position <= len(self._earlier):
                self._earlier = deque(list(self._earlier)[:position])
                self._earlier.extend(
                    Entry(call, states, spent, arrays[f"arr_{k}"])
                    for k, (call, states, spent) in enumerate(entries)
                )
        self._bytes += len(page)

    def replay(self, call: list[Any]) -> Entry | None:
        """What this call gave before. None if it has to be computed."""
        if not self._earlier or self._earlier[0].call != call:
            self._earlier.clear()
            return None
        entry = self._earlier.popleft()
        self._position += 1
        self._saved_at = entry.spent[-1]
        return entry

    @property
    def is_kept(self) -> bool:
        return self._save is not None and self._bytes <= _MOST_BYTES

    @property
    def is_used(self) -> bool:
        return self.is_kept or bool(self._earlier)

    def record(self, entry: Entry) -> None:
        self._unsaved.append(entry)
        if self._save is None or entry.spent[-1] - self._saved_at < _SAVE_EVERY_SECONDS:
            return
        header = [VERSION, self._position, [entry[:3] for entry in self._unsaved]]
        page = io.BytesIO()
        text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        np.savez(page, *(entry.vectors for entry in self._unsaved), header=text)
        self._save(page.getvalue())
        self._position += len(self._unsaved)
        self._bytes += page.tell()
        self._unsaved = []
        self._saved_at = entry.spent[-1]
