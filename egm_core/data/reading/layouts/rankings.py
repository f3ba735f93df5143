"""A ranking on each line, from best to worst. A short one ends in blanks."""

import re

import numpy as np

from egm_core.data.forms import from_rankings
from egm_core.data.reading.layouts.list_roles import count_column
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK
from egm_core.data.table import Table
from egm_core.schema.errors import UnreadableFileError

_PLACE = re.compile(r"(rank|place|choice|position)_?\d+|\d+(st|nd|rd|th)|first|second|third")
_FEWEST_PLACES = 3


def are_named(roles: Roles) -> bool:
    return len(roles.named(_PLACE)) >= _FEWEST_PLACES


def read_rankings(roles: Roles) -> Table:
    if roles["covariates"]:
        raise UnreadableFileError("Rankings take no covariates. Name that column in ignore.")
    if count := count_column(roles):
        roles.assign("count", count)
    places = roles.named(_PLACE) if are_named(roles) else roles.free
    roles.skip([column for column in roles.free if column not in places])
    texts = [
        np.where(own.kinds() == BLANK, "", np.array(own.coded[0], dtype=object)[own.coded[1]])
        for own in places
    ]
    lines = [[item for item in line if item] for line in zip(*texts, strict=True)]
    for k, line in enumerate(lines):
        if len(set(line)) < max(len(line), 2):
            cause = "has an item twice" if len(set(line)) < len(line) else "has under two items"
            raise UnreadableFileError(
                f"{roles.frame.place(k)} {cause}. Write each item once, from best to worst."
            )
    if not any(own.holds_text for own in places) and not are_named(roles):
        message = "The numbers were read as items, best first, and not as each column's rank."
        roles.note("numbers_as_items", message)
    return from_rankings(lines, roles.numbers(roles["count"])[0] if roles["count"] else None)
