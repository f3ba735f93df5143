"""Lines of text fields, and where among them the table is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice
from typing import Any, Self

import numpy as np

from egm_core.arrays import Indices, Mask
from egm_core.data import checks
from egm_core.data.reading.frame import SAMPLE_LINES, Column, check_fields
from egm_core.data.reading.words import NUMBER, TEXT, Words, tidy
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import TableTooLargeError, UnreadableFileError, quoted

Line = tuple[int, list[str]]  # Its number in the file, and its fields.
Batch = tuple[Indices, Sequence[list[str]]]  # Several lines' numbers, and their fields.

_BATCH_LINES = 500  # More would outlive the youngest generation, and slow the garbage collector.
_BATCH_FIELDS = 50_000  # So that wide lines are not all in memory as Python's strings.
_FIRST_LINES = 10  # Enough to show how wide the others are.
_MOST_FOOTNOTES = 100
_FOOTNOTE = re.compile(
    r"[*†#]|(sources?|notes?|quelle|fuente|fonte)\b|.*: |(\S+ ){2}|n ?=|[a-z]\. ", re.I
)


@dataclass
class Grid:
    codes: Indices  # (lines, fields): positions among the words. Short lines are padded with 0.
    words: Words
    numbers: Indices
    widths: Indices  # Before the padding.
    source: dict[str, Any]  # Fields of the Reading.
    notes: list[Note]
    comments: list[str] = field(default_factory=list)  # Those above the first line.
    is_merged: bool = False
    has_names: bool = False  # Whether its first line is known to be a header.
    titles: list[str] = field(default_factory=list)  # The fields of lines that were skipped.

    @classmethod
    def of(cls, lines: Iterable[Line], source: dict[str, Any], notes: list[Note]) -> Self:
        """Without its empty lines."""
        return cls.of_batches(_batched(lines), source, notes)

    @classmethod
    def of_batches(
        cls, batches: Iterable[Batch], source: dict[str, Any], notes: list[Note]
    ) -> Self:
        """The same, from many lines at a time."""
        positions: dict[str, int] = defaultdict(count().__next__)
        parts = [(np.empty(0, dtype=np.int32),) * 3]  # Each batch's codes, numbers and widths.
        n_lines = 0
        widest = 1
        for numbers, lines in batches:
            widths = np.fromiter(map(len, lines), np.int32, len(lines))
            n_lines += int(np.count_nonzero(widths))
            widest = max(widest, int(widths.max()))
            check_fields(n_lines * widest)
            fields = map(positions.__getitem__, chain.from_iterable(lines))
            codes = np.fromiter(fields, np.int32, int(widths.sum()))
            _check_distinct(len(positions))
            parts.append((codes, numbers[widths > 0].astype(np.int32), widths[widths > 0]))
        checks.check_size(min(n_lines, limits.MAX_LABELS), widest - 1, 0)
        codes, numbers, widths = map(np.concatenate, zip(*parts, strict=True))
        parts.clear()
        words, tidied = Words.of(map(tidy, positions))
        padded = np.zeros((n_lines, widest), dtype=np.int32)
        padded[np.arange(widest) < widths[:, None]] = tidied.take(codes)
        grid = cls(padded, words, numbers, widths, source, list(notes))
        if not (filled := np.asarray(padded.any(axis=1))).all():
            grid.keep(filled)
        return grid

    @property
    def width(self) -> int:
        """That of most lines. The first, which may be a header, has no say."""
        widths = self.widths[len(self.widths) > 1 : SAMPLE_LINES]
        return int(np.bincount(widths[widths > 1], minlength=1).argmax())

    @property
    def used(self) -> Mask:
        """The columns that are not wholly empty."""
        return np.asarray(self.codes.any(axis=0))

    def texts(self, line: int) -> list[str]:
        return [self.words.texts[code] for code in self.codes[line].tolist()]

    def columns(self, names: list[str], start: int) -> list[Column]:
        cells = np.ascontiguousarray(self.codes[start:].T)
        return [Column(name, codes, self.words) for name, codes in zip(names, cells, strict=True)]

    def keep(self, lines: Mask | slice) -> None:
        self.codes = self.codes[lines]
        self.numbers = self.numbers[lines]
        self.widths = self.widths[lines]

    def skip(self, lines: Iterable[int], kind: str = "titles or notes") -> None:
        if not (skipped := list(lines)):
            return
        fields = [list(filter(None, self.texts(k))) for k in skipped[:_MOST_FOOTNOTES]]
        texts = list(chain.from_iterable(fields))
        self.titles += texts
        if self.source.get("delimiter") == " ":  # The fields are then a sentence's words.
            texts = list(map(" ".join, fields))
        self.note_skipped(texts, kind)
        self.keep(~np.isin(np.arange(len(self.codes)), skipped))

    def note_skipped(self, texts: list[str], kind: str) -> None:
        shown = quoted([text[:60] for text in dict.fromkeys(texts)])
        self.notes.append(Note(code="lines_skipped", message=f"Skipped as {kind}: {shown}."))

    def trim(self) -> None:
        """Skip titles above the table, comments in it and footnotes below it."""
        filled = self.codes > 0
        if not (several := filled.sum(axis=1) > 1).any():
            raise UnreadableFileError(
                "The file holds no table: no line has two fields. Separate them with commas, "
                "semicolons or tabs, or set `delimiter`."
            )
        if self.source.get("delimiter") == " ":  # Spaces at the end of a line part no fields.
            self.widths = filled.shape[1] - filled[:, ::-1].argmax(axis=1)
        first = int(several.argmax())
        width = self.width
        first -= self._is_below_a_lone_name(first)
        hashed = np.array([text[:1] == "#" for text in self.words.texts])[self.codes[:, 0]]
        comments = hashed & (self.widths != width)
        if self.source.get("delimiter") == " " and "#" in self.words.texts:
            comments |= self.codes[:, 0] == self.words.texts.index("#")
        # A header may begin so, and lack its corner or end in a delimiter. Prose is longer.
        is_spaced = self.source.get("delimiter") == " "
        comments[first] &= is_spaced and self.widths[first] > width
        comments[:first] = comments[self._end(several, width) :] = True
        self.skip(np.flatnonzero(comments).tolist())

    def _is_below_a_lone_name(self, line: int) -> bool:
        """With two columns and an empty corner, the header has one field, as a title does."""
        if not line or len(used := np.flatnonzero(self.codes[line:].any(axis=0))) != 2:
            return False
        kinds = self.words.kinds[self.codes[line : line + 2, used[1]]].tolist()
        above = np.flatnonzero(self.codes[line - 1]).tolist()
        adjacent = self.numbers[line] == self.numbers[line - 1] + 1
        return bool(adjacent) and above == [used[1]] and kinds != [TEXT, NUMBER]

    def _end(self, several: Mask, width: int) -> int:
        """A lone label with its delimiters is a row of missing counts, unless it stands apart."""
        end = len(several)
        for k in range(end - 1, max(end - _MOST_FOOTNOTES, int(several.argmax())), -1):
            numbers = (self.words.kinds[self.codes[k, 1:]] == NUMBER).sum()
            cited = self.words.texts[self.codes[k, 0]].endswith(":") and not numbers
            if several[k] and (self.widths[k] == width or numbers > 1) and not cited:
                break
            apart = self.numbers[k] > self.numbers[k - 1] + 1 and not (several[k] and numbers)
            if self.widths[k] == 1 or apart or _FOOTNOTE.match(next(filter(None, self.texts(k)))):
                end = k
        return end

    def make_rectangular(self) -> None:
        """Refuse lines of unequal length, and drop the columns that are wholly empty."""
        used = self.used
        width = self.width
        if "delimiter" in self.source:
            needed = np.flatnonzero(used[:width]).max(initial=0) + 1
            if (ragged := (self.widths < needed) | self.codes[:, width:].any(axis=1)).any():
                k = int(ragged.argmax())
                sound = int((self.widths == width).argmax())
                raise UnreadableFileError(
                    f"The table is ragged: line {self.numbers[k]} ({self.texts(k)[0][:40]!r}) has "
                    f"{self.widths[k]} fields, but line {self.numbers[sound]} has {width}. Give "
                    "every line the same number, with an empty field for a missing count."
                )
        if not used.all():
            self.codes = self.codes[:, used]


def batch_size(width: int) -> int:
    """How many lines of so many fields to take at once. Few, while that is not yet known."""
    return max(1, min(_BATCH_LINES, _BATCH_FIELDS // width)) if width else _FIRST_LINES


def _batched(lines: Iterable[Line]) -> Iterator[Batch]:
    remaining = iter(lines)
    width = 0
    while batch := list(islice(remaining, batch_size(width))):
        numbers, fields = zip(*batch, strict=True)
        width = max(width, *map(len, fields))
        yield np.array(numbers), fields


def filled_right(groups: list[str]) -> list[str]:
    """A heading over several columns is stated in the first of them only."""
    latest = np.maximum.accumulate([k * bool(group) for k, group in enumerate(groups)])
    return [groups[k] for k in latest]


def _check_distinct(count: int) -> None:
    if count > limits.MAX_DISTINCT_FIELDS:
        raise TableTooLargeError(
            f"The file has more than {limits.MAX_DISTINCT_FIELDS:,} different fields. Remove the "
            "columns that are not needed, or save it as Parquet."
        )
