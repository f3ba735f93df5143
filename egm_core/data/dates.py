"""Dates as people write them. A moment is a `datetime` in UTC, with no zone attached."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

_ORDERS = {"day_first": "%d %m", "month_first": "%m %d"}
# These apply to a date's numbers and its month's name, with a space between them.
_PLAIN_FORMATS = (
    *("%Y %m %d", "%Y %m", "%m %Y", "%b %Y", "%Y %b"),
    *("%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
)
_ISO = re.compile(r"\d{4}(-\d\d-\d\d|\d{4}|-?W\d\d(-?\d)?)([Tt ]\d\d[\d:.,Z+-]*)?")
_CLOCK = re.compile(
    r"(?:T|,? +(?:at +)?)(?P<hour>\d\d?)(?P<rest>(?::\d\d){1,2}(?:[.,]\d+)?)"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC|GMT)?(?P<offset>[+-]\d\d(?::?\d\d)?)?$",
    re.I,
)
_FILLERS = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b", re.I)
_MONTH = re.compile(
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?",
    re.I,
)
_LONGEST_DATE = 100  # Characters. A longer text is not searched for one.
_EXAMPLE = datetime(2020, 1, 6, tzinfo=UTC)  # A usable format can write this, and read it back.
_SERIAL_ZERO = datetime(1899, 12, 30)  # Spreadsheets count their days from this one.


class UnreadableTimeError(Exception):
    """`cause` says what is wrong with the value at `position`, and follows the word "which"."""

    def __init__(self, position: int, cause: str) -> None:
        self.position = position
        self.cause = cause


class Dates(NamedTuple):
    moments: list[datetime]
    date_format: str | None  # As it was given, or the order that the dates showed.


def checked_format(date_format: str) -> str:
    """Raises ValueError unless it is an order, or a format of strptime's that has a year."""
    if date_format in _ORDERS:
        return date_format
    if re.search("%[YyGcx]", date_format):
        with suppress(ValueError, re.error):
            datetime.strptime(_EXAMPLE.strftime(date_format), date_format)
            return date_format
    raise ValueError("Give 'day_first', 'month_first', or a format with a year, such as %d/%m/%Y")


def is_date(text: str) -> bool:
    return any(_moments([text], order)[0] for order in _ORDERS)


def text_of_serial(days: float) -> str:
    """A spreadsheet's number for a date as ISO text, to the second."""
    return (_SERIAL_ZERO + timedelta(seconds=round(days * 86_400))).isoformat()


def read_dates(texts: Sequence[str], date_format: str | None = None) -> Dates:
    """All in one order of day and month, which they must settle unless `date_format` does."""
    if date_format:
        moments = _moments(texts, date_format)
        cause = f"is no date with `date_format` set to {date_format!r}. Correct one of the two"
        return Dates(_complete(moments, cause), date_format)
    day_first = _moments(texts, "day_first")
    if all(day_first) and all(map(_ISO.fullmatch, texts)):
        return Dates(list(filter(None, day_first)), None)
    month_first = _moments(texts, "month_first")
    either = [one or other for one, other in zip(day_first, month_first, strict=True)]
    cause = (
        "cannot be read as a time. Write a number or a date such as 2020-01-31, or read a file "
        "with `date_format`"
    )
    moments_read = _complete(either, cause)
    if day_first == month_first:
        return Dates(moments_read, None)
    if all(day_first) and all(month_first):
        position = next(k for k, moment in enumerate(day_first) if moment != month_first[k])
        cause = (
            "may have the day or the month first, and no other date settles that. Read a file "
            "with `date_format` set to 'day_first' or 'month_first', or write dates as 2020-01-31"
        )
        raise UnreadableTimeError(position, cause)
    if day_first.count(None) <= month_first.count(None):
        return _in_order(texts, "day_first", day_first, month_first)
    return _in_order(texts, "month_first", month_first, day_first)


def _in_order(
    texts: Sequence[str],
    order: str,
    moments: list[datetime | None],
    in_other_order: list[datetime | None],
) -> Dates:
    witness = texts[in_other_order.index(None)]
    cause = (
        f"has its day and month in another order than {witness!r}. Write them all in the same order"
    )
    return Dates(_complete(moments, cause), order)


def _complete(moments: list[datetime | None], cause: str) -> list[datetime]:
    if not all(moments):
        raise UnreadableTimeError(moments.index(None), cause)
    return list(filter(None, moments))


def _moments(texts: Sequence[str], date_format: str) -> list[datetime | None]:
    """None for a text that is no date."""
    day_of = cache(lambda text: _day(text, date_format))  # Many timestamps share a day.
    moments: list[datetime | None] = []
    for text in texts:
        try:
            if date_format not in _ORDERS:
                moment = datetime.strptime(text, date_format)
            elif _ISO.fullmatch(text):
                moment = datetime.fromisoformat(text)
            else:
                day_text, clock = _split(text)
                if not (day := day_of(day_text)):
                    raise ValueError(text)
                moment = datetime.combine(day, clock)
            moments.append(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
        except (ValueError, OverflowError):
            moments.append(None)
    return moments


def _split(text: str) -> tuple[str, time]:
    """The text of the day, and the time of day."""
    if len(text) > _LONGEST_DATE:
        raise ValueError(text)
    if not (clock := _CLOCK.search(text)):
        return text, time()
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"].lower() == "p")
    iso_clock = f"{hour:02}{clock['rest']}{clock['offset'] or ''}"
    return text[: clock.start()], time.fromisoformat(iso_clock)


def _day(text: str, order: str) -> date | None:
    if not re.fullmatch(r"\w[\w\s,./-]*", text):
        return None
    parts = re.findall(r"\d+|[^\W\d]+", _FILLERS.sub(" ", text))
    plain = " ".join(part[:3] if _MONTH.fullmatch(part) else part for part in parts)
    for date_format in _formats_for(order, tuple(not part.isdecimal() for part in parts)):
        with suppress(ValueError):
            day = datetime.strptime(plain, date_format).date()
            # strptime takes 66 for 2066, but results are of the past.
            is_ahead = "%y" in date_format and day.year > date.today().year + 1
            return day.replace(year=day.year - 100) if is_ahead else day
    return None


@lru_cache
def _formats_for(order: str, are_words: tuple[bool, ...]) -> list[str]:
    """Those with a month's name where the text has a word. strptime is slow to try many."""
    formats = f"{_ORDERS[order]} %Y", f"{_ORDERS[order]} %y", *_PLAIN_FORMATS
    return [one for one in formats if tuple(code == "%b" for code in one.split()) == are_words]
