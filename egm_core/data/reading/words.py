"""What a field holds. Numbers may have either decimal mark, and separators between thousands."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, compress, count
from typing import Self

import numpy as np

from egm_core.arrays import Floats, Indices

# The kinds of field. The order matters: those below NUMBER hold no value.
BLANK = 0
MISSING = 1  # A word such as NA.
NUMBER = 2
TEXT = 3

_MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
_GAPS = " '\u2019\u00a0\u202f\u2009"
# As programs write a fraction. Its point is no separator, since no three digits follow it.
_PLAIN_FRACTION = r"^-?[0-9]+\.([0-9]{4,}|[0-9]{0,2})([eE][+-]?[0-9]{1,3})?$"
_WORTH_ARROW = 30_000  # Texts. Fewer are read sooner than it is imported.
_NEITHER = math.nan, math.nan


def _pattern(mark: str, separators: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_CONVENTIONS = (
    (_pattern(".", "," + _GAPS), str.maketrans("", "", "," + _GAPS)),
    (_pattern(",", "." + _GAPS), str.maketrans(",", ".", "." + _GAPS)),
)


def values_of(text: str) -> tuple[float, float]:
    """With a decimal point, and with a decimal comma. NaN where it is no such number."""
    if text.isdecimal():
        return float(text), float(text)
    if not text or text[0].isalpha() or ":" in text:
        return _NEITHER
    point, comma = (
        float(text.translate(plain)) if pattern.fullmatch(text) else math.nan
        for pattern, plain in _CONVENTIONS
    )
    return point, comma


def _all_values(texts: list[str]) -> Floats:
    """(2, texts), as `values_of` has them. A file may hold millions of distinct fractions."""
    values = np.full((2, len(texts)), np.nan)
    is_left = np.ones(len(texts), dtype=bool)
    if len(texts) > _WORTH_ARROW:
        positions, fractions = _plain_fractions(texts)
        values[0, positions] = fractions
        is_left[positions] = False
    others = map(values_of, compress(texts, is_left.tolist()))
    values[:, is_left] = np.fromiter(chain.from_iterable(others), float).reshape(-1, 2).T
    return values


def _plain_fractions(texts: list[str]) -> tuple[Indices, Floats]:
    """Where they are among the texts, and their values."""
    import pyarrow as pa
    from pyarrow import compute

    # From buffers and through DLPack, since Arrow's usual conversions would import pandas.
    ends = np.append(0, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum())
    characters = "".join(texts).encode("ascii", "replace")
    column = pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, (ends, characters)))
    positions = compute.indices_nonzero(compute.match_substring_regex(column, _PLAIN_FRACTION))
    fractions = column.take(positions).cast(pa.float64())
    return np.from_dlpack(positions).astype(np.intp), np.from_dlpack(fractions).astype(float)


def is_number(text: str) -> bool:
    return not all(map(math.isnan, values_of(text)))


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING and text != "Nan"  # That one is a name.


def tidy(text: str) -> str:
    """macOS stores an accent apart from its letter, and the two forms look the same."""
    return unicodedata.normalize("NFC", text.strip())


class Words:
    """Distinct fields, each looked at once however often it occurs. The first is the empty one."""

    def __init__(self, texts: list[str], *, has_nulls: bool) -> None:
        self.texts = texts
        self.values = _all_values(texts)
        self.kinds = np.where(np.isnan(self.values).all(axis=0), TEXT, NUMBER).astype(np.uint8)
        if not has_nulls:  # Where a format has nulls of its own, "NA" is text.
            words = np.flatnonzero(self.kinds == TEXT).tolist()
            self.kinds[[k for k in words if is_missing(texts[k])]] = MISSING
        self.kinds[0] = BLANK
        self.depend_on_mark = not np.array_equal(self.values[0], self.values[1], equal_nan=True)

    @classmethod
    def of(cls, texts: Iterable[str], *, has_nulls: bool = False) -> tuple[Self, Indices]:
        """And each text's position among them."""
        positions: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
        codes = np.fromiter(map(positions.__getitem__, texts), np.int32)
        return cls(list(positions), has_nulls=has_nulls), codes

    @classmethod
    def tidied(cls, distinct: list[str]) -> tuple[Self, Indices]:
        """As `of`, for texts that all differ, and that begin with the empty one."""
        texts = list(map(tidy, distinct))
        if texts != distinct:  # Some may have become alike.
            return cls.of(texts)
        return cls(texts, has_nulls=False), np.arange(len(texts), dtype=np.int32)

    def mark(self, texts: Iterable[str], kind: int) -> None:
        """Numbers stay numbers: 9 may be a missing answer in one column and an id in the next."""
        if words := {text for text in texts if text and not is_number(text)}:
            self.kinds[[k for k, text in enumerate(self.texts) if text in words]] = kind
