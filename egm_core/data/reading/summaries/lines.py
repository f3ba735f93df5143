"""A matrix seen from one side.

A line is a row, a column or a variable's level, and a place is a position along it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from egm_core.arrays import Floats, Indices, Mask, grouped

FIRST_LINES = 3  # Means and percentages stand at an edge, perhaps beyond a total.
LAST_LINES = 5
_TRIAL_PLACES = 256  # A line of data fails on these, so the rest need not be looked at.
_LARGEST = 1e50  # A larger number is taken for a gap, so that no square overflows.


@dataclass
class Lines:
    values: Any  # (lines, places), dense or CSR, with 0 in the gaps.
    gaps: Any  # Likewise: where nothing is stated.
    places_are_cases: bool = False  # Then a value that recurs along a line is fresh evidence.
    _sums: dict[tuple[int, int], Floats] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, values: Floats) -> Self:
        """From a matrix that has NaN in its gaps. It is overwritten."""
        gaps = ~((values < _LARGEST) & (values > -_LARGEST))
        values[gaps] = 0
        return cls(values, gaps)

    @classmethod
    def of_cells(cls, lines: Indices, places: Indices, values: Floats) -> Self:
        """Cells that repeat add up."""
        shape = (int(lines.max()) + 1, int(places.max()) + 1)
        gaps = ~(np.abs(values) < _LARGEST)
        firsts, cells = grouped(lines * np.int64(shape[1]) + places)
        sums = np.bincount(cells, np.where(gaps, 0, values))
        starts = lines[firsts].searchsorted(np.arange(shape[0] + 1))
        return cls(
            sparse.csr_array((sums, places[firsts], starts), shape),
            sparse.csr_array((gaps[gaps], (lines[gaps], places[gaps])), shape),
        )

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_dense(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def only(self, lines: Indices) -> "Lines":
        return Lines(self.values[lines], self.gaps[lines], self.places_are_cases)

    def pooled(self, group_of_line: Indices) -> "Lines":
        lines = np.arange(len(self))
        adding = sparse.csr_array((np.ones(len(self)), (group_of_line, lines)))
        return Lines(adding @ self.values, (adding @ self.gaps) > 0)

    @cached_property
    def trial(self) -> "Lines":
        if self.values.shape[1] <= _TRIAL_PLACES:
            return self
        return Lines(self.values[:, :_TRIAL_PLACES], self.gaps[:, :_TRIAL_PLACES])

    @property
    def stored(self) -> Floats:
        return np.asarray(self.values if self.is_dense else self.values.data)

    @cached_property
    def totals(self) -> Floats:
        return np.asarray(self.values.sum(axis=1), dtype=float)

    def count(self, test: Callable[[Floats], Mask]) -> Indices:
        """How many of each line's values pass a test that 0 fails."""
        passed = test(self.stored)
        if self.is_dense:
            return np.array(passed.sum(axis=1), dtype=int)
        starts: Indices = self.values.indptr
        return np.diff(np.flatnonzero(passed).searchsorted(starts))

    def _summed(self, start: int, stop: int) -> Floats:
        """Remembered for the lines at an edge, which are asked for again and again."""
        if (known := self._sums.get((start, stop))) is not None:
            return known
        sums = np.array([_sum_of(part, start, stop) for part in (self.values, self.gaps)], float)
        if start <= FIRST_LINES or stop >= len(self) - LAST_LINES:
            self._sums[start, stop] = sums
        return sums

    def over(self, lines: range) -> Floats:
        """(2, places): the sums of these lines, and their numbers of gaps."""
        n = len(self)
        if 2 * len(lines) <= n:
            return self._summed(lines.start, lines.stop)
        return self._summed(0, n) - self._summed(0, lines.start) - self._summed(lines.stop, n)


def _sum_of(matrix: Any, start: int, stop: int) -> Any:
    """Of these rows. SciPy's own slicing and sum take twenty times as long on a few."""
    if isinstance(matrix, np.ndarray):
        return matrix[start:stop].sum(axis=0)
    stored = slice(matrix.indptr[start], matrix.indptr[stop])
    return np.bincount(matrix.indices[stored], matrix.data[stored], matrix.shape[1])
