"""Put columns where the layouts expect them, when the header and the fields make that plain."""

import re
from itertools import pairwise
from operator import itemgetter

from egm_core.data.reading.cases import ID
from egm_core.data.reading.grid import SAMPLE_LINES, Grid, Line
from egm_core.data.reading.numbers import is_number, is_text
from egm_core.schema.base import Note
from egm_core.schema.errors import UnreadableFileError, quoted

_COUNT = re.compile(r"n|counts?|freq\.?|frequency|frequencies|anzahl|häufigkeit|effectifs?", re.I)
_REMARKS = re.compile(r"remarks?|comments?|notes|footnotes?", re.I)


def count_column(lines: list[Line]) -> int | None:
    """The one column that is named like counts and holds numbers."""
    named = [k for k, name in enumerate(lines[0].fields) if _COUNT.fullmatch(name)]
    return named[0] if len(named) == 1 and not _holds_text(lines, named[0]) else None


def without_remarks(grid: Grid) -> Grid:
    names = grid.lines[0].fields
    kept = [
        k
        for k, name in enumerate(names)
        if not (k and _REMARKS.fullmatch(name)) or any(map(is_number, _column(grid.lines, k)))
    ]
    return _arranged(grid, kept) if 3 <= len(kept) < len(names) else grid


def as_long(grid: Grid, asked: bool) -> Grid | None:
    """As row, column and count. Unless `asked`, only if each line is one cell of such a table."""
    lines, names = grid.lines, grid.lines[0].fields
    if (count := count_column(lines)) is None or (len(names), count) in ((3, 2), (2, 1), (2, 0)):
        return None
    others = [k for k in range(len(names)) if k != count]
    if len(others) > 2:
        others = [k for k in others if k or not _numbers_the_lines(lines)]
    texts = [k for k in others if _holds_text(lines, k)]
    # Beside many other numbers, "n" is a letter or a compass point of a wide table.
    if len(others) < 2 or len(others) - len(texts) > 2 or (len(others) > 2 and not texts):
        return None
    varied = [k for k in texts if len(set(_column(lines, k))) > 1]
    sides = (varied if len(varied) > 1 else others)[:2]
    repeat = all(not _identify(lines, [k]) for k in sides)
    if (asked and len(others) == 2) or ((asked or repeat) and _identify(lines, sides)):
        row, column = (names[k] for k in sides)
        message = f"{row!r} gives the rows, {column!r} the columns and {names[count]!r} the counts."
        return _arranged(grid, [*sides, count], message)
    if repeat and len(texts) == len(others) > 2 and _identify(lines, texts):
        raise UnreadableFileError(
            f"{names[count]!r} holds counts by {quoted([names[k] for k in texts])}, but a long "
            "table has two labels on each line. Join or remove label columns until two are left, "
            "or set the option layout to 'records' if each line is one case."
        )
    return None


def with_labels_first(grid: Grid) -> Grid:
    lines, names = grid.lines, grid.lines[0].fields
    if len(names) < 3 or len(lines) < 3 or (_holds_text(lines, 0) and _identify(lines, [0])):
        return grid
    texts = [k for k in range(len(names)) if _holds_text(lines, k)]
    labels = [k for k in texts if all(_column(lines, k)) and _identify(lines, [k])]
    numbered = _numbers_the_lines(lines)
    if numbered:  # Numbers label the lines well enough, unless names follow them.
        found = [k for k in labels if texts == [k] == [1] and len(names) > 3]
    else:
        last = len(names) - 1
        alone = texts == [last] and not _evenly_spaced(_column(lines, 0))
        found = [k for k in labels if alone or (names[k] and ID.fullmatch(names[k]))]
    if len(found) != 1:
        return grid
    order = [*found, *(k for k in range(numbered, len(names)) if k not in found)]
    return _arranged(grid, order, f"{names[found[0]]!r} gives the row labels.")


def _column(lines: list[Line], k: int) -> list[str]:
    return [line.fields[k] for line in lines[1:SAMPLE_LINES]]


def _holds_text(lines: list[Line], k: int) -> bool:
    distinct = set(_column(lines, k))
    return sum(map(is_text, distinct)) > sum(map(is_number, distinct))


def _identify(lines: list[Line], columns: list[int]) -> bool:
    """Whether no two lines agree in all of these columns."""
    key = itemgetter(*columns)
    parts = (lines[1:100], lines[1:])  # Most repeats show early.
    return all(len({key(line.fields) for line in part}) == len(part) for part in parts)


def _numbers_the_lines(lines: list[Line]) -> bool:
    named = ID.fullmatch(lines[0].fields[0])
    return bool(named) and all(map(str.isdecimal, _column(lines, 0))) and _identify(lines, [0])


def _evenly_spaced(texts: list[str]) -> bool:
    """As years and codes are, and counts are not."""
    whole = all(text.isdecimal() and len(text) < 20 for text in texts)
    return whole and len({int(b) - int(a) for a, b in pairwise(texts)}) == 1


def _arranged(grid: Grid, order: list[int], message: str | None = None) -> Grid:
    notes = [Note(code="columns_chosen", message=message)] if message else []
    names = grid.lines[0].fields
    if left := [names[k] or "the unnamed one" for k in sorted(set(range(len(names))) - {*order})]:
        notes.append(Note(code="columns_skipped", message=f"Columns not read: {quoted(left)}."))
    lines = [Line(number, [fields[k] for k in order]) for number, fields in grid.lines]
    return grid._replace(lines=lines, notes=grid.notes + notes)
