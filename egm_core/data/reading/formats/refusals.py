"""A refusal that one option settles, before a file has columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from egm_core.data.reading.schema import Doubt
from egm_core.schema.errors import EgmError, UnreadableFileError, quoted

_MOST_REMEDIES = 20


def in_doubt(
    message: str, option: str, values: Sequence[Any], line: int | None = None
) -> UnreadableFileError:
    """`values` are those that the option may take, the likeliest first."""
    remedies = [{option: value} for value in values[:_MOST_REMEDIES]]
    error = UnreadableFileError(message)
    error.doubts = [Doubt(message=message, line=line, options=[option], remedies=remedies)]
    return error


@contextmanager
def offering_sheets(source: Mapping[str, Any]) -> Iterator[None]:
    """A sheet's refusal that has no remedy of its own gets the workbook's other sheets."""
    try:
        yield
    except EgmError as error:
        others = [name for name in source.get("sheets", ()) if name != source["sheet"]]
        if others and not any(doubt.remedies for doubt in error.doubts):
            message = f"Sheet {source['sheet']!r} was read. `sheet` may name {quoted(others)}."
            error.doubts += in_doubt(message, "sheet", others).doubts
        raise
