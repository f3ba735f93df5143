"""A file or a frame of new rows or columns, read as the fitted one was.

A few lines cannot show which column is which, so the fit's choices hold wherever they can.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading.formats.opening import Opened
from egm_core.data.reading.formats.unpacking import MOST_BYTES
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.layouts import row_labels
from egm_core.data.reading.layouts.covariates import covariates_in
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.reader import open_data, read_opened
from egm_core.data.reading.schema import ROLES, Reading, ReadOptions, listed
from egm_core.data.table import Table
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError
from egm_core.schema.validation import validated

Choices = dict[str, Any]  # Fields of `ReadOptions`.

# These describe one file, or which of its lines and nodes were wanted.
_OF_ONE_FILE = (
    *("delimiter", "encoding", "decimal", "sheet", "sheets_as_layers", "header_lines"),
    *("where", "nodes", "totals"),
)
_OF_ITS_SHAPE = ("layout", "row_labels", "blank", "absent", "answer_order")
_NAMING_COLUMNS = (*ROLES, "by", "factors", "log_covariates")
_OF_A_LIST = ("row", "column", "answer", "count", "layer")  # A list is alike if it has them all.


class FitsReading(NamedTuple):
    """What a fit can tell of how its new lines are to be read."""

    choices: Choices  # Those that were made for its own file, if it came from one.
    knows: Callable[[Sequence[str]], Mask]  # Which of some headings are its columns or variables.
    layout_of: Callable[[Sequence[str]], str]  # Of a file with those, if it came from no file.


def choices_of(reading: Reading | None) -> Choices:
    if not reading or reading.format == "egm":
        return {}
    return reading.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)


def read_new_lines(
    data: Any, fitted: FitsReading, given: Choices, most_bytes: int = MOST_BYTES
) -> tuple[Table, list[Note]]:
    """`given` override the fit's choices. With what the reader has to say of the file."""
    inherited = {name: value for name, value in fitted.choices.items() if name not in _OF_ONE_FILE}
    of_opening = {name: inherited[name] for name in ("header", "matrix") if name in inherited}
    opened = open_data(data, validated(ReadOptions, of_opening | given), most_bytes)
    choices = _suited(opened, inherited, fitted, given)
    options: ReadOptions = validated(ReadOptions, choices | given)
    if isinstance(opened, Frame) and options.covariates and (cases := _cases(opened, options)):
        return cases, opened.notes
    table, reading = read_opened(opened, options)
    return table, reading.notes


def _suited(opened: Opened, inherited: Choices, fitted: FitsReading, given: Choices) -> Choices:
    """Those of the fit's choices that hold for this file."""
    if isinstance(opened, bytes):  # A table that egm saved whole.
        return {}
    if isinstance(opened, Frame):
        return _for_columns(opened, inherited, fitted, given)
    without_columns = ("transpose", "absent", "missing", "matrix", "taxon_rank")
    of_its_own = () if inherited.get("id") or inherited.get("row") else ("covariates", "factors")
    return {name: inherited[name] for name in (*without_columns, *of_its_own) if name in inherited}


def _for_columns(frame: Frame, inherited: Choices, fitted: FitsReading, given: Choices) -> Choices:
    finder = Roles(frame, ReadOptions())
    headings = [column.name for column in frame.columns]
    is_known = dict(zip(frame.columns, fitted.knows(headings), strict=True))
    taken = {_found(finder, name) for role in ROLES for name in listed(given.get(role))}

    def present(role: str) -> list[str]:
        """Its columns that the file has. A number must not name one of the fit's own."""
        found = {name: _found(finder, name) for name in listed(inherited.get(role))}
        may_be_known = role not in ("id", "ignore") or not frame.named
        return [
            name
            for name, column in found.items()
            if column and column not in taken and (may_be_known or not is_known[column])
        ]

    named = {role: present(role) for role in _NAMING_COLUMNS}
    # New rows need no weights and no part, but may come with them.
    named["ignore"] = list({*named["ignore"], *named.pop("case_weight"), *named.pop("by")})
    others = {name: value for name, value in inherited.items() if name not in _NAMING_COLUMNS}
    others.pop("matrix", None)
    shape = {name: others.pop(name) for name in _OF_ITS_SHAPE if name in others}
    layout = shape.get("layout") or fitted.layout_of(headings)
    if given.get("layout") not in (None, layout):
        is_alike = False
    elif inherited.get("row") or inherited.get("column"):
        is_alike = all(
            role in given or named[role] == listed(inherited.get(role)) for role in _OF_A_LIST
        )
    else:
        is_a_list = any(role in given for role in ("row", "column", "answer"))
        has_its_columns = any(is_known.values()) or bool(named["covariates"])
        is_its_own = not frame.named or (inherited.get("transpose") and named["id"])
        is_alike = not is_a_list and bool(has_its_columns or is_its_own)
        if is_alike:
            shape = shape | {"layout": layout} | _labels(frame, named, is_known, given, shape)
    if not is_alike:
        shape = {}
        named = {role: names for role, names in named.items() if role not in ("id", *_OF_A_LIST)}
    return others | shape | {role: names for role, names in named.items() if names}


def _labels(
    frame: Frame, named: Choices, is_known: dict[Column, bool], given: Choices, shape: Choices
) -> Choices:
    """Whether a table that is like the fitted one has labels, and that it has no sums."""
    if named["id"] or given.get("id"):
        return {"row_labels": None, "totals": "keep"}
    if not frame.named:
        return {"row_labels": shape.get("row_labels"), "totals": "keep"}
    have_roles = {name for names in named.values() for name in names}
    free = [column for column in frame.columns if column.name not in have_roles]
    # A first column that the fit lacks holds labels, unless it may be a new word's counts.
    first = free[0] if free and not is_known[free[0]] else None
    is_label = first and (first.holds_text or shape.get("row_labels") or _is_an_id(first))
    return {"row_labels": bool(is_label), "totals": "keep"}


def _is_an_id(column: Column) -> bool:
    return not column.name or row_labels.numbers_the_lines(column)


def _found(finder: Roles, name: str) -> Column | None:
    try:
        return finder.find(name, "")
    except UnreadableFileError:
        return None


def _cases(frame: Frame, options: ReadOptions) -> Table | None:
    """The rows of a file that has only labels and covariates."""
    with_roles = sum(len(listed(getattr(options, role))) for role in ROLES)
    if options.layout not in ("wide", "records") or with_roles + 1 < len(frame.columns):
        return None
    roles = Roles(frame, options.model_copy(update={"where": []}))
    roles.take_given()
    if options.row_labels and not roles["id"]:
        roles.assign("id", *roles.free[:1])
    if roles.free:
        return None
    roles.options = options
    roles.take_given()
    rows = row_labels.labels_of(roles)
    covariates = covariates_in(roles, roles["covariates"])
    table = Table.from_counts(np.zeros((len(rows), 1)), rows, [""])
    return table.with_covariates("rows", **covariates._asdict())
