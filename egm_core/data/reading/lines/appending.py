"""New lines under those of an earlier upload, as if the two had been one file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from egm_core.data.reading.frame import Column, Frame, first_seen, identify, joined, key_of
from egm_core.data.reading.lines import frames
from egm_core.data.reading.lines.kept import Lines
from egm_core.data.reading.lines.parts import roles_on_copy, with_changes
from egm_core.data.reading.lines.settling import SETTLED, unread_columns
from egm_core.data.reading.schema import Reading, ReadOptions, listed
from egm_core.schema.errors import EgmError, UnreadableFileError, quoted

# These say how one file is opened, and the next may differ.
_OF_ONE_FILE = ("delimiter", "encoding", "header", "header_lines", "sheet")

Opener = Callable[[ReadOptions], Frame]  # The new file's lines, under these options.


def appended(
    earlier: Lines, reading: Reading, open_new: Opener, given: ReadOptions
) -> tuple[Frame, ReadOptions]:
    """The lines of both, and the options that read them. `reading` is the earlier upload's."""
    changes = given.model_dump(exclude_defaults=True)
    _check_roles(reading, changes)
    options = with_changes(earlier.options, **changes)
    new = _matched_file(earlier, reading, open_new, changes)
    both = frames.stacked(earlier.frame, new, decimal_comma=reading.decimal == "comma")
    _check_cases_are_new(both, options, len(earlier.frame.lines))
    return both, options


def _check_roles(reading: Reading, changes: dict[str, Any]) -> None:
    """Roles may be repeated, but not changed. Those that are repeated leave `changes`."""
    for name in (*SETTLED, "by", "where", "transpose"):
        if name not in changes:
            continue
        stated = {key_of(str(value)) for value in listed(changes.pop(name))}
        settled = listed(bool(reading.transpose) if name == "transpose" else getattr(reading, name))
        if not stated <= {key_of(str(value)) for value in settled}:
            raise UnreadableFileError(
                f"With `append_to`, the lines are read with that table's roles, and its `{name}` "
                f"is {quoted(settled) or 'not set'}. Leave `{name}` out."
            )


def _matched_file(
    earlier: Lines, reading: Reading, open_new: Opener, changes: dict[str, Any]
) -> Frame:
    """With the earlier columns, in their order. The first way of opening it that has them wins."""
    refusals = []
    for options in _ways_to_open(earlier.options, reading, changes):
        try:
            return _matched(earlier, open_new(options))
        except EgmError as error:
            refusals.append(error)
    raise refusals[0]


def _ways_to_open(
    earlier: ReadOptions, reading: Reading, changes: dict[str, Any]
) -> Iterator[ReadOptions]:
    """A few lines are too few to guess from, so the earlier file's way comes first."""
    alike = with_changes(earlier, delimiter=reading.delimiter, header=reading.header)
    unknown = {name: None for name in _OF_ONE_FILE if name in ReadOptions.model_fields}
    afresh = with_changes(earlier, **unknown | {"header": reading.header})
    for options in (alike, afresh):
        yield with_changes(options, **changes)


def _matched(earlier: Lines, new: Frame) -> Frame:
    frame = earlier.frame
    if not len(new.lines):
        raise UnreadableFileError("The file has no lines, so there is nothing to append.")
    unread = unread_columns(frame, earlier.options)
    found = _counterparts(frame, new)
    pairs = list(zip(frame.columns, found, strict=True))
    lacking = [
        column.name[:100] or str(k + 1)
        for k, (column, other) in enumerate(pairs)
        if not (other or k in unread)
    ]
    if lacking:
        there = quoted([column.name[:100] for column in new.columns], 20)
        raise UnreadableFileError(
            f"The new lines lack {quoted(lacking)}, which the table in `append_to` has. They "
            f"have {there}. Give them its header, or set `header` to false if they have none."
        )
    known = set(found)
    extra = [column.name[:100] for column in new.columns if column not in known]
    is_list = earlier.options.layout in ("long", "pairs", "contests") or earlier.options.row
    if extra and not is_list:
        raise UnreadableFileError(
            f"The new lines have {quoted(extra)}, which the table in `append_to` lacks. Remove "
            "them, or upload all the lines as a new table."
        )
    matched = [other or frames.empty_column(column.name, len(new.lines)) for column, other in pairs]
    return replace(new, columns=matched)


def _counterparts(frame: Frame, new: Frame) -> list[Column | None]:
    """For each of the frame's columns, the new one of its name. Without names, of its place."""
    names = [column.name for column in frame.columns]
    by_place = not (frame.named and new.named)
    if by_place and len(new.columns) != len(names):
        raise UnreadableFileError(
            f"The new lines have {len(new.columns)} fields, and those of the table in `append_to` "
            f"have {len(names)}. Give them the same columns."
        )
    if by_place or names == [column.name for column in new.columns]:
        return list(new.columns)
    unused = list(new.columns)
    found: list[Column | None] = [None] * len(names)
    for spelling in (str, key_of):  # Exactly, and then but for case and spaces.
        waiting: dict[str, list[Column]] = {}
        for column in unused:
            waiting.setdefault(spelling(column.name), []).append(column)
        for k, name in enumerate(names):
            if not found[k] and (alike := waiting.get(spelling(name))):
                found[k] = alike.pop(0)
        unused = [column for left in waiting.values() for column in left]
    return found


def _check_cases_are_new(both: Frame, options: ReadOptions, n_earlier: int) -> None:
    """Refuse rows that the table has already, as a file that is sent twice would bring."""
    if options.layout not in ("records", "wide"):
        return
    is_new = Column("", np.arange(len(both.lines)) >= n_earlier)
    roles = roles_on_copy(both, options)
    roles.frame.row_numbers = is_new  # So that it follows the lines through `where`.
    roles.take_given()
    if not (cases := roles["id"] or roles["row"]):
        return
    by = [roles.find(name, "by") for name in listed(options.by)]
    keys = by + cases + roles["column"] + roles["time"]
    if identify(keys):
        return
    firsts, which = first_seen(joined(keys)[1])
    repeats = np.flatnonzero(is_new.cells & ~is_new.cells[firsts[which]])
    labels, case_of_line = joined(cases)
    names = list(dict.fromkeys(labels[k][:100] for k in case_of_line[repeats].tolist()))
    if names and any(names):
        what = "these answers of" if roles["row"] else "the rows"
        raise UnreadableFileError(
            f"The table in `append_to` already has {what} {quoted(names, 20)}, first on "
            f"{roles.frame.place(int(repeats[0])).lower()} of the new lines. Remove them, or give "
            "them ids of their own."
        )
