"""Labels are text inside a fit. Those that a frame gave as whole numbers go back as such."""

from collections.abc import Collection
from typing import Any, Literal

from egm_core.data.reading import Reading
from egm_core.data.reading.schema import listed

Side = Literal["rows", "columns"]

_PLAYERS = ("winner", "loser", "first", "second")
_OF_COLUMNS = ("columns", "items")  # The titles of the listings that have a line for each column.


def numbered_sides(data: Any, reading: Reading | None) -> list[Side]:
    """Those whose labels come from a frame's numbers: a column of them, its index or its header."""
    if not reading or reading.format != "frame":
        return []
    numeric = {column.name for column in reading.preview if column.holds == "numbers"}

    def are_numbers(*roles: str) -> bool:
        return {name for role in roles for name in listed(getattr(reading, role))} <= numeric

    if reading.layout == "contests":
        return ["rows", "columns"] if are_numbers(*_PLAYERS) else []
    header = getattr(getattr(data, "columns", None), "dtype", None)
    rows = are_numbers("row", "id")
    columns = are_numbers("column") if reading.column else getattr(header, "kind", "") in ("i", "u")
    found = (columns, rows) if reading.transpose else (rows, columns)
    sides: tuple[Side, Side] = ("rows", "columns")
    return [side for side, is_numbered in zip(sides, found, strict=True) if is_numbered]


def with_whole_numbers(
    columns: dict[str, Any], numbered: Collection[Side], title: str | None = None
) -> dict[str, Any]:
    """A frame's columns, with `label`, `row` and `column` as integers where every one was.

    `title` is that of its one listing, if no column says which listing each line is from.
    """
    if not numbered:
        return columns
    titles = set(columns.get("side") or columns.get("part") or [title])
    sides = {"columns" if title in _OF_COLUMNS else title for title in titles}
    wanted = {
        "label": sides <= set(numbered),
        "row": "rows" in numbered,
        "column": "columns" in numbered,
    }
    return {
        name: _integers(values) if wanted.get(name) else values for name, values in columns.items()
    }


def _integers(labels: Any) -> Any:
    """As they are, unless each is just how its number is written."""
    import pyarrow  # It is slow to import.

    texts = labels if isinstance(labels, pyarrow.Array) else pyarrow.array(labels)
    for kind in ("int64", "uint64"):
        try:
            numbers = texts.cast(kind)
        except pyarrow.ArrowException:
            continue
        if numbers.cast(texts.type).equals(texts):
            return numbers
    return labels
