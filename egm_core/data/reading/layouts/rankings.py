"""A ranking on each line, from best to worst. A short one ends in blanks.

Or a column for each item, which holds its ranks.
"""

import re

import numpy as np

from egm_core.data.forms import from_rankings
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.listed_weights import weights_of_lines
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.layouts.timing import times_of_lines
from egm_core.data.reading.words import BLANK, NUMBER
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_PLACE = re.compile(r"(rank|place|choice|position)_?\d+|\d+(st|nd|rd|th)|first|second|third")
_WEIGHT = re.compile(".*weights?")
_FEWEST_PLACES = 3
_REMEDY = (
    "If each column holds an item's ranks, name it for that item. If the columns hold items from "
    "best to worst, name them 1st, 2nd, 3rd and so on."
)


def are_named(roles: Roles) -> bool:
    return len(roles.named(_PLACE)) >= _FEWEST_PLACES


def read_rankings(roles: Roles) -> Table:
    if roles["covariates"]:
        raise UnreadableFileError(
            "Rankings take no covariates. Give that column the role `ignore`."
        )
    if count := count_column(roles):
        roles.assign("count", count)
    # An item may be called weight, but then it has whole ranks.
    if weights := [column for column in roles.named(_WEIGHT) if (column.values % 1 > 0).any()]:
        raise UnreadableFileError(
            f"{roles.show(weights)} may hold sampling weights. Give it the role `case_weight` or "
            "`ignore`."
        )
    first = roles.free[0] if roles.free else None
    if first and not roles["id"] and _labels_the_lines(roles, first):
        roles.assign("id", first)
    places = roles.named(_PLACE) if are_named(roles) else roles.free
    roles.skip([column for column in roles.free if column not in places])
    lines = _by_ranks(roles, places) if _hold_ranks(roles, places) else _by_places(places)
    for k, line in enumerate(lines):
        if len(set(line)) < max(len(line), 2):
            cause = "has an item twice" if len(set(line)) < len(line) else "has under two items"
            raise UnreadableFileError(
                f"{roles.frame.place(k)} {cause}. Write each item once, from best to worst."
            )
    counts = roles.numbers(roles["count"])[0] if roles["count"] else None
    times = times_of_lines(roles)
    return from_rankings(lines, counts, case_weights=weights_of_lines(roles), times=times)


def _labels_the_lines(roles: Roles, first: Column) -> bool:
    alone = first.holds_text and not any(column.holds_text for column in roles.free[1:])
    named = roles.frame.named and bool(names.ID.fullmatch(first.name))
    return len(roles.free) > 2 and first.is_unique and (alone or named)


def _by_places(columns: list[Column]) -> list[list[str]]:
    texts = [
        np.where(
            column.kinds() == BLANK, "", np.array(column.coded[0], dtype=object)[column.coded[1]]
        )
        for column in columns
    ]
    return [[item for item in line if item] for line in zip(*texts, strict=True)]


def _hold_ranks(roles: Roles, columns: list[Column]) -> bool:
    """Numbers may be ranks or items, and only the header or their size can tell."""
    numeric = [
        column for column in columns if not column.holds_text and (column.kinds() == NUMBER).any()
    ]
    if len(numeric) < 2 or all(_PLACE.fullmatch(column.key) for column in columns):
        return False
    if texts := [column for column in columns if column.holds_text]:
        raise UnreadableFileError(
            f"{roles.show(texts)} holds text beside columns of numbers. If it is no part of the "
            f"rankings, give it the role `ignore`. {_REMEDY}"
        )
    if roles.frame.named and len({column.key.rstrip("0123456789") for column in columns}) > 1:
        return True
    if max(np.nanmax(column.values) for column in numeric) > len(columns):
        return False
    raise UnreadableFileError(
        f"It is not plain whether the numbers in {roles.show(columns)} are ranks or items. "
        + _REMEDY
    )


def _by_ranks(roles: Roles, columns: list[Column]) -> list[list[str]]:
    """An item with no rank took no part."""
    ranks = np.column_stack([column.values for column in columns])
    order = np.argsort(ranks, axis=1)
    ordered = np.sort(ranks, axis=1)
    given = ~np.isnan(ordered)
    if (bad := (given & (ordered != np.arange(1, len(columns) + 1))).any(axis=1)).any():
        raise UnreadableFileError(
            f"{roles.frame.place(int(bad.argmax()))} does not hold the ranks 1, 2, 3 and so on, "
            f"once each. Correct it, and leave an item with no rank blank. {_REMEDY}"
        )
    roles.note("numbers_as_ranks", "Each column was read as an item's ranks, with 1 the best.")
    items = np.array([column.name for column in columns], dtype=object)
    return [list(items[best_first[known]]) for best_first, known in zip(order, given, strict=True)]
