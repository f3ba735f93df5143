"""The options that settle an ambiguous file, and the account of how a file was read."""

from typing import Literal

from egm_core.model import Strict
from egm_core.result import Note, Report


class ReadOptions(Strict):
    """Each is worked out from the file unless given."""

    layout: Literal["wide", "long"] | None = None
    """wide: a matrix. long: a row label, a column label and a count on each line."""
    header: bool | None = None
    """Whether the first line holds names rather than counts."""
    row_labels: bool | None = None
    """Whether a wide table's first column holds labels rather than counts."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark."""
    totals: Literal["drop", "keep"] | None = None
    """What to do with a row or column that looks like a total."""


class Reading(Report):
    """How a file was read."""

    encoding: str
    delimiter: str
    layout: Literal["wide", "long"]
    header: bool
    row_labels: bool
    decimal: Literal["point", "comma"]
    notes: list[Note]
