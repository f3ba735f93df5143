"""Named columns of equal length: what every file and frame becomes before it is a table."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import digits
from typing import Any, Self

import numpy as np

from egm_core.arrays import Indices, Mask, grouped
from egm_core.data.checks import Labels
from egm_core.data.reading.words import BLANK, NUMBER, TEXT, Words, tidy
from egm_core.data.records import text_of
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import TableTooLargeError

SAMPLE_LINES = 5_000  # Enough to tell what a column holds.

Coded = tuple[Labels, Indices]  # Distinct labels as they first appear, and each line's among them.


def check_fields(count: int) -> None:
    if count > limits.MAX_FIELDS:
        raise TableTooLargeError(
            f"The file has more than {limits.MAX_FIELDS:,} fields. Remove the columns that are not "
            "needed, or save it as Matrix Market, which leaves out the zeros."
        )


def key_of(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def first_seen(values: np.ndarray) -> tuple[Indices, Indices]:
    """Where each distinct value first occurs, in that order, and which of them each value is."""
    firsts, which = grouped(values)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order).astype(np.int32)[which]


@dataclass(eq=False)
class Column:
    name: str
    cells: np.ndarray  # Positions among the words, or without them the numbers themselves.
    words: Words | None = None
    typed_as_text: bool = False  # Then it holds labels, even if they are all digits.

    @classmethod
    def of(cls, name: str, values: Sequence[Any], codes: Indices | None = None) -> Self:
        """From Python's values. With `codes`, those are the distinct ones, and -1 is a null."""
        words, positions = Words.of([*map(text_of, values), ""], has_nulls=True)
        text = any(isinstance(value, str) for value in values)
        return cls(name, positions[:-1] if codes is None else positions[codes], words, text)

    def change(self, cells: np.ndarray) -> None:
        self.cells = cells
        for cached in ("_seen", "coded", "holds_text", "is_unique"):
            self.__dict__.pop(cached, None)

    def text(self, line: int) -> str:
        cell = self.cells[line]
        return self.words.texts[cell] if self.words else text_of(cell)

    def kinds(self, lines: slice | Indices = slice(None)) -> np.ndarray:
        cells = self.cells[lines]
        if self.words:
            return self.words.kinds.take(cells)
        kinds = np.full(len(cells), NUMBER, np.uint8)
        kinds[np.isnan(cells)] = BLANK
        return kinds

    @property
    def blanks(self) -> Mask:
        found: Mask = self.cells == 0 if self.words else np.isnan(self.cells)
        return found

    @property
    def values(self) -> np.ndarray:
        """With a decimal point, and NaN for words: enough to tell what kind of numbers they are."""
        return self.words.values[0].take(self.cells) if self.words else self.cells

    @cached_property
    def key(self) -> str:
        return key_of(self.name)

    @property
    def stem(self) -> str:
        """Its key without a number at the end."""
        return self.key.rstrip(digits)

    def each_once(self) -> "Column":
        """With a line for each of the labels in `coded`."""
        return Column(self.name, self.cells[self.first_lines], self.words, self.typed_as_text)

    @cached_property
    def _seen(self) -> tuple[Indices, Indices]:
        return first_seen(self.cells)

    @property
    def first_lines(self) -> Indices:
        """Where each of the labels in `coded` first appears."""
        return self._seen[0]

    @cached_property
    def coded(self) -> Coded:
        firsts, which = self._seen
        cells = self.cells[firsts]
        if self.words:
            return tuple(map(self.words.texts.__getitem__, cells.tolist())), which
        if cells.dtype.kind == "f" and (np.rint(cells.clip(-1e15, 1e15)) == cells).all():
            cells = cells.astype(np.int64)
        if cells.dtype.kind in "iu":
            return tuple(map(str, cells.tolist())), which  # Five times quicker.
        return tuple(map(text_of, cells.tolist())), which

    @cached_property
    def holds_text(self) -> bool:
        """A few words, however often they occur, do not stop it from being a column of numbers."""
        if self.typed_as_text or not self.words:
            return self.typed_as_text
        if not (self.kinds(slice(SAMPLE_LINES)) == TEXT).any():
            return False
        kinds = self.words.kinds[np.unique(self.cells[:SAMPLE_LINES])]
        return bool((kinds == TEXT).sum() > (kinds == NUMBER).sum())

    @property
    def distinct(self) -> int:
        return len(self.first_lines)

    @cached_property
    def is_unique(self) -> bool:
        return identify([self])

    @property
    def is_constant(self) -> bool:
        return bool((self.cells == self.cells[0]).all() or self.blanks.all())

    def among(self, texts: Iterable[str]) -> Mask:
        labels, which = self.coded
        wanted = set(texts)
        found = np.array([label in wanted for label in labels], dtype=bool)
        return found.take(which) if found.any() else np.zeros(len(which), dtype=bool)

    def matches(self, pattern: re.Pattern[str]) -> Mask:
        return self.among(filter(pattern.fullmatch, self.coded[0]))

    def tidied(self) -> Self:
        """As text in a file is. In a frame, the user's text is left as it is."""
        self.name = tidy(self.name)
        if self.words and (texts := list(map(tidy, self.words.texts))) != self.words.texts:
            self.words, codes = Words.of(texts, has_nulls=True)
            self.change(codes[self.cells])
        return self


