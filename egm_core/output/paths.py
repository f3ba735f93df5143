"""The history of a fit with time, as each label's path, and which paths are worth showing."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from egm_core.analysis.result import Result
from egm_core.arrays import Floats
from egm_core.data.times import Time
from egm_core.output.curves import offers
from egm_core.schema import limits
from egm_core.schema.errors import InvalidModelError, quoted
from egm_core.schema.history import History

Moment = date | int | float  # A time as Python's own type. A datetime is a date.

_SHOWN_UNASKED = 10


class Path(NamedTuple):
    label: str
    times: list[Time]
    coordinates: Floats  # (times, dimensions)
    errors: Floats  # (times, dimensions)


def has_dates(history: History) -> bool:
    return isinstance(history.times[0], str)


def moments(history: History) -> dict[Time, Moment]:
    """For each distinct time, from the earliest. All are numbers, or dates, or datetimes."""
    times: set[Any] = set(history.times)
    if not has_dates(history):
        return {time: time for time in sorted(times)}
    stamps = {time: datetime.fromisoformat(time) for time in times}
    if any(stamp.tzinfo for stamp in stamps.values()):
        stamps = {time: _in_utc(stamp) for time, stamp in stamps.items()}
    in_order = sorted(stamps, key=stamps.__getitem__)
    if max(map(len, times)) <= len("2020-01-06"):
        return {time: stamps[time].date() for time in in_order}
    return {time: stamps[time] for time in in_order}


def _in_utc(stamp: datetime) -> datetime:
    return stamp.astimezone(UTC) if stamp.tzinfo else stamp.replace(tzinfo=UTC)


def are_abilities(result: Result) -> bool:
    """Whether that is what moves, and not a point in a map."""
    return offers(result, "ranking")


def leaders(result: Result) -> list[str] | None:
    """Those with a rank, best first, in the league that has most. None if the fit has no ranks."""
    details = result.details
    if not (details and details.headline and details.headline.ranks):
        return None
    ranks = np.array(getattr(details, details.headline.ranks), dtype=float)
    ranked = np.flatnonzero(~np.isnan(ranks))
    if len(ranked) and (leagues := details.leagues_of_rows()):
        numbers = np.array([leagues[k] or 0 for k in ranked])
        ranked = ranked[numbers == np.bincount(numbers).argmax()]
    ranked = ranked[np.argsort(ranks[ranked], kind="stable")]
    return [result.rows.labels[k] for k in ranked]


class Paths:
    """A history's entries by label. Only the paths that are asked for become arrays."""

    def __init__(self, result: Result) -> None:
        assert result.history
        self._result = result
        self._history = result.history
        self._entries: dict[str, slice] = {}
        start = 0
        for label, run in groupby(self._history.labels):
            stop = start + len(list(run))
            self._entries[label] = slice(start, stop)
            start = stop

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, label: str) -> Path:
        entries = self._entries[label]
        return Path(
            label,
            self._history.times[entries],
            np.array(self._history.coordinates[entries], dtype=float),
            np.array(self._history.errors[entries], dtype=float),
        )

    def chosen(self, wanted: Sequence[str]) -> tuple[list[Path], str]:
        """Those that are wanted, or else a few, with a sentence that says which those are."""
        if wanted:
            return [self[label] for label in self._checked(wanted)], ""
        ranked = leaders(self._result)
        if len(self) <= _SHOWN_UNASKED and len(ranked or self._entries) == len(self):
            return [self[label] for label in ranked or self._entries], ""
        if ranked:
            shown = ranked[:_SHOWN_UNASKED]
            which = "rank highest at the last time"
        else:
            shown, which = self._best_known()
        sentence = f"Of {len(self):,}, these {len(shown)} {which}."
        return [self[label] for label in shown], sentence

    def _checked(self, wanted: Sequence[str]) -> list[str]:
        distinct = list(dict.fromkeys(wanted))
        if len(distinct) > limits.MAX_DRAWN_PATHS:
            raise InvalidModelError(
                f"A picture has room for {limits.MAX_DRAWN_PATHS} paths, and `labels` names "
                f"{len(distinct):,}. Ask for fewer at a time.",
                ("labels",),
            )
        if unknown := [label for label in distinct if label not in self._entries]:
            raise InvalidModelError(
                f"The history has no {quoted(unknown)}. Give `labels` that it has, such as "
                f"{quoted(list(self._entries)[:3])}.",
                ("labels",),
            )
        return distinct

    def _best_known(self) -> tuple[list[str], str]:
        """The longest paths, and among equals those that end furthest from where they began."""
        spans = self._entries.values()
        lengths = np.array([span.stop - span.start for span in spans])
        points = self._history.coordinates
        firsts = np.array([points[span.start] for span in spans], dtype=float)
        lasts = np.array([points[span.stop - 1] for span in spans], dtype=float)
        order = np.lexsort((-np.linalg.norm(lasts - firsts, axis=1), -lengths))
        labels = list(self._entries)
        shown = [labels[k] for k in order[:_SHOWN_UNASKED]]
        which = "moved furthest" if np.ptp(lengths) == 0 else "were seen at the most times"
        return shown, which
