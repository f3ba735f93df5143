"""Columns whose values are lists or objects, which are neither labels nor counts."""

from collections.abc import Sequence

from egm_core.data.reading import names
from egm_core.data.reading.frame import key_of
from egm_core.schema.base import Note
from egm_core.schema.errors import quoted

_MOST_SHOWN = 20


def holds_the_table(name: str, n_plain: int, n_objects: int) -> bool:
    """Whether a column of objects is opened, so that each of its keys becomes a column.

    It is if it is named like answers and is the only one, or if there is no table without it.
    `n_plain` counts the columns that are not nested, and `n_objects` those of objects.
    """
    is_answers = names.ANSWER.fullmatch(key_of(name).removesuffix("s"))
    return n_objects == 1 and (n_plain < 2 or (n_plain == 2 and bool(is_answers)))


def left_out(columns: Sequence[str]) -> list[Note]:
    """The note that names them, if there are any."""
    if not columns:
        return []
    shown = quoted([name[:100] for name in columns], _MOST_SHOWN)
    message = f"Columns not read, since they hold lists, objects or files: {shown}."
    return [Note(code="nested_columns", message=message)]
