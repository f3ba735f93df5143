"""What a user chooses about a picture, and what the table calls its sides."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from egm_core.data.reading import Reading
from egm_core.data.reading.schema import listed
from egm_core.schema.base import Report

Variables = Mapping[str, Mapping[str, str]]  # For each variable, each label's group.

_LONGEST_NAME = 100
_NO_NAME = {"row", "column", "layer", "unnamed: 0", "row labels", "id"}


class Names(Report):
    """What the file's headers call the table's rows, columns and layers."""

    rows: str | None = None
    columns: str | None = None
    layers: str | None = None

    @classmethod
    def of(cls, reading: Reading | None) -> Self:
        if not reading or reading.header is False:
            return cls()
        rows = _name(reading.row or reading.id)
        columns = _name(reading.column)
        if rows and not columns and rows.count("\\") == 1:  # A crosstab's corner: eye \ hair.
            rows, columns = (part.strip() or None for part in rows.split("\\"))
        if reading.transpose:
            rows, columns = columns, rows
        return cls(rows=rows, columns=columns, layers=_name(reading.layer))

    def renamed(self, rows: str | None, columns: str | None) -> "Names":
        return Names(rows=rows or self.rows, columns=columns or self.columns, layers=self.layers)


def _name(headers: str | list[str] | None) -> str | None:
    """A column with no header is known by its number, which is no name."""
    named = [header for header in listed(headers) if not header.lstrip("#").isdecimal()]
    name = ", ".join(named)[:_LONGEST_NAME]
    return name if name and name.lower() not in _NO_NAME else None


class Look(NamedTuple):
    """`LookOptions` says what each field means."""

    axes: tuple[int, int] = (1, 2)  # Counted from 1.
    names: Names = Names()
    groups: Variables = {}
    group_by: str | None = None
    items: Sequence[str] = ()
    labels: Sequence[str] = ()
    title: str | None = None
    caption: str | None = None
    colours: Mapping[str, str] = {}  # For some groups, #rrggbb.
    ellipses: bool | None = None
    width: int | None = None
