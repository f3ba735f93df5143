"""The errors that egm_core raises, and the helpers that name labels and options in them.

A message puts an option's name in backticks, and users' text in quotes. The page relies on both.
"""

from collections.abc import Sequence
from typing import Any

Place = tuple[str | int, ...]


class EgmError(ValueError):
    """Input that cannot be fitted. `place` is the path to the field at fault in a request."""

    code = "invalid_input"

    def __init__(self, message: str, place: Place = ()) -> None:
        super().__init__(message)
        self.faults = [(place, message)] if place else []
        self.preview: list[Any] = []  # Of a file's columns, if it was read that far.
        self.doubts: list[Any] = []  # Why a file was refused, and the options that settle that.


class InvalidRequestError(EgmError):
    """A request does not have the declared fields and types."""

    code = "invalid_request"

    def __init__(self, faults: list[tuple[Place, str]]) -> None:
        texts = (f"{pointer(place) or 'The request'}: {text}" for place, text in faults)
        super().__init__(" ".join(texts), faults[0][0])
        self.faults = faults


class InvalidTableError(EgmError):
    """The counts or their labels are malformed."""

    code = "invalid_table"


class InvalidModelError(EgmError):
    """The model or the options do not suit this table."""

    code = "invalid_model"


class TableTooLargeError(EgmError):
    """The table is past a stated limit."""

    code = "table_too_large"


class UnreadableFileError(EgmError):
    """A file does not hold a table, or can be read in more than one way."""

    code = "unreadable_file"


def pointer(place: Place) -> str:
    """As RFC 6901 writes it."""
    return "".join("/" + str(step)[:100].replace("~", "~0").replace("/", "~1") for step in place)


def quoted(labels: Sequence[str], most: int = 8) -> str:
    """List labels for a message. repr() keeps control characters out of terminals and logs."""
    listed = ", ".join(repr(label) for label in labels[:most])
    return listed if len(labels) <= most else f"{listed} and {len(labels) - most} more"


def marked(options: Sequence[str]) -> str:
    """List options for a message."""
    return ", ".join(f"`{name}`" for name in options)
