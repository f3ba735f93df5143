"""A frame while it is being read: what each column is for, and which choices have been made."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from egm_core.arrays import Floats, Mask
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, Frame, key_of
from egm_core.data.reading.hints import hints_for
from egm_core.data.reading.schema import ROLES, ColumnPreview, Decimal, Doubt, ReadOptions, listed
from egm_core.data.reading.words import BLANK, MISSING, NUMBER, TEXT, Words, tidy, values_of
from egm_core.data.records import text_of
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_PREVIEW_COLUMNS = 100  # A wide table may have thousands, and roles go to the first few.
_PREVIEW_LINES = 5  # Enough for a person to see what a column holds.
_PREVIEW_CHARACTERS = 100  # Of a field, so that long texts do not swell the preview.


class NoSuchColumnError(UnreadableFileError):
    """An option names a column that the frame lacks."""


def conditions(where: Iterable[str]) -> dict[str, list[tuple[bool, str]]]:
    """By column: whether a value is wanted, and the value."""
    found = defaultdict(list)
    for condition in where:
        name, _, value = condition.partition("=")
        found[tidy(name.removesuffix("!"))].append((not name.endswith("!"), tidy(value)))
    return dict(found)


def selected(columns: Mapping[str, Column], where: Sequence[str]) -> Mask | None:
    """The lines that meet those conditions that are about these columns, if any are."""
    masks = []
    for name, values in conditions(where).items():
        if column := columns.get(name):
            wanted = [value for is_wanted, value in values if is_wanted]
            unwanted = [value for is_wanted, value in values if not is_wanted]
            masks.append((holding(column, wanted) | (not wanted)) & ~holding(column, unwanted))
            if not np.all(masks, axis=0).any():
                raise UnreadableFileError(
                    f"No line meets `where`. {name!r} holds {quoted(column.coded[0])}."
                )
    return np.all(masks, axis=0) if masks else None


def holding(column: Column, values: Iterable[str]) -> Mask:
    """1 is also 1.0, and true is also TRUE."""
    wanted = set(map(plain, values))
    return column.among(label for label in column.coded[0] if wanted and plain(label) in wanted)


def plain(text: str) -> str:
    """The one spelling of a number or a truth value."""
    if text.lower() in ("true", "false"):
        return text.lower()
    return text if text.isdecimal() else text_of(values_of(text)[0]) or text


def numbers_among(texts: Iterable[str]) -> list[float]:
    return [value for text in texts if not np.isnan(value := values_of(text)[0])]


class Roles:
    """`roles["count"]` gives the columns that have that role, and `free` those that have none."""

    def __init__(self, frame: Frame, options: ReadOptions) -> None:
        self.frame = frame
        self.whole = frame  # As it was before `where` chose among its lines.
        self.options = options
        self.notes = frame.notes
        self.hints = hints_for(options.family)
        self.expected = self.hints.expected
        self.chosen: dict[str, Any] = {}  # Fields of the Reading, beside the roles.
        self._decimal: Decimal | None = options.decimal
        self._roles: dict[Column, str] = {}
        self._numbers = {column: k for k, column in enumerate(frame.columns, 1)}
        self._by_name = defaultdict(list)
        for column in frame.columns:
            self._by_name[column.name].append(column)
        self._starts = [
            [column.text(k)[:_PREVIEW_CHARACTERS] for k in range(len(frame.lines))[:_PREVIEW_LINES]]
            for column in frame.columns[:_PREVIEW_COLUMNS]
        ]
        for words in {column.words for column in frame.columns if column.words}:
            self.mark_missing(words)

    def mark_missing(self, words: Words) -> None:
        words.mark(self.options.missing, MISSING)
        words.mark(self.options.not_missing, TEXT)

    def given(self, option: str) -> list[Column]:
        """The columns that an option names."""
        return [self.find(name, option) for name in listed(getattr(self.options, option))]

    def within(self, frame: Frame, columns: Sequence[Column]) -> list[Column]:
        """These columns as a copy of the frame has them."""
        return [frame.columns[self._numbers[column] - 1] for column in columns]

    def take_given(self) -> None:
        """The roles and the conditions that the options name."""
        options = self.options
        for role in ROLES:
            self.assign(role, *self.given(role))
        self.assign("covariates", *self.given("factors"), *self.given("log_covariates"))
        tested = {name: self.find(name, "where") for name in conditions(options.where)}
        if (kept := selected(tested, options.where)) is not None:
            self.whole = self.frame.copy()
            self.frame.keep(kept)
            self.assign(
                "ignore",
                *(
                    column
                    for column in self.free
                    if column in tested.values() and column.is_constant
                ),
            )

    def find(self, name: str, option: str) -> Column:
        """The column that an option names: exactly, by its number, or but for case and spaces."""
        columns = self.frame.columns
        found = self._by_name.get(name) or self._by_name.get(tidy(name))
        if not found and (number := re.fullmatch("#?([1-9][0-9]{0,8})", name)):
            found = columns[int(number[1]) - 1 : int(number[1])]
        found = found or [column for column in columns if column.key == key_of(name) != ""]
        if len(found) > 1:
            raise UnreadableFileError(
                f"`{option}` names {name!r}, and {len(found)} columns are called that. Give the "
                "number of one, from 1."
            )
        if not found:
            raise NoSuchColumnError(
                f"`{option}` names {name[:100]!r}, but there is no such column. There are "
                f"{self.show(columns, 30)}."
            )
        return found[0]

    def assign(self, role: str, *columns: Column) -> None:
        for column in columns:
            if (other := self._roles.setdefault(column, role)) != role:
                raise UnreadableFileError(
                    f"{self.show([column])} is named both by `{other}` and by `{role}`. Remove one."
                )

    def withdraw(self, column: Column) -> None:
        """Leave out a column that proved unfit for the role that its name suggested."""
        self._roles[column] = "ignore"

    def skip(self, columns: Sequence[Column]) -> None:
        if columns:
            self.assign("ignore", *columns)
            self.note("columns_skipped", f"Columns not read: {self.show(columns, 20)}.")

    def skip_lines(self, lines: Mask, cause: str, code: str = "lines_skipped") -> None:
        if lines.all():
            raise UnreadableFileError(f"Every line {cause}, so there is nothing to fit.")
        if lines.any():
            first = self.frame.place(int(lines.argmax()))
            more = int(lines.sum()) - 1
            self.note(
                code, f"{first} {cause}, and was skipped{f', with {more:,} more' * (more > 0)}."
            )
            self.frame.keep(~lines)

    def __getitem__(self, role: str) -> list[Column]:
        return [column for column, assigned in self._roles.items() if assigned == role]

    @property
    def free(self) -> list[Column]:
        return [column for column in self.frame.columns if column not in self._roles]

    def named(self, pattern: re.Pattern[str]) -> list[Column]:
        """The free columns whose keys match."""
        return [column for column in self.free if pattern.fullmatch(column.key)]

    def pairs(self, sides: names.Sides) -> list[tuple[Column, Column, str]]:
        """Columns whose names differ only in a side, and what their names share."""
        columns = [column for column in self.frame.columns if self._roles.get(column) != "ignore"]
        found = names.pairs([column.key for column in columns if self.frame.named], sides)
        return list(dict.fromkeys((columns[i], columns[j], stem) for i, j, stem, _ in found))

    def name_of(self, column: Column) -> str:
        """As an option would name it."""
        if column.name and len(self._by_name[column.name]) == 1:
            return column.name
        number = str(self._numbers[column])
        return f"#{number}" if number in self._by_name else number

    def names_of(self, columns: Sequence[Column]) -> list[str]:
        return list(map(self.name_of, columns))

    def show(self, columns: Sequence[Column], most: int = 8) -> str:
        return quoted([self.name_of(column)[:100] for column in columns], most)

    def note(self, code: str, message: str) -> None:
        self.notes.append(Note(code=code, message=message))

    def doubt(
        self,
        message: str,
        columns: Sequence[Column],
        *remedies: dict[str, Any],
        line: int | None = None,
    ) -> UnreadableFileError:
        """An error about these columns. Each remedy is options that settle it, likeliest first."""
        doubt = Doubt(message=message, columns=self.names_of(columns), remedies=list(remedies))
        if line is not None:
            doubt.line = int(self.frame.lines[line])
            shown = self.frame.columns[:_PREVIEW_COLUMNS]
            doubt.values = [column.text(line)[:_PREVIEW_CHARACTERS] for column in shown]
        error = UnreadableFileError(message)
        error.doubts = [doubt]
        return error

    def fault(
        self, column: Column, line: int, cause: str, *remedies: dict[str, Any], lead: str = ""
    ) -> UnreadableFileError:
        """An error that quotes the field. `cause` follows the word "which"."""
        row = "".join(f" (row {column.text(line)[:40]!r})" for column in self["id"][-1:])
        message = (
            f"{lead}{self.frame.place(line)}{row}, column {self.show([column])} holds "
            f"{column.text(line)[:40]!r}, which {cause}."
        )
        return self.doubt(message, [column], *remedies, line=line)

    def lenient_numbers(self, marked_as: Sequence[Column]) -> Callable[[Sequence[Column]], Floats]:
        """As `numbers`, but text is NaN. The decimal mark is the one that suits these columns."""
        mark = int(self._mark(marked_as) == "comma")
        codes = numbers_among(self.options.missing)

        def values_in(columns: Sequence[Column]) -> Floats:
            values = np.empty((len(columns), len((columns or self.frame.columns)[0].cells)))
            for numbers, column in zip(values, columns, strict=True):
                cells = column.cells
                numbers[:] = column.words.values[mark][cells] if column.words else cells
            if codes:
                values[np.isin(values, codes)] = np.nan
            return values

        return values_in

    def numbers(self, columns: Sequence[Column], *, blank: float = np.nan) -> Floats:
        """(columns, lines), under the one decimal mark that suits them all. NaN is missing."""
        values = self.lenient_numbers(columns)(columns)
        for numbers, column in zip(values, columns, strict=True):
            if not np.isnan(numbers).any():
                continue
            kinds = column.kinds()
            if column.words:
                read = column.words.values[int(self._decimal == "comma"), column.cells]
                if (bad := np.isnan(read) & (kinds >= NUMBER)).any():
                    raise self._no_number(column, int(bad.argmax()))
            numbers[kinds == BLANK] = blank
        return values

    def _no_number(self, column: Column, line: int) -> UnreadableFileError:
        if column.kinds()[line] == NUMBER:
            cause = f"is not a number with a decimal {self._decimal or 'point'}. Correct it"
            return self.fault(column, line, f"{cause}, or set `decimal`")
        has_numbers = any(other.kinds(slice(line, line + 1))[0] == NUMBER for other in self.free)
        if self["id"] and len(self.free) > 1 and not has_numbers and column.text(line)[-1] == "%":
            condition = f"{self.name_of(self['id'][-1])}!={self['id'][-1].text(line)}"
            cause = f"is not a count. Leave the line out by setting `where` to {condition[:200]!r}"
            return self.fault(column, line, cause, {"where": [condition]})
        cause = "is not a number. Correct it, or list it in `missing` if it means that"
        if not any(map(str.isalnum, column.text(line))):
            cause = "is not a number. Write 0 if it means none, or list it in `missing` if unknown"
        is_word = not any(map(str.isdecimal, column.text(line)))
        remedies = [{"missing": [column.text(line)]}] * is_word
        if is_word and column in self.free and len(self.free) > 2:
            cause += ". If the column holds labels, give it the role `ignore`"
            has_other_words = len(np.unique(column.cells[column.kinds() == TEXT])) > 1
            remedies.insert(0 if has_other_words else 1, {"ignore": [self.name_of(column)]})
        return self.fault(column, line, cause, *remedies)

    def _mark(self, columns: Sequence[Column]) -> Decimal:
        """The mark under which more of the fields are numbers. Once settled, it holds for all."""
        used: dict[Words, Mask] = {}
        for column in columns:
            if column.words and column.words.depend_on_mark and not self._decimal:
                if column.words not in used:
                    used[column.words] = np.zeros(len(column.words.texts), dtype=bool)
                used[column.words][column.cells] = True
        point, comma = np.hstack(
            [np.empty((2, 0)), *(words.values[:, k] for words, k in used.items())]
        )
        if lead := np.isnan(comma).sum() - np.isnan(point).sum():
            self._decimal = "point" if lead > 0 else "comma"
        # Where the comma is the decimal mark, spreadsheets do not use it between fields.
        plain = (
            self.frame.source.get("delimiter") == "," or self.frame.source.get("format") == "json"
        )
        if not (self._decimal or plain) and ((point < comma) | (point > comma)).any():
            self._refuse_either_mark(columns)
        if any(column.words for column in columns):
            self.chosen["decimal"] = self._decimal or "point"
        return self._decimal or "point"

    def _refuse_either_mark(self, columns: Sequence[Column]) -> None:
        for column in columns:
            point, comma = column.words.values[:, column.cells] if column.words else np.ones((2, 1))
            if (differ := (point < comma) | (point > comma)).any():
                k = int(differ.argmax())
                raise self.doubt(
                    f"{self.frame.place(k)} holds {column.text(k)!r}, which may mean {point[k]:g} "
                    f"or {comma[k]:g}. Set `decimal` to 'point' or 'comma'.",
                    [column],
                    *({"decimal": "point"}, {"decimal": "comma"}),
                    line=k,
                )

    def account(self) -> dict[str, Any]:
        """Fields of the Reading."""
        roles = {role: [self.name_of(column) for column in self[role]] for role in ROLES}
        preview = [
            ColumnPreview(
                name=self.name_of(column)[:1_000],
                role=self._roles.get(column),
                holds="text" if column.holds_text else "numbers",
                values=values,
            )
            for column, values in zip(self.frame.columns, self._starts, strict=False)
        ]
        return self.frame.source | roles | self.chosen | {"preview": preview, "notes": self.notes}
