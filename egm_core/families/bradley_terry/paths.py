"""What a history says of each player's ability at any time."""

from typing import NamedTuple

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.data.checks import numbered
from egm_core.data.time_scale import are_dates, on_scale_of
from egm_core.data.times import Times
from egm_core.fitted.prediction.labels import LabelIndex
from egm_core.schema.history import History


class Beliefs(NamedTuple):
    """A normal law for each of some abilities."""

    means: Floats
    variances: Floats
    is_known: Mask  # Whether the fit has that player.


class Paths:
    """Entries are found by bisection, so a long history costs no more than a short one."""

    def __init__(self, history: History, drift: float) -> None:
        players, owners = numbered(history.labels, ())
        labels = list(dict.fromkeys(history.times))
        # It tells `on_scale_of` whether times are dates.
        self.scale = Times((labels[0],), np.zeros(1), np.zeros(0, dtype=int))
        values = on_scale_of(self.scale, labels, ()) if are_dates(self.scale) else labels
        value_of = dict(zip(labels, values, strict=True))
        self._times = np.fromiter(map(value_of.__getitem__, history.times), float)
        self._moments = np.unique(self._times)
        self._players = LabelIndex(players)
        self._bounds = owners.searchsorted(np.arange(len(players) + 1))  # Of each one's entries.
        self._keys = owners * np.int64(len(self._moments)) + self._moments.searchsorted(self._times)
        self._abilities = np.array(history.coordinates)[:, 0]
        self._errors = np.array(history.errors)[:, 0]
        self._drift = drift
        self._newcomer = history.newcomer_mean[0], history.newcomer_spread**2

    def at(self, labels: list[str] | tuple[str, ...], times: Floats) -> Beliefs:
        """That of labels[k] at times[k].

        Beyond a player's first or last entry, the variance grows by drift^2 in each unit of time.
        Between two, the mean and the error are interpolated, and a Brownian bridge's variance
        added.
        """
        owners = self._players.find(labels)
        is_known = owners >= 0
        owners = owners.clip(0)
        keys = owners * np.int64(len(self._moments)) + self._moments.searchsorted(times, "right")
        following = self._keys.searchsorted(keys)
        entries = np.array([following - 1, following])
        entries = entries.clip(self._bounds[owners], self._bounds[owners + 1] - 1)
        earlier, later = self._times[entries]
        elapsed = np.abs(times - earlier)
        shares = np.divide(
            elapsed, later - earlier, out=np.zeros(len(times)), where=later > earlier
        )
        weights = np.array([1 - shares, shares])
        means = (weights * self._abilities[entries]).sum(axis=0)
        errors = (weights * self._errors[entries]).sum(axis=0)
        variances = errors**2 + self._drift**2 * elapsed * (1 - shares)
        means[~is_known], variances[~is_known] = self._newcomer
        return Beliefs(means, variances, is_known)
