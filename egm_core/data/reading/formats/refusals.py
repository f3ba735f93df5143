"""A refusal that one option settles, before a file has columns."""

from collections.abc import Sequence
from typing import Any

from egm_core.data.reading.schema import Doubt
from egm_core.schema.errors import UnreadableFileError

_MOST_REMEDIES = 20


def in_doubt(
    message: str, option: str, values: Sequence[Any], line: int | None = None
) -> UnreadableFileError:
    """`values` are those that the option may take, the likeliest first."""
    remedies = [{option: value} for value in values[:_MOST_REMEDIES]]
    error = UnreadableFileError(message)
    error.doubts = [Doubt(message=message, line=line, options=[option], remedies=remedies)]
    return error
