"""A fit's labels, packed so that many fits stay in memory, and found without a pass over them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from egm_core.arrays import Indices

_PROBE = "label"  # Its hash shows whether two processes hash alike.


class LabelIndex:
    """About 20 bytes a label beside its text, where a tuple and a dict would take 130.

    A label is known by its keyed 64-bit hash, which two labels share about once in 10^19 pairs.
    """

    def __init__(self, labels: Sequence[str]) -> None:
        self._text = "".join(labels)
        self._bounds = np.cumsum([0, *map(len, labels)])
        self._index(labels)

    def _index(self, labels: Sequence[str]) -> None:
        hashes = _hashes(labels)
        order = np.argsort(hashes)
        # A last entry stands for every label that is past the others.
        self._hashes = np.append(hashes[order], np.iinfo(np.int64).max)
        self._positions = np.append(order, -1).astype(np.int32)
        self._probe = hash(_PROBE)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state
        if self._probe != hash(_PROBE):
            self._index(self.at(range(len(self))))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def find(self, labels: Sequence[str]) -> Indices:
        """Each one's position, or -1."""
        hashes = _hashes(labels)
        nearest = self._hashes.searchsorted(hashes)
        return np.where(self._hashes[nearest] == hashes, self._positions[nearest], -1)

    def at(self, positions: Iterable[int] | Indices) -> list[str]:
        chosen = np.fromiter(positions, np.intp)
        spans = zip(self._bounds[chosen].tolist(), self._bounds[chosen + 1].tolist(), strict=True)
        return [self._text[start:end] for start, end in spans]


def _hashes(labels: Sequence[str]) -> Indices:
    return np.fromiter(map(hash, labels), np.int64, len(labels))
