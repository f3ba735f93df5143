"""The options that settle an ambiguous file, and the account of how a file was read."""

from typing import Annotated, Literal

from pydantic import Field

from egm_core.schema.base import Note, Report, Strict

Layout = Literal["wide", "long", "records", "pairs", "contests"]


class ReadOptions(Strict):
    """Each is worked out from the file unless given."""

    layout: Layout | None = None
    """What a line holds. wide: a row of counts. long: row, column and count.
    records: one case's answers. pairs: a row and a column, counted once.
    contests: two players and the first one's score."""
    header: bool | None = None
    """Whether the first line holds names rather than counts."""
    row_labels: bool | None = None
    """Whether the first column of a wide table or of records holds labels."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark."""
    totals: Literal["drop", "keep"] | None = None
    """What to do with a row or column that looks like a total."""
    absent: Literal["zero", "missing"] | None = None
    """What the cells are that a long table or a Matrix Market file leaves out; zero by default."""
    sheet: Annotated[str, Field(max_length=100)] | None = None
    """The sheet of a workbook; by default the first that holds a table."""


class Reading(Report):
    """How a file was read. Null marks what does not apply to its format."""

    format: Literal["text", "xlsx", "matrix_market"]
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    layout: Layout
    header: bool | None = None
    row_labels: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    notes: list[Note] = []
