"""Lines of text fields, and where among them the table is."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple, Self

import numpy as np

from egm_core.arrays import Indices, Mask
from egm_core.data import checks
from egm_core.data.reading.frame import SAMPLE_LINES, Column, check_fields
from egm_core.data.reading.words import NUMBER, TEXT, Words
from egm_core.schema import limits
from egm_core.schema.base import Note
from egm_core.schema.errors import TableTooLargeError, UnreadableFileError, quoted

Line = tuple[int, list[str]]  # Its number in the file, and its fields.

_MOST_FOOTNOTES = 100
_FOOTNOTE = re.compile(
    r"[*†#]|(sources?|notes?|quelle|fuente|fonte)\b|.*: |(\S+ ){2}|n ?=|[a-z]\. ", re.I
)


class Fields(NamedTuple):
    """Those of all lines, one after another."""

    texts: list[str]  # They all differ, and the first is empty.
    codes: Indices  # Each field's position among the texts.
    numbers: Indices  # Each line's number in the file.
    widths: Indices  # And how many fields it has.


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
        return cls.of_fields(_fields_of(lines), source, notes)

    @classmethod
    def of_fields(cls, fields: Fields, source: dict[str, Any], notes: list[Note]) -> Self:
        words, tidied = Words.tidied(fields.texts)
        widest = int(fields.widths.max(initial=1))
        check_fields(len(fields.widths) * widest)
        checks.check_size(min(len(fields.widths), limits.MAX_LABELS), widest - 1, 0)
        codes = _padded(tidied[fields.codes], fields.widths, widest)
        grid = cls(codes, words, fields.numbers, fields.widths, source, list(notes))
        grid.keep(np.asarray(codes.any(axis=1)))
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
        cells = self.codes[start:].T
        return [Column(name, codes, self.words) for name, codes in zip(names, cells, strict=True)]

    def keep(self, lines: Mask | slice) -> None:
        if isinstance(lines, np.ndarray) and lines.all():
            return
        self.codes = np.asfortranarray(self.codes[lines])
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
        if not (several := filled.sum(axis=1, dtype=np.int32) > 1).any():
            raise UnreadableFileError(
                "The file holds no table: no line has two fields. Separate them with commas, "
                "semicolons or tabs, or set `delimiter`."
            )
        if self.source.get("delimiter") == " ":  # Spaces at the end of a line part no fields.
            self.widths = filled.shape[1] - filled[:, ::-1].argmax(axis=1)
        first = int(several.argmax())
        width = self.width
        first -= self._is_below_a_lone_name(first)
        comments = self.widths != width
        firsts = self.codes[comments, 0].tolist()
        comments[comments] = [self.words.texts[code].startswith("#") for code in firsts]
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
            if not several[k] and self.widths[k] == width and self._is_a_lone_answer(k, several):
                break
            apart = self.numbers[k] > self.numbers[k - 1] + 1 and not (several[k] and numbers)
            if self.widths[k] == 1 or apart or _FOOTNOTE.match(next(filter(None, self.texts(k)))):
                end = k
        return end

    def _is_a_lone_answer(self, line: int, several: Mask) -> bool:
        """Its one value is also in that column of the table, as a note's is not."""
        column = int(self.codes[line].argmax())
        below_header = self.codes[several, column][1:]
        return bool((below_header == self.codes[line, column]).any())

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
            self.codes = self.codes.T[used].T


def _padded(codes: Indices, widths: Indices, widest: int) -> Indices:
    """(lines, fields), stored column by column, as it will be used."""
    if len(codes) == len(widths) * widest:
        return np.asfortranarray(codes.reshape(-1, widest))
    padded = np.zeros((len(widths), widest), dtype=np.int32, order="F")
    padded[np.arange(widest) < widths[:, None]] = codes
    return padded


def _fields_of(lines: Iterable[Line]) -> Fields:
    positions: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    codes, numbers, widths = array("i"), array("i"), array("i")
    for number, fields in lines:
        if fields:
            codes.extend(map(positions.__getitem__, fields))
            numbers.append(number)
            widths.append(len(fields))
            check_fields(len(codes))
            check_distinct(len(positions))
    return Fields(list(positions), np.asarray(codes), np.asarray(numbers), np.asarray(widths))


def filled_right(groups: list[str]) -> list[str]:
    """A heading over several columns is stated in the first of them only."""
    latest = np.maximum.accumulate([k * bool(group) for k, group in enumerate(groups)])
    return [groups[k] for k in latest]


def check_distinct(count: int) -> None:
    if count > limits.MAX_DISTINCT_FIELDS:
        raise TableTooLargeError(
            f"The file has more than {limits.MAX_DISTINCT_FIELDS:,} different fields. Remove the "
            "columns that are not needed, or save it as Parquet."
        )
