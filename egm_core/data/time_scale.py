"""Put numbers and dates on one scale of time. Dates count in years."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Indices, Mask, grouped
from egm_core.data.dates import UnreadableTimeError, checked_format, is_date, read_dates
from egm_core.data.times import Time, Times
from egm_core.schema import limits
from egm_core.schema.errors import InvalidTableError, Place

TIMES_PLACE = ("table", "times")
MISSING_TIME = "is a missing time. Fill it in, or leave that line out"

_EPOCH = datetime(2000, 1, 1)
_YEAR = np.timedelta64(timedelta(days=365.25))
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_COMPACT_DATES = range(1500_00_00, 2200_00_00)  # As 20200106. Other centuries are numbers.
_BARE_YEAR = re.compile(r"\d{4}")
_MISSING = frozenset({"", "None", "nan", "NaT", "<NA>"})  # What Python's nulls are as text.


def times_from(values: Iterable[Any], place: Place, date_format: str | None = None) -> Times:
    """From numbers, text, or the dates of Python, NumPy, pandas or Arrow: one for each line."""
    try:
        date_format = date_format and checked_format(date_format)
    except ValueError as error:
        raise InvalidTableError(f"`date_format` cannot be used. {error}.", place) from None
    values = _as_array_if_any(values)
    if not date_format and (times := plain_numbers_as_times(values)):
        return times
    texts, which = _distinct_texts(values, place)
    with _refusing(texts, which, place):
        return read_times(texts, date_format)[0].only(which)


def times_of_each(values: Iterable[Any] | None, size: int, noun: str) -> Times | None:
    """The `times` of a list of `size` lines, if it has any. A line is a `noun`."""
    if values is None:
        return None
    times = values if isinstance(values, Times) else times_from(values, TIMES_PLACE)
    if len(times.of_lines) != size:
        raise InvalidTableError(
            f"`times` needs {size:,} entries, one for each {noun} in their order, and has "
            f"{len(times.of_lines):,}.",
            TIMES_PLACE,
        )
    return times


def on_scale_of(times: Times, values: Iterable[Any], place: Place) -> Floats:
    """Further times, on the scale of `times.values`. Among dates, a year is its 1 January."""
    texts, which = _distinct_texts(_as_array_if_any(values), place)
    with _refusing(texts, which, place):
        if are_dates(times):
            days = [f"{text}-01-01" if _BARE_YEAR.fullmatch(text) else text for text in texts]
            cause = "is a number, and the table's times are dates. Give a date, or a year"
            _refuse(_are_numbers(days) & ~_are_compact_dates(days), cause)
            further = _of_moments(read_dates(days).moments)
        else:
            cause = "is not a number, as the table's times are. Give one on their scale"
            _refuse(~_are_numbers(texts), cause)
            further = _of_numbers(np.array(texts, dtype=float))
    return further.values[further.of_lines[which]]


def are_dates(times: Times) -> bool:
    return isinstance(times.labels[0], str)


def plain_numbers_as_times(values: Any) -> Times | None:
    """The quick way, for an array of numbers of which none is at fault or may be a date."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.ndim == 1):
        return None
    numbers = values.astype(float)
    may_be_dates = (numbers >= _COMPACT_DATES.start) & (numbers < _COMPACT_DATES.stop)
    is_plain = (np.abs(numbers) <= limits.MAX_TIME) & ~may_be_dates
    return _of_numbers(numbers) if is_plain.all() else None


def read_times(texts: Sequence[str], date_format: str | None) -> tuple[Times, str | None]:
    """With a line for each text, and the `date_format` that applied. Raises UnreadableTimeError."""
    _refuse(np.fromiter(map(_MISSING.__contains__, texts), bool, len(texts)), MISSING_TIME)
    if not date_format and (are_numbers := _are_numbers(texts)).any():
        are_bare = are_numbers & ~_are_compact_dates(texts)
        if are_numbers.all() and are_bare.any():
            return _of_numbers(np.array(texts, dtype=float)), None
        if are_bare.any():
            _refuse_mixture(texts, are_bare, ~are_numbers)
    moments, date_format = read_dates(texts, date_format)
    return _of_moments(moments), date_format


