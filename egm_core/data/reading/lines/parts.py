"""The role `by`: a frame's lines in parts, each of which is read as a table of its own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from egm_core.arrays import Indices
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.frame import Column, Frame, first_seen, joined
from egm_core.data.reading.layouts import outline
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.lines import frames
from egm_core.data.reading.lines.kept import Lines
from egm_core.data.reading.reader import read_opened
from egm_core.data.reading.schema import Reading, ReadOptions, listed
from egm_core.data.reading.words import BLANK
from egm_core.data.table import Table
from egm_core.schema import limits
from egm_core.schema.errors import UnreadableFileError

PartValue = str | int | float


def with_changes(options: ReadOptions, **changes: Any) -> ReadOptions:
    return ReadOptions(
        **{name: getattr(options, name) for name in ReadOptions.model_fields} | changes
    )


def roles_on_copy(frame: Frame, options: ReadOptions) -> Roles:
    """Under the options, with any that the frame's format implies."""
    if isinstance(frame, StatedFrame):
        options = frame.completed(options)
    return Roles(frames.copied(frame), options)


@dataclass(frozen=True)
class Parts:
    """They are numbered from 0, in order of first appearance."""

    frame: Frame  # The lines that `where` leaves, in the file's order.
    options: ReadOptions  # For one part: no `by`, whose columns are ignored, and no `where`.
    by: dict[str, Column]
    part_of_line: Indices

    @classmethod
    def of(cls, lines: Lines) -> Self:
        roles = roles_on_copy(lines.frame, lines.options)
        frame = roles.frame
        by = _by_columns(roles)
        if not frame.typed and _may_be_outline(roles):
            outline.fill_down(roles)
        roles.assign("by", *by)
        roles.take_given()
        _check_values(roles, by)
        ignored = [roles.name_of(column) for column in by + roles["ignore"]]
        changes = lines.conventions | {"by": None, "where": [], "ignore": ignored}
        return cls(
            frame,
            with_changes(lines.options, **changes),
            {roles.name_of(column): column for column in by},
            joined(by)[1],
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def sizes(self) -> Indices:
        """Each part's number of lines."""
        return np.bincount(self.part_of_line)

    @cached_property
    def first_lines(self) -> Indices:
        return first_seen(self.part_of_line)[0]

    @cached_property
    def values(self) -> dict[str, list[PartValue]]:
        """For each column of `by`, each part's. It is a number only where the format has types."""
        return {name: _values(column, self.first_lines) for name, column in self.by.items()}

    def name(self, part: int) -> str:
        """For a message."""
        line = int(self.first_lines[part])
        return ", ".join(f"{name} {one.text(line)[:100]!r}" for name, one in self.by.items())

    @cached_property
    def _index(self) -> tuple[Indices, Indices]:
        """The lines part by part, and where each part begins among them."""
        return np.argsort(self.part_of_line, kind="stable"), np.append(0, np.cumsum(self.sizes))

    def lines_of(self, first: int, stop: int) -> Indices:
        """Those of the parts from `first` up to `stop`, part by part."""
        order, starts = self._index
        return order[starts[first] : starts[stop]]

    def read(self, part: int) -> tuple[Table, Reading]:
        return read_opened(frames.taken(self.frame, self.lines_of(part, part + 1)), self.options)

    def table(self, part: int) -> Table:
        return self.read(part)[0]

    def some(self, first: int, stop: int) -> Self:
        """Just these parts, numbered from 0 again. It is small enough to send to a process."""
        lines = self.lines_of(first, stop)
        frame = frames.taken(self.frame, lines)
        by = {name: frame.columns[self.frame.columns.index(one)] for name, one in self.by.items()}
        return replace(self, frame=frame, by=by, part_of_line=self.part_of_line[lines] - first)


def _by_columns(roles: Roles) -> list[Column]:
    if not (len(roles.frame.lines) and roles.frame.columns):
        raise UnreadableFileError("The table has no lines, so `by` has nothing to split.")
    found = list(dict.fromkeys(roles.find(name, "by") for name in listed(roles.options.by)))
    if len(found) > limits.MAX_BY_COLUMNS:
        raise UnreadableFileError(f"Name at most {limits.MAX_BY_COLUMNS} columns in `by`.")
    return found


def _may_be_outline(roles: Roles) -> bool:
    """In a list of cases, a blank is never the label above it."""
    return not {roles.expected, roles.options.layout} & {"records", "contests", "rankings"}


def _check_values(roles: Roles, by: list[Column]) -> None:
    """A line with no value belongs to no part."""
    if roles.options.totals != "keep":
        roles.skip_lines(outline.total_lines(by + roles.free[:1]), "is a total", "total_dropped")
    for column in by:
        blank = column.kinds() == BLANK
        if blank.any() and roles.options.blank != "missing":
            cause = (
                "names no part for `by`. Fill it in, or set `blank` to 'missing' to skip such lines"
            )
            raise roles.fault(column, int(blank.argmax()), cause)
        roles.skip_lines(blank, "names no part")
        labels, which = column.coded
        is_long = np.array([len(label) > limits.MAX_LABEL_LENGTH for label in labels])
        if is_long.any():
            cause = f"is past the {limits.MAX_LABEL_LENGTH:,} characters of `by`. Shorten it"
            raise roles.fault(column, int(is_long[which].argmax()), cause)


def _values(column: Column, lines: Indices) -> list[PartValue]:
    cells = column.cells[lines]
    # JSON's readers lose the last digits of a larger number, and two parts could become one.
    if column.words or not (np.abs(cells) <= 2**53).all():
        return list(map(column.text, lines.tolist()))
    values: list[PartValue] = (cells if (cells % 1).any() else cells.astype(np.int64)).tolist()
    return values