def _combined(columns: Sequence[Column], lines: slice = slice(None)) -> np.ndarray:
    """A value for each line, which is the same where all these columns are."""
    keys = columns[0].cells[lines]
    for column in columns[1:]:
        left = grouped(keys)[1]
        right = grouped(column.cells[lines])[1]
        keys = left * (right.max(initial=0) + 1) + right
    return keys


def identify(columns: Sequence[Column], lines: int | None = None) -> bool:
    """Whether no two lines agree in all of these columns. `lines` tries only the first so many."""
    parts = (_combined(columns, part) for part in (slice(100), slice(lines)))  # Repeats show early.
    return all(map(_all_differ, parts))


def _all_differ(keys: np.ndarray) -> bool:
    """Two blanks are alike, though as NaN they are unequal. They sort last."""
    ordered = np.sort(keys)
    is_repeated = (ordered[:-1] == ordered[1:]) | np.isnan(ordered[:-1])
    return not is_repeated.any()


def codes_of(columns: Sequence[Column]) -> Indices:
    """Each line's position among the distinct combinations of these columns."""
    return columns[0].coded[1] if len(columns) == 1 else grouped(_combined(columns))[1]


def joined(columns: Sequence[Column]) -> Coded:
    """Several levels of labels as one, such as Town:young."""
    if len(columns) == 1:
        return columns[0].coded
    firsts, which = first_seen(_combined(columns))
    return tuple(
        ":".join(filter(None, (column.text(k) for column in columns))) for k in firsts
    ), which


@dataclass
class Frame:
    columns: list[Column]
    lines: Indices  # Their numbers in the file.
    source: dict[str, Any]  # Fields of the Reading.
    notes: list[Note] = field(default_factory=list)
    named: bool = True  # If not, the columns' names are only their numbers.
    typed: bool = False  # Whether its source tells text from numbers, and labels from both.
    levels: int = 0  # How many of the first columns are known to hold labels.
    is_pivot: bool = False
    is_merged: bool = False  # Whether a cell spanned several lines.
    row_numbers: Column | None = None  # Labels for rows that have no others.

    @classmethod
    def indexed(cls, index: list[Column], columns: list[Column], length: int) -> Self:
        """A data frame. An index of bare numbers, such as filtering leaves, is not a column."""
        bare = len(index) == 1 and not index[0].name and not index[0].words
        return cls(
            columns if bare else index + columns,
            np.arange(1, length + 1),
            {"format": "frame"},
            typed=True,
            levels=0 if bare else len(index),
            row_numbers=index[0] if bare else None,
        )

    def copy(self) -> Self:
        """One that can be read, and so changed. The arrays are shared, and are never written to."""
        columns = list(map(copy, self.columns))
        row_numbers = copy(self.row_numbers)
        return replace(self, columns=columns, notes=list(self.notes), row_numbers=row_numbers)

    def place(self, line: int) -> str:
        return f"{'Row' if self.typed else 'Line'} {self.lines[line]}"

    def keep(self, lines: Mask | Indices) -> None:
        self.lines = self.lines[lines]
        for column in filter(None, (*self.columns, self.row_numbers)):
            column.change(column.cells[lines])