def _refuse_mixture(texts: Sequence[str], are_numbers: Mask, are_words: Mask) -> None:
    """It is the rarer kind that is named as the fault."""
    word = texts[int(are_words.argmax())]
    if not is_date(word):
        _refuse(are_words, "is neither a number nor a date. Correct it")
    number = texts[int(are_numbers.argmax())]
    remedy = "Give only numbers, or only dates"
    if are_words.sum() < are_numbers.sum():
        _refuse(are_words, f"is not a number, as {number!r} is. {remedy}")
    _refuse(are_numbers, f"is not a date, as {word!r} is. {remedy}")


def _are_numbers(texts: Sequence[str]) -> Mask:
    return np.fromiter(map(bool, map(_NUMBER.fullmatch, texts)), bool, len(texts))


def _are_compact_dates(texts: Sequence[str]) -> Mask:
    found = (
        len(text) == 8 and text.isdecimal() and int(text) in _COMPACT_DATES and is_date(text)
        for text in texts
    )
    return np.fromiter(found, bool, len(texts))


def _refuse(faults: Mask, cause: str) -> None:
    if faults.any():
        raise UnreadableTimeError(int(faults.argmax()), cause)


def _of_numbers(numbers: Floats) -> Times:
    cause = f"is past the limit of {limits.MAX_TIME:g} for a time. Use a larger unit"
    _refuse(~(np.abs(numbers) <= limits.MAX_TIME), cause)
    values, of_lines = np.unique(numbers, return_inverse=True)
    labels = tuple(int(value) if value.is_integer() else value for value in values.tolist())
    return Times(labels, values, of_lines)


def _of_moments(moments: Sequence[datetime]) -> Times:
    # This is several times as quick as NumPy's own conversion.
    microseconds = ((moment - _EPOCH) // _MICROSECOND for moment in moments)
    elapsed = np.fromiter(microseconds, np.int64, len(moments)).astype("timedelta64[us]")
    years = _EPOCH.year + elapsed / _YEAR
    firsts, of_lines = grouped(years)
    return Times(tuple(_label(moments[k]) for k in firsts.tolist()), years[firsts], of_lines)


def _label(moment: datetime) -> Time:
    return moment.isoformat().removesuffix("T00:00:00")


def _as_array_if_any(values: Any) -> Any:
    """A column of a frame as NumPy's array, in UTC. Anything else is left as it is."""
    if not hasattr(values, "__array__"):
        return values
    is_zoned = getattr(getattr(values, "dtype", None), "tz", None)  # As pandas has it.
    return np.asarray(values, dtype="datetime64[us]" if is_zoned else None)


def _distinct_texts(values: Any, place: Place) -> tuple[list[str], Indices]:
    """And each value's position among them."""
    is_a_list = isinstance(values, Iterable) and not isinstance(values, Mapping | str | bytes)
    if not is_a_list or getattr(values, "ndim", 1) != 1:
        raise InvalidTableError("Give the times as a list of numbers or of dates.", place)
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufM":
        firsts, which = grouped(values)
        distinct = values[firsts]
        if values.dtype.kind == "M":
            return np.datetime_as_string(distinct, "us").tolist(), which
        return list(map(_text, distinct.tolist())), which
    positions: dict[str, int] = {}
    found = [positions.setdefault(text, len(positions)) for text in map(_text, values)]
    return list(positions), np.array(found, dtype=np.intp)


def _text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


@contextmanager
def _refusing(texts: Sequence[str], which: Indices, place: Place) -> Iterator[None]:
    """Turn a fault in one of the distinct texts into a refusal that names its first line."""
    try:
        yield
    except UnreadableTimeError as fault:
        text = texts[fault.position][:40]
        if len(which) == 1:
            raise InvalidTableError(f"The time is {text!r}, which {fault.cause}.", place) from None
        line = int((which == fault.position).argmax())
        message = f"Time number {line + 1:,} is {text!r}, which {fault.cause}."
        raise InvalidTableError(message, (*place, line)) from None
