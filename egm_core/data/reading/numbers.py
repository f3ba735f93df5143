"""Counts as people write them: either decimal mark, and separators between thousands."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Literal

from egm_core.schema.errors import UnreadableFileError

Decimal = Literal["point", "comma"]

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
_GAPS = " '\u2019\u00a0\u202f\u2009"


def _pattern(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_CONVENTIONS = {
    "point": (_pattern(".", "," + _GAPS), str.maketrans("", "", "," + _GAPS)),
    "comma": (_pattern(",", "." + _GAPS), str.maketrans(",", ".", "." + _GAPS)),
}


def parse(text: str, decimal: Decimal) -> float | None:
    """The number, NaN for a missing count, or None if the text is neither."""
    if is_missing(text):
        return math.nan
    pattern, plain = _CONVENTIONS[decimal]
    return float(text.translate(plain)) if pattern.fullmatch(text) else None


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING and text != "Nan"  # That one is a name.


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern, _ in _CONVENTIONS.values())


def is_text(text: str) -> bool:
    return not is_number(text) and not is_missing(text)


def parse_all(
    texts: Iterable[str],
    decimal: Decimal | None,
    delimiter: str | None,
    place: Callable[[str], str],
) -> tuple[dict[str, float], Decimal]:
    """Each distinct text's value under the one convention that suits the whole file."""
    distinct = dict.fromkeys(texts)
    marks: list[Decimal] = [decimal] if decimal else ["point", "comma"]
    values = {
        mark: {text: value for text in distinct if (value := parse(text, mark)) is not None}
        for mark in marks
    }
    best = max(marks, key=lambda mark: len(values[mark]))
    if (bad := next((text for text in distinct if text not in values[best]), None)) is not None:
        cause = f"is not a number with a decimal {best}" if is_number(bad) else "is not a number"
        raise UnreadableFileError(
            f"{place(bad)} holds {bad[:40]!r}, which {cause}. "
            "Correct it, or leave the cell empty if the count is missing."
        )
    # Where the comma is the decimal mark, spreadsheets do not use it between fields.
    if not decimal and delimiter != "," and len(values["point"]) == len(values["comma"]):
        for text, point in values["point"].items():
            if abs(point - values["comma"][text]) > 0:
                raise UnreadableFileError(
                    f"{place(text)} holds {text!r}, which may mean {point:g} or "
                    f"{values['comma'][text]:g}. Set the option decimal to 'point' or 'comma'."
                )
    return values[best], best
