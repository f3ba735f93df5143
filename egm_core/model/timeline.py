"""Whose point each of a task's moving lines is, and when. An entry is one owner at one time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Indices, Mask
from egm_core.data.checks import Labels, positions
from egm_core.data.times import Time, Times
from egm_core.schema import limits

# An owner is absent if it has been away for longer than this share of all breaks lasted.
_USUAL_BREAKS = 0.99


class Source(NamedTuple):
    """Where a layout has the entries' values."""

    block: str
    side: int | None  # The side whose lines the entries are. None if they are the parameters.


@dataclass(frozen=True, eq=False)
class Timeline:
    labels: Labels  # Of the owners.
    owners: Indices  # (entries,)
    times: Times  # Of the entries.
    source: Source
    drift: float | None  # None if it is to be chosen.
    step: float = 0.0  # The length of the steps into which times were gathered, if they were.

    @cached_property
    def order(self) -> Indices:
        """The entries by their owner's label, and then by time."""
        ranks = np.argsort(sorted(range(len(self.labels)), key=self.labels.__getitem__))
        return np.argsort(self._keys(ranks[self.owners], self.times.of_lines), kind="stable")

    def ends(self, known: Mask | None = None) -> tuple[Indices, Indices]:
        """Each owner's first and last entry among the `known`, or -1 if it has none."""
        order = self.order if known is None else self.order[known[self.order]]
        firsts, lasts = np.full((2, len(self.labels)), -1)
        owners = self.owners[order]
        is_first = np.diff(owners, prepend=-1) != 0
        firsts[owners[is_first]] = order[is_first]
        lasts[owners[is_first]] = order[np.roll(is_first, -1)]
        return firsts, lasts

    @property
    def absent(self) -> Mask:
        """The owners that have been away for longer than nearly all who ever came back."""
        moments = self.times.values[self.times.of_lines]
        order = self.order
        breaks = np.diff(moments[order])[np.diff(self.owners[order]) == 0]
        usual = np.quantile(breaks, _USUAL_BREAKS) if len(breaks) else np.inf
        lasts = self.ends()[1]
        away = moments.max() - moments[lasts]
        return np.asarray((lasts >= 0) & (away > usual) & ~np.isclose(away, usual))

    def nearest(self, labels: Sequence[str], times: Sequence[Time]) -> Indices:
        """For each entry, one of some others of its owner: the latest up to its time, or else the
        earliest. -1 if there is none at any of this timeline's times.
        """
        owners = positions(labels, self.labels)
        numbers = {time: k for k, time in enumerate(self.times.labels)}
        moments = np.array([numbers.get(time, -1) for time in times], dtype=int)
        usable = np.flatnonzero((owners >= 0) & (moments >= 0))
        if not len(usable):
            return np.full(len(self.owners), -1)
        keys = self._keys(owners[usable], moments[usable])
        order = np.argsort(keys)
        usable = usable[order]
        after = keys[order].searchsorted(self._keys(self.owners, self.times.of_lines), "right")
        earlier = usable[(after - 1).clip(0)]
        later = usable[after.clip(max=len(usable) - 1)]
        found = np.where(owners[earlier] == self.owners, earlier, later)
        return np.where(owners[found] == self.owners, found, -1)

    def _keys(self, owners: Indices, moments: Indices) -> Indices:
        return owners * np.int64(len(self.times.labels)) + moments


def timeline_of(
    labels: Labels, owners: Indices, times: Times, source: Source, drift: float | None
) -> tuple[Timeline, Indices]:
    """From some appearances of owners at times, with each appearance's entry.

    If that made too many entries, the times are gathered into ever longer steps.
    """
    ranks = np.argsort(sorted(range(len(labels)), key=labels.__getitem__))[owners]
    moments = np.arange(len(times.labels))
    step = 0.0
    span = float(np.ptp(times.values))
    while True:
        keys = ranks * np.int64(len(moments)) + moments[times.of_lines]
        _, firsts, entries = np.unique(keys, return_index=True, return_inverse=True)
        excess = len(firsts) / limits.MAX_HISTORY
        if excess <= 1 or step > span:
            break
        # At first, as if each owner appeared in every step.
        step = step * max(excess, 1.25) or span * len(labels) / limits.MAX_HISTORY
        moments = _latest_in_step(times.values, step)
    of_entries = times._replace(of_lines=moments[times.of_lines[firsts]])
    return Timeline(labels, owners[firsts], of_entries, source, drift, step), entries


def _latest_in_step(values: Floats, step: float) -> Indices:
    """For each of some ascending times, the position of the last that is in its step."""
    steps = (values - values[0]) // step
    return np.asarray(steps.searchsorted(steps, "right") - 1)
