"""Pivot tables and their kin state a label once, and leave it blank on the lines below."""

import numpy as np

from egm_core.arrays import Mask
from egm_core.data.reading import names
from egm_core.data.reading.frame import Column, identify
from egm_core.data.reading.layouts.roles import Roles
from egm_core.data.reading.words import BLANK

_MOST_LEVELS = 6


def fill_down(roles: Roles) -> None:
    """Only if no label is stated twice running, and the filled labels tell all lines apart."""
    frame = roles.frame
    columns = frame.columns[: min(_MOST_LEVELS, len(frame.columns) - 1)]
    if all(column.holds_text for column in frame.columns):
        return
    for depth in range(2, len(columns) + 1):
        levels = columns[:depth]
        if identify(levels[:-1]) and (levels[0].kinds()[:-1] != BLANK).all():
            return
        if not any((column.kinds() == BLANK).any() for column in levels[:-1]):
            continue
        if (filled := _filled(levels, frame.is_pivot or bool(frame.levels))) is None:
            continue
        for column, own in zip(levels, filled, strict=True):
            column.change(own.cells)
        frame.levels = depth
        message = f"An empty label in {roles.show(levels[:-1])} was taken from the line above."
        roles.note("labels_filled", message)
        return


def _filled(levels: list[Column], is_pivot: bool) -> list[Column] | None:
    inner = levels[-1]
    repeats = 3 * inner.distinct <= 2 * len(inner.cells) and (levels[0].kinds() == BLANK).sum() > 1
    if not (inner.holds_text or is_pivot or repeats):
        return None
    filled, lines = [inner], np.arange(len(inner.cells))
    for k, column in reversed(list(enumerate(levels[:-1]))):
        stated, below = column.cells > 0, filled[0].cells > 0
        restarts = np.any([lines < 0, *(own.cells > 0 for own in levels[:k])], axis=0)
        latest = np.maximum.accumulate(np.where(stated, lines, 0))
        again = stated[1:] & (column.cells[1:] == column.cells[latest[:-1]]) & ~restarts[1:]
        gaps = below & ~stated
        if not stated[0] or (gaps.any() and (again & below[1:]).any()):
            return None
        filled.insert(
            0, Column(column.name, column.cells[np.where(gaps, latest, lines)], column.words)
        )
    changed = any(
        (own.cells != column.cells).any() for own, column in zip(filled, levels, strict=True)
    )
    return filled if changed and identify(filled) else None


def total_lines(levels: list[Column]) -> Mask:
    """Those that have a label named like a total, and another that is blank."""
    blank = np.any([column.kinds() == BLANK for column in levels], axis=0)
    if len(levels) < 2 or not blank.any():
        return np.zeros_like(blank)
    found: Mask = blank & np.any([column.matches(names.ANY_TOTAL) for column in levels], axis=0)
    return found
