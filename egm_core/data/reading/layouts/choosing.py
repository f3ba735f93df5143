"""Settle the layout from the roles, the family and the columns, and read the frame in it."""

import re

import numpy as np

from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.layouts import (
    contests,
    lineages,
    list_roles,
    list_signs,
    lists,
    outline,
    periods,
    rankings,
    records,
    row_labels,
    timing,
    wide,
)
from egm_core.data.reading.layouts.doubts import read_or_refuse
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.spellings import similar_labels
from egm_core.data.reading.schema import CONTEST_ROLES, ROLES, Layout, Reading, ReadOptions
from egm_core.data.reading.words import NUMBER
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError, marked

_TAKES = {
    "wide": ("id", "case_weight", "group"),
    "long": ("row", "column", "count", "layer"),
    "pairs": ("row", "column", "layer"),
    "contests": ("count", *CONTEST_ROLES, "case_weight", "neutral"),
    "rankings": ("count", "id", "case_weight"),
    "records": ("id", "count", "row", "column", "answer", "case_weight", "group"),
}
# Options that mean nothing in other layouts.
_ONLY_FOR = {
    "answer_order": ("records",),
    "recode": ("records",),
    "ticked": ("records",),
    "unranked": ("rankings",),
    "taxon_rank": ("wide", "long", "pairs"),
    "skip_self_pairs": ("contests", "long", "pairs"),
}
_STAMP = re.compile(r"\d{1,4}([-./]\d{1,4}){2}.{1,3}\d:\d\d.*")  # A date with its time of day.
_READERS = {
    "wide": wide.read_wide,
    "long": lists.read_list,
    "pairs": lists.read_list,
    "records": records.read_records,
    "contests": contests.read_contests,
    "rankings": rankings.read_rankings,
}


def read_frame(frame: Frame, options: ReadOptions) -> tuple[Table, Reading]:
    if not (len(frame.lines) and frame.columns):
        raise UnreadableFileError(
            "The table has no rows or no columns, so there is nothing to fit."
        )
    return read_or_refuse(frame, options, _read)


def _read(roles: Roles) -> tuple[Table, Reading]:
    frame = roles.frame
    options = roles.options
    if not ({roles.expected, options.layout} & {"records", "contests", "rankings"} or frame.typed):
        outline.fill_down(roles)
    roles.take_given()
    _skip_annotations(roles)
    list_roles.find_layers(roles)
    layout = options.layout or _implied(roles) or _guessed(roles)
    if extra := [
        r for r in ROLES if roles[r] and r not in (*_TAKES[layout], "ignore", "covariates", "time")
    ]:
        raise UnreadableFileError(
            f"`{extra[0]}` does not apply with `layout` set to {layout!r}, which takes "
            f"{marked(_TAKES[layout])}. Remove it, or set `layout`."
        )
    for option, layouts in _ONLY_FOR.items():
        if getattr(options, option) and layout not in layouts:
            raise UnreadableFileError(
                f"`{option}` is for {' or '.join(layouts)}, and `layout` is {layout!r}. Remove it, "
                "or set `layout`."
            )
    timing.check_time_applies(roles, layout)
    roles.chosen |= {"layout": layout, "row_labels": True}
    table = _READERS[layout](roles)
    if layout in _ONLY_FOR["taxon_rank"]:
        table = lineages.with_one_rank(roles, table)
    timing.note_unused_dates(roles, layout)
    if layout != "wide":
        roles.notes += similar_labels(
            () if layout in ("records", "rankings") else _row_labels(table),
            table.columns,
            tuple(table.layers or ()),
        )
    # Records, and rows in periods, are transposed as they are read.
    if options.transpose and layout != "records" and not table.owners:
        table = table.transposed()
    return table, Reading(**dict(options) | roles.account())


def _row_labels(table: Table) -> tuple[str, ...]:
    """As the file has them."""
    return tuple(dict.fromkeys(table.owners)) if table.owners else table.rows


def _skip_annotations(roles: Roles) -> None:
    """Leave out columns that describe the lines, such as remarks and those an export adds."""
    if roles.options.layout == "records" and roles.expected != "records":
        return
    keys = {column.key for column in roles.frame.columns}
    for signs, label, beside in names.EXPORTS:
        if signs <= keys and not roles["row"]:
            if not roles["id"] and roles.options.row_labels is not False:
                roles.assign("id", *roles.named(re.compile(label))[:1])
            roles.skip(roles.named(re.compile(beside)))
            break
    remarks = roles.named(names.ANNOTATION)
    if roles.expected == "records":
        remarks += [c for c in roles.free if _STAMP.fullmatch(c.text(0)) and _nearly_all_differ(c)]
    elif roles.free and roles.free[0].is_unique:
        ranks = roles.named(names.RANKS)
        remarks += [
            column
            for column in roles.named(names.BIOLOGY) + ranks * (len(ranks) > 2)
            if column is not roles.free[0]
        ]
    remarks = [column for column in remarks if not (column.kinds() == NUMBER).any()]
    if not remarks or roles.options.layout == "records" or roles["row"] or roles["column"]:
        return
    others = roles["id"] + [column for column in roles.free if column not in remarks]
    # With no other labels, such a column is what labels the rows.
    if not (
        roles["id"]
        or any(column.holds_text or row_labels.numbers_the_lines(column) for column in others)
    ):
        remarks = [
            column for column in remarks if not (column.is_unique or column is roles.free[0])
        ]
    if len(others) >= 3:
        roles.skip(remarks)


def _nearly_all_differ(column: Column) -> bool:
    """If all do, they may label the lines."""
    return len(column.cells) / 2 <= column.distinct < len(column.cells)


def _implied(roles: Roles) -> Layout | None:
    """By the roles that were given."""
    options = roles.options
    if any(roles[role] for role in CONTEST_ROLES) or options.first_won or options.second_won:
        return "contests"
    if roles["answer"] or options.answer_order or options.recode or options.ticked:
        return "records"
    if roles["row"] or roles["column"]:
        return "records" if roles.hints.has_answers else "long"
    if options.unranked:
        return "rankings"
    return "long" if roles["layer"] else None


def _guessed(roles: Roles) -> Layout:
    """By what the family expects, and then by the names and the contents of the columns."""
    if roles.expected == "records":
        return "records"
    if not roles["id"] and _is_square(roles):
        return "wide"
    if roles.expected == "contests" and rankings.are_listed(roles):
        return "rankings"
    if not roles["id"]:
        if roles.expected == "contests":
            return "long" if contests.are_counted_pairs(roles) else "contests"
        if not roles.expected and contests.are_named(roles):
            return "contests"
        if not roles.expected and records.are_listed_by_name(roles):
            return "records"
        if list_signs.is_list(roles):
            return "long"
    periods.settle_id(roles)
    if roles["count"]:
        return "records"
    return "records" if row_labels.leaves_answers(roles) else "wide"


def _is_square(roles: Roles) -> bool:
    """A matrix whose columns are named for its rows, or one of bare numbers."""
    free = roles.free
    frame = roles.frame
    if len(frame.lines) > len(free) or any(column.holds_text for column in free[1:]):
        return False
    if len(free) == len(frame.lines) and not free[0].holds_text:
        diagonal = np.array([column.text(k) in ("", "0") for k, column in enumerate(free)])
        return bool(roles.expected) and (len(free) > 3 or bool(diagonal.all()))
    return {column.name for column in free[1:]} == set(free[0].coded[0])
