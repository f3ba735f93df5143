"""Save a long search now and then, so that another process can go on from there.

A search is a fixed sequence of calls to a minimiser. The journal keeps what each call gave,
and a search that is taken over replays those in no time, reaching the state that it was in.
"""

import io
import json
from collections import deque
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Floats
from egm_core.kernels.base import Run, Stage

_SAVE_EVERY_SECONDS = 3.0
_MOST_BYTES = 200_000_000


class Entry(NamedTuple):
    call: list[Any]  # What was asked, to tell a journal that does not belong to this search.
    runs: list[list[Any]]
    spent: list[float]  # The budget's counters, afterwards.
    thetas: Floats


def describe(runs: list[Run], stage: Stage) -> list[Any]:
    return [len(runs), len(runs[0].theta), *map(float, stage), *(run.iterations for run in runs)]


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
            if release == version("egm-service") and position <= len(self._earlier):
                self._earlier = deque(list(self._earlier)[:position])
                self._earlier.extend(
                    Entry(call, runs, spent, arrays[f"arr_{k}"])
                    for k, (call, runs, spent) in enumerate(entries)
                )
        self._bytes += len(page)

    def replay(self, call: list[Any], runs: list[Run]) -> list[float] | None:
        """Advance the runs as this call did before. None if it has to be computed."""
        if not self._earlier or self._earlier[0].call != call:
            self._earlier.clear()
            return None
        entry = self._earlier.popleft()
        for run, theta, state in zip(runs, entry.thetas, entry.runs, strict=True):
            run.theta = theta
            run.damping, run.half_deviance, run.objective, run.converged, trace = state
            run.trace += map(tuple, trace)
        self._position += 1
        self._saved_at = entry.spent[-1]
        return entry.spent

    def record(self, call: list[Any], runs: list[Run], spent: list[float]) -> None:
        """`spent` ends with the seconds so far."""
        if self._save is None or self._bytes > _MOST_BYTES:
            return
        states = [
            [run.damping, run.half_deviance, run.objective, bool(run.converged), run.trace[before:]]
            for run, before in zip(runs, call[-len(runs) :], strict=True)
        ]
        self._unsaved.append(Entry(call, states, spent, np.array([run.theta for run in runs])))
        if spent[-1] - self._saved_at < _SAVE_EVERY_SECONDS:
            return
        header = [version("egm-service"), self._position, [entry[:3] for entry in self._unsaved]]
        page = io.BytesIO()
        text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        np.savez(page, *(entry.thetas for entry in self._unsaved), header=text)
        self._save(page.getvalue())
        self._position += len(self._unsaved)
        self._bytes += page.tell()
        self._unsaved, self._saved_at = [], spent[-1]
