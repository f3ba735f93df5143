"""KONECT's edge lists, whose first line tells of their direction, and their kinds of node."""

import re

import numpy as np

from egm_core.data.reading.formats.headings import framed
from egm_core.data.reading.formats.stated import StatedFrame
from egm_core.data.reading.formats.text import Text, read_text
from egm_core.data.reading.frame import Column, Frame
from egm_core.data.reading.schema import ReadOptions
from egm_core.schema.base import Note

_FIRST_LINE = re.compile(r"\s{0,100}% *(sym|asym|bip)(?:[ \t]+([a-z]+))?[ \t\w]*\n")
_RATINGS = ("weighted", "multiweighted")
_LIST_ROLES = ("row", "column", "count", "winner", "first")


def is_konect(text: str) -> bool:
    return bool(_FIRST_LINE.match(text))


def read_konect(decoded: Text, options: ReadOptions) -> StatedFrame:
    """A line has two nodes, and perhaps a weight and a time."""
    stated = _FIRST_LINE.match(decoded.text)
    assert stated
    structure, weights = stated.groups()
    grid = read_text(decoded, options)
    grid.comments = []
    frame = framed(grid, options.model_copy(update={"header": bool(options.header)}))
    frame.source |= {"format": "konect"}
    # The roles are those of the format, unless the user makes other use of the columns.
    defaults = {}
    if options.layout != "contests" and not any(getattr(options, role) for role in _LIST_ROLES):
        roles = _LIST_ROLES[: 2 if options.layout == "pairs" or "3" in options.ignore else 3]
        defaults = {role: column.name for role, column in zip(roles, frame.columns, strict=False)}
    if structure == "sym":
        _mirror(frame)
        message = "The first line says 'sym', so each edge was read as running both ways."
        frame.notes.append(Note(code="edges_mirrored", message=message))
    if structure == "bip" and options.two_mode is not False:
        frame.columns[:2] = map(_marked, frame.columns[:2])
    if weights in _RATINGS:
        message = f"The first line says {weights!r}, so the weights may be ratings and not counts."
        frame.notes.append(Note(code="not_counts", message=message))
    return StatedFrame.of(frame, defaults=defaults)


def _mirror(frame: Frame) -> None:
    """Add each edge again with its ends exchanged, unless they are the same."""
    start, end = (column.cells for column in frame.columns[:2])
    mirrored = np.flatnonzero(start != end)
    frame.keep(np.append(np.arange(len(start)), mirrored))
    frame.columns[0].change(np.append(start, end[mirrored]))
    frame.columns[1].change(np.append(end, start[mirrored]))


def _marked(end: Column) -> Column:
    """Each kind is numbered from 1, so its labels say which column it is, as `two_mode`'s do."""
    labels, which = end.coded
    return Column.of(end.name, [label and f"{end.name}:{label}" for label in labels], which)
