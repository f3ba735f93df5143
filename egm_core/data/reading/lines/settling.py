"""Settle the columns' roles once, so that every part and every later file is read alike."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from egm_core.data.reading import names
from egm_core.data.reading.frame import Frame
from egm_core.data.reading.layouts.roles import Roles, conditions
from egm_core.data.reading.lines import frames
from egm_core.data.reading.lines.kept import Lines
from egm_core.data.reading.lines.parts import Parts, roles_on_copy, with_changes
from egm_core.data.reading.lines.pooling import Pooled, pooled
from egm_core.data.reading.reader import read_opened
from egm_core.data.reading.schema import ROLES, Reading, ReadOptions, listed
from egm_core.data.reading.words import is_number
from egm_core.data.records import answers_of
from egm_core.data.table import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import EgmError, TableTooLargeError

SETTLED = (*ROLES, "layout", "row_labels")  # The options that say what each column is for.

_TRIED_PARTS = 8  # Of the largest, and again of those that are spread over the file.
_DECISIVE_LINES = 1_000  # So many do not look like an id or a sum by chance.
_OUTCOMES = ("first_won", "second_won", "tie")
_MOST_CODES = 100  # Numbers among the answers. With more, none looks like a code for missing.
_FROM_ANY_COLUMN = ("total_dropped", "labels_filled")  # Notes that an ignored one may have led to.


class Settled(NamedTuple):
    table: Table  # With `by`, of all the parts together.
    reading: Reading
    lines: Lines
    parts: Parts | None = None


def settle(frame: Frame, options: ReadOptions, most_parts: int | None = None) -> Settled:
    """Read a frame, and keep what it takes to read it again."""
    if options.by:
        return _settle_parts(frame, options, most_parts)
    table, reading = read_opened(frames.copied(frame), options)
    return Settled(table, reading, _kept(frame, options, reading, {}))


def _roles_of(reading: Reading) -> dict[str, Any]:
    return {name: getattr(reading, name) for name in SETTLED}


def unread_columns(frame: Frame, options: ReadOptions) -> set[int]:
    """The positions of those that are ignored, and that no condition looks at."""
    roles = roles_on_copy(frame, options)
    unread = {roles.find(name, "ignore") for name in options.ignore}
    unread -= {roles.find(name, "where") for name in conditions(options.where)}
    return {k for k, column in enumerate(roles.frame.columns) if column in unread}


def _kept(frame: Frame, given: ReadOptions, reading: Reading, conventions: dict[str, Any]) -> Lines:
    """Columns that are not read are emptied, since they may be large or private."""
    options = with_changes(given, **_roles_of(reading), by=reading.by)
    if not any(note.code in _FROM_ANY_COLUMN for note in reading.notes):
        frame = frames.emptied(frame, unread_columns(frame, options))
    return Lines(frames.taken(frame), options, conventions)


def _settle_parts(frame: Frame, options: ReadOptions, most_parts: int | None) -> Settled:
    parts = Parts.of(Lines(frame, options, {}))
    if most_parts and len(parts) > most_parts:
        raise TableTooLargeError(
            f"`by` makes {len(parts):,} parts, and the limit is {most_parts:,}. Split by fewer "
            "columns, or choose some of the parts with `where`."
        )
    guessed = _guessed(parts)
    parts = replace(parts, options=with_changes(parts.options, **_roles_of(guessed)))
    whole = pooled(parts)
    conventions = _conventions(parts, whole)
    reading = _account(parts, options, guessed, whole)
    parts = replace(parts, options=with_changes(parts.options, **conventions))
    return Settled(whole.table, reading, _kept(frame, options, reading, conventions), parts)


def _guessed(parts: Parts) -> Reading:
    """From the largest parts that can be read. They vote, since a small one may mislead by chance.

    The whole cannot tell: an id or a row's label repeats there, and so looks like neither.
    """
    refusals = []
    readings: dict[str, Reading] = {}
    votes: Counter[str] = Counter()  # Lines, for each choice of roles.
    for part in _telling_parts(parts):
        try:
            reading = parts.read(part)[1]
        except EgmError as error:
            refusals.append((part, error))
            continue
        choice = repr(_roles_of(reading))
        readings.setdefault(choice, reading)
        votes[choice] += int(parts.sizes[part])
        if votes[choice] >= _DECISIVE_LINES:
            break
    if votes:
        return readings[votes.most_common(1)[0][0]]
    # The whole may show who plays whom, or which way round dates are, where no part does.
    with suppress(EgmError):
        reading = read_opened(frames.copied(parts.frame), parts.options)[1]
        if reading.layout in ("contests", "rankings") or parts.options.row:
            return reading
    part, first = refusals[0]
    first.args = (f"In the part with {parts.name(part)}: {first}",)
    raise first


def _telling_parts(parts: Parts) -> Iterator[int]:
    largest = np.argsort(-parts.sizes, kind="stable")[:_TRIED_PARTS]
    spread = np.linspace(0, len(parts) - 1, _TRIED_PARTS).astype(int)
    return iter(dict.fromkeys([*largest.tolist(), *spread.tolist()]))


def _conventions(parts: Parts, whole: Pooled) -> dict[str, Any]:
    """What the whole shows of how values are written. A small part could take them otherwise."""
    reading = whole.reading
    roles = roles_on_copy(parts.frame, parts.options)
    roles.take_given()
    found: dict[str, Any] = {
        "decimal": reading.decimal,
        "date_format": reading.date_format,
        "blank": reading.blank,
        "factors": [
            *parts.options.factors,
            *(roles.name_of(column) for column in roles["covariates"] if column.holds_text),
        ],
    }
    outcomes = {name: getattr(reading, name) for name in _OUTCOMES}
    named = {value for values in outcomes.values() for value in listed(values)}
    # Once outcomes are named, one that is not is refused, as a share of 0.3 would be.
    if not any(is_number(text) for one in roles["outcome"] for text in {*one.coded[0]} - named):
        found |= outcomes
    if whole.n_parts > len(parts) / 2:
        found |= _cleared_doubts(roles, whole)
    return {name: value for name, value in found.items() if value not in (None, [])}


def _cleared_doubts(roles: Roles, whole: Pooled) -> dict[str, Any]:
    """What is plainly not so in the whole, though a small part may look like it by chance."""
    options = roles.options
    table = whole.table
    found: dict[str, Any] = {}
    has_totals = any(note.code == "total_dropped" for note in whole.reading.notes)
    sides = roles["row"] + roles["column"] + (roles["id"] or roles.free[:1])
    has_totals |= any(column.matches(names.ANY_TOTAL).any() for column in sides)
    if options.layout in ("long", "records") and not (has_totals or options.totals):
        found["totals"] = "keep"
    if roles.expected == "edges" and table.rows == table.columns and options.two_mode is None:
        found["two_mode"] = False
    if table.form == "records":
        numbers = sorted(filter(is_number, set(answers_of(table))))
        if len(numbers) <= _MOST_CODES:
            found["not_missing"] = [*options.not_missing, *numbers]
    return found


def _account(parts: Parts, given: ReadOptions, guessed: Reading, whole: Pooled) -> Reading:
    """The whole's reading, under the roles of a part."""
    by = list(parts.by)
    told = {note.code for note in whole.reading.notes}
    notes = [note for note in guessed.notes if note.code not in told] + whole.reading.notes
    if whole.n_parts < len(parts):
        message = (
            f"The shape, the labels and the total are those of {whole.n_parts:,} of the "
            f"{len(parts):,} parts, because not all can be read together. A part that cannot be "
            "read fails alone when it is fitted."
        )
        notes.append(Note(code="parts_left_out", message=message))
    preview = [
        column.model_copy(update={"role": "by" if column.name in by else of_part.role})
        for column, of_part in zip(whole.reading.preview, guessed.preview, strict=True)
    ]
    changes = _roles_of(guessed) | {
        "by": by[0] if len(by) == 1 else by,
        "ignore": [name for name in guessed.ignore if name not in by],
        "where": given.where,
        "factors": given.factors,
        "preview": preview,
        "notes": notes,
    }
    return whole.reading.model_copy(update=changes)
